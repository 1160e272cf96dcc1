// One call of attention, and its two drivers.
#pragma once

#include "ops/attention/operands.h"

namespace kp::attention {

// The keys from `first` to before `end`.
struct Keys {
  Index first, end;
};

struct Problem {
  // Throws if a length or a scalar is out of range.
  explicit Problem(const kp_call& call);

  Index length_of(Index batch) const { return has_length ? length.at(0, batch) : keys; }

  // Those that a query may see, if the mask lets it.
  Keys seen_by(Index query, Index length) const {
    if (!causal) return {0, length};
    const Index end = std::max<Index>(length - queries + query + 1, 0);
    return {std::max<Index>(end - window, 0), end};
  }

  Heads q, k, v, mask, out;                                     // the mask's data is null if there is none
  Index batch, groups, share, queries, keys, size, value_size;  // `share` is the heads in a group
  Integers length;
  bool has_length, causal;
  Index window;
  float scale, softcap;  // the cap is 0 if there is none
};

// Packs blocks of keys and values, and runs tiles of queries over them.
void run_tiles(const Problem& problem, const Microkernels& microkernels, int threads);

// Reads the cache in place, once for each query.
void run_tokens(const Problem& problem, const Microkernels& microkernels, int threads);

// One query of one group.
struct Token {
  Index batch, group, query;
};

// The same on this thread, for the heads of a token from `first` to before `end`.
void run_heads(const Problem& problem, const Microkernels& microkernels, Token token, Index first, Index end);

}  // namespace kp::attention
