// dynamic_quantize_matmul's `b`, whether it is prepacked or comes with the call.
//
// The layout is all the panels, filled up with zeros to whole steps, and then each column's sum as an
// int64_t, and then `lowest` in a cache line of its own. Signed weights are stored plus 128. Scales and zero
// points are no part of it.
#pragma once

#include "ops/quantized/strip.h"

namespace kp::quantized {

class DynamicWeights {
 public:
  enum Parameter { kA, kB, kScale, kZeroPoint, kBias, kActivation, kPerRow };

  explicit DynamicWeights(const kp_call& call);

  const Index k, n;
  const Index depth;  // k, in whole steps
  const int offset;   // what was added to make the weights unsigned

  bool prepacked() const { return packed_; }
  bool by_rows() const { return b_.strides[1] == 1; }
  size_t packed_bytes() const { return round_up(n, kPanel) * (depth + sizeof(int64_t)) + 64; }

  // For prepacked weights.
  Lines<uint32_t> words() const { return {packed_, depth / 4 * kPanel}; }
  int64_t* sums() const { return reinterpret_cast<int64_t*>(packed_ + round_up(n, kPanel) * depth / 4); }

  // The lowest of the unsigned weights, if they are prepacked and none is over 128 above it. Otherwise -1.
  int lowest() const { return packed_ ? static_cast<int>(sums()[round_up(n, kPanel)]) : -1; }

  // Packs whole panels and whole steps, and adds each column's sum to `sums`.
  void pack(Index column, Index columns, Index level, Index levels, uint32_t* to, Index panel_step,
            int64_t* sums) const;

  void pack_all(int threads) const;
  void unpack_all(int threads) const;

 private:
  int find_lowest() const;

  const kp_value& b_;
  uint32_t* const packed_;
};

extern const kp_layout kDynamicLayout;

}  // namespace kp::quantized
