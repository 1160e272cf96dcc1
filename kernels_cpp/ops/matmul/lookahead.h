// Prefetching from inside the tiles: the next block of `b` comes into the L2 cache a line at a time,
// while the multipliers are busy and the memory system is not.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernelpick/kernel.h"

namespace kp::matmul {

// A tile's loop takes this many levels of depth in one turn.
constexpr int kLevelsPerTurn = 4;

// `runs` stretches of `length` bytes, `gap` bytes apart. It may reach past an array: prefetches never fault.
struct Region {
  uintptr_t start;
  Index length, gap, runs;
};

// Deals a region out to the tiles of a block. In each turn a tile touches `Runs` runs, and moves along them.
template <int Runs>
class Lookahead {
 public:
  struct Share {
    uintptr_t address;
    Index gap, back;  // to the next run, and from the last run to the first one's next place

    // Call it for each run in turn.
    [[gnu::always_inline]] void prefetch(int run) {
      __builtin_prefetch(reinterpret_cast<const void*>(address), /*write=*/0, /*L2=*/2);
      address += run + 1 < Runs ? gap : back;
    }
  };

  Lookahead(Region region, Index tiles, Index depth) {
    if (region.runs == 0 || depth < kLevelsPerTurn) return;
    if (region.runs == 1 || region.length == region.gap) {
      region.gap = region.length = region.length * region.runs / Runs;
      region.runs = Runs;
    }
    groups_ = (region.runs + Runs - 1) / Runs;
    tiles_per_group_ = std::max<Index>(tiles / groups_, 1);
    const Index turns = depth / kLevelsPerTurn, all_turns = tiles_per_group_ * turns;
    step_ = std::min<Index>((region.length + all_turns - 1) / all_turns, 64);
    piece_ = step_ * turns;
    start_ = region.start;
    gap_ = region.gap;
  }

  // When the region is used up, a tile prefetches `idle`, which is near already.
  Share next(const void* idle) {
    if (groups_ == 0) return {reinterpret_cast<uintptr_t>(idle), 0, 0};
    const Share share{start_ + tile_ * piece_, gap_, step_ - (Runs - 1) * gap_};
    if (++tile_ == tiles_per_group_) {
      tile_ = 0;
      start_ += Runs * gap_;
      --groups_;
    }
    return share;
  }

 private:
  uintptr_t start_ = 0;
  Index gap_ = 0, step_ = 0, piece_ = 0, groups_ = 0, tiles_per_group_ = 0, tile_ = 0;
};

}  // namespace kp::matmul
