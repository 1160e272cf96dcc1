// The register tile: a few rows of `a`, broadcast, times a few vectors of `b`. Included inside a target
// region, after simd/math.h and the constants kRows, kVectors and kAccumulators.

constexpr int kPanel = kVectors * kLanes;
constexpr int kLineFloats = 16;

// Enough for two strips to fetch as much of `b` as one reads.
constexpr int kPrefetchesPerTurn = std::max(2 * kPanel / kLineFloats, 1);
using Prefetcher = Lookahead<kPrefetchesPerTurn>;

// With few rows a tile spans several panels, so that it has enough sums under way to hide their latency.
constexpr int vectors_for(int rows) {
  return kVectors * std::clamp(kAccumulators / (rows * kVectors), 1, 8 / kVectors);
}

// The rows of `a` at one level of depth. Two pointers and a step reach six rows with no arithmetic.
template <int Rows>
struct Column {
  const float *upper, *lower;
  Index step_bytes;

  KP_INLINE const float* at(int row) const {
    const char* start = reinterpret_cast<const char*>(row < 3 ? upper : lower) + row % 3 * step_bytes;
    return reinterpret_cast<const float*>(start);
  }
  KP_INLINE void advance(int levels) {
    keep_in_register(upper += levels);
    if (Rows > 3) keep_in_register(lower += levels);
  }
  KP_INLINE void at_level() { keep_in_register(step_bytes); }
};

// The same for rows that lie anywhere.
template <int Rows>
struct Gathered {
  const float* starts[Rows];
  Index level;

  KP_INLINE const float* at(int row) const { return starts[row] + level; }
  KP_INLINE void advance(int levels) { keep_in_register(level += levels); }
  KP_INLINE void at_level() {}
};

template <int Rows, int Vectors, class A, class T>
KP_INLINE void accumulate(Float (&sums)[Rows][Vectors], const A& a, int level, const T* b, Index panel_step) {
  Float row[Vectors];
  KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v)
    row[v] = Simd::load(b + v / kVectors * panel_step + v % kVectors * kLanes);
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
    const Float factor = Simd::broadcast(a.at(r)[level]);
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) Simd::accumulate(sums[r][v], factor, row[v]);
  }
}

// A whole turn, where a vector holds a row's factors for all its levels. Each vector of `b` is loaded one
// ahead of its use, for cores that run in order.
template <MultipliesByLane Lanes, int Rows, int Vectors, class A, class T>
KP_INLINE void accumulate_turn(Float (&sums)[Rows][Vectors], const A& a, const T*& b, Index b_step,
                               Index panel_step, Prefetcher::Share& share) {
  static_assert(Lanes::kLanes == kLevelsPerTurn);
  Float factors[Rows], next = Simd::load(b);
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) factors[r] = Simd::load(a.at(r));
  KP_FOR_TILE (level, kLevelsPerTurn, v, Vectors) {
    const Float vector = next;
    const int after = (v + 1) % Vectors;
    if (after == 0) keep_in_register(b += b_step);
    if (after || level + 1 < kLevelsPerTurn)
      next = Simd::load(b + after / kVectors * panel_step + after % kVectors * kLanes);
    if (Vectors == kVectors && v == 0 && level < kPrefetchesPerTurn) share.prefetch(level);
    load_no_later();
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) Lanes::accumulate_lane(sums[r][v], vector, factors[r], level);
  }
}

// Leaves `b` at the level after the last.
template <class Lanes = Simd, int Rows, int Vectors, class A, class T>
KP_INLINE void sum_over_depth(Float (&sums)[Rows][Vectors], const Block& block, A a, const T*& b,
                              Prefetcher::Share& share) {
  const Index b_step = block.b.row_step, panel_step = block.b.panel_step;
  for (size_t turns = size_t(block.depth) / kLevelsPerTurn; turns; --turns) {
    if constexpr (MultipliesByLane<Lanes>) {
      accumulate_turn<Lanes>(sums, a, b, b_step, panel_step, share);
    } else {
      KP_UNROLLED_FOR (int level = 0; level < kLevelsPerTurn; ++level) {
        KP_UNROLLED_FOR (int run = 0; run < kPrefetchesPerTurn; ++run) {
          if (Vectors == kVectors && run * kLevelsPerTurn / kPrefetchesPerTurn == level) share.prefetch(run);
        }
        accumulate(sums, a, level, b, panel_step);
        keep_in_register(b += b_step);
        a.at_level();
      }
    }
    a.advance(kLevelsPerTurn);
  }
  for (size_t rest = size_t(block.depth) % kLevelsPerTurn; rest; --rest) {
    keep_in_register(rest);  // or this loop is unrolled too
    accumulate(sums, a, 0, b, panel_step);
    b += b_step;
    a.advance(1);
  }
}

// Adds the addend to a vector of sums, and stores as much of it as lies inside the block.
KP_INLINE void store_sum(const Block& block, Float value, Index row, Index column) {
  const Index count = block.columns - column;
  if (block.addend) value += load_up_to(block.addend + row * block.addend_step + column, count);
  store_up_to(block.c + row * block.c_step + column, value, count);
}

// The end of a tile whose last vector is not whole. Kept apart so that tiles stay small.
[[gnu::noinline]] void store_ragged(const Block& block, const Float* sums, int rows, int vectors, Index row,
                                    Index column) {
  for (int r = 0; r < rows; ++r) {
    for (int v = 0; v < vectors; ++v) store_sum(block, sums[r * vectors + v], row + r, column + v * kLanes);
  }
}

template <int Rows, int Vectors, bool kIndirect, class T>
KP_INLINE void tile(const Block& block, const T* b, Index row, Index column, Prefetcher& prefetcher) {
  const Index c_step = block.c_step;
  float* c = block.c + row * c_step + column;
  Float sums[Rows][Vectors];
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) {
      sums[r][v] = Float{};
      if (Rows > 3 && (v + 1) * kLanes % kLineFloats == 0)
        __builtin_prefetch(c + r * c_step + (v + 1) * kLanes - 1, /*write=*/1);
    }
  }
  Prefetcher::Share share = prefetcher.next(b);
  if constexpr (kIndirect) {
    const float* const* table = block.segments.table + row;
    for (Index left = block.segments.count; left; --left, table += block.segments.step) {
      Gathered<Rows> a;
      KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) a.starts[r] = table[r];
      a.level = block.segments.offset;
      sum_over_depth(sums, block, a, b, share);
    }
  } else {
    const float* top = block.a + row * block.a_step;
    const Column<Rows> a{top, Rows > 3 ? top + 3 * block.a_step : top, block.a_step * Index{sizeof(float)}};
    sum_over_depth(sums, block, a, b, share);
  }

  if (block.alpha != 1) {
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r)
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) sums[r][v] *= block.alpha;
  }
  if (block.columns - column < Vectors * kLanes) {
    Float spilled[Rows * Vectors];
    KP_UNROLLED_FOR (int i = 0; i < Rows * Vectors; ++i) spilled[i] = sums[i / Vectors][i % Vectors];
    return store_ragged(block, spilled, Rows, Vectors, row, column);
  }
  if (block.addend) {
    const float* addend = block.addend + row * block.addend_step + column;
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r, addend += block.addend_step) {
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) sums[r][v] += Simd::load(addend + v * kLanes);
    }
  }
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r, c += c_step) {
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) Simd::store(c + v * kLanes, sums[r][v]);
  }
}

// Covers `Rows` rows from `column` to `end`, with the widest tiles that fit and then narrower ones.
template <int Rows, int Vectors, bool kIndirect, class T>
[[gnu::noinline]] void strip(const Block& block, const T* b, Index row, Index column, Index end,
                             Prefetcher& prefetcher) {
  for (; end - column > (Vectors - 1) * kLanes; column += Vectors * kLanes) {
    tile<Rows, Vectors, kIndirect>(block, b, row, column, prefetcher);
    b += Vectors / kVectors * block.b.panel_step;
  }
  constexpr int kNarrower = Vectors > kVectors ? Vectors / kVectors / 2 * kVectors : Vectors - 1;
  if constexpr (kNarrower > 0) {
    if (column < end) strip<Rows, kNarrower, kIndirect>(block, b, row, column, end, prefetcher);
  }
}

// A convolution with few outputs is often shallow too, and would feel a call of each wider strip.
template <int Rows, int Vectors, class T>
KP_INLINE void indirect_strip(const Block& block, const T* b, Index row, Index column, Index end,
                              Prefetcher& prefetcher) {
  if constexpr (Vectors > 1) {
    if (end - column <= (Vectors - 1) * kLanes)
      return indirect_strip<Rows, Vectors - 1>(block, b, row, column, end, prefetcher);
  }
  strip<Rows, Vectors, true>(block, b, row, column, end, prefetcher);
}

template <int Rows, bool kIndirect, class T>
KP_INLINE void strip_of(Index rows, const Block& block, const T* b, Index row, Index column, Index end,
                        Prefetcher& prefetcher) {
  if constexpr (kIndirect) {
    if (rows == Rows) return indirect_strip<Rows, kVectors>(block, b, row, column, end, prefetcher);
  } else {
    if (rows == Rows) return strip<Rows, vectors_for(Rows), false>(block, b, row, column, end, prefetcher);
  }
  if constexpr (Rows > 1) strip_of<Rows - 1, kIndirect>(rows, block, b, row, column, end, prefetcher);
}

template <class T, bool kIndirect = false>
void tiles_as(const Block& block) {
  const Index tiles = (block.rows + kRows - 1) / kRows * ((block.columns + kPanel - 1) / kPanel);
  const Index in_turns = block.depth / kLevelsPerTurn * kLevelsPerTurn;
  Prefetcher prefetcher(block.next, tiles, kIndirect ? in_turns * block.segments.count : block.depth);
  const Index sweep = block.by_panels ? kPanel : block.columns;
  const T* b = static_cast<const T*>(block.b.data);
  for (Index column = 0; column < block.columns; column += sweep, b += block.b.panel_step) {
    for (Index row = 0, rows; row < block.rows; row += rows) {
      // The last two strips share their rows evenly: 4 and 4 keep the multipliers busy, 6 and 2 do not.
      const Index left = block.rows - row;
      rows = left <= kRows ? left : std::min<Index>(kRows, (left + 1) / 2);
      strip_of<kRows, kIndirect>(rows, block, b, row, column, std::min(column + sweep, block.columns),
                                 prefetcher);
    }
  }
}
