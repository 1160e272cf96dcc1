// The main float micro-kernel. A tile is up to MR rows of `a`, broadcast, times a few vectors of `b`.
// Included inside a target region, after simd/math-inl.h and the constants kMr, kVectors and kAccumulators.

constexpr int kNr = kVectors * kLanes;
constexpr int kLineFloats = 16;

// Enough that two rows of tiles prefetch as much of `b` as one reads.
constexpr int kPrefetchesPerUnroll = std::max(2 * kNr / kLineFloats, 1);
using Prefetcher = Lookahead<kPrefetchesPerUnroll>;

// With this many rows, one prefetch in each k-unroll covers the next block. That leaves room to prefetch this
// one from L2 into L1, which Intel's cores need to keep up with panels of 64 columns.
constexpr Index kManyRows = 96;
constexpr int kL1AheadBytes = 2048;
using SparsePrefetcher = Lookahead<1>;

// With few rows a tile spans several panels, so that it has enough accumulators to hide the multiply-add's
// latency.
constexpr int vectors_for(int rows) {
  return kVectors * std::clamp(kAccumulators / (rows * kVectors), 1, 8 / kVectors);
}

// A tile's rows of `a`, at the current k. Two pointers and a stride address six rows with no extra
// arithmetic.
template <int Rows>
struct StridedRows {
  const float *upper, *lower;
  Index stride_bytes;

  KP_INLINE const float* at(int row) const {
    const char* start = reinterpret_cast<const char*>(row < 3 ? upper : lower) + row % 3 * stride_bytes;
    return reinterpret_cast<const float*>(start);
  }
  KP_INLINE void advance(int count) {
    keep_in_register(upper += count);
    if (Rows > 3) keep_in_register(lower += count);
  }
  KP_INLINE void at_k() { keep_in_register(stride_bytes); }
};

// The same for an indirect `a`, with a pointer for each row.
template <int Rows>
struct IndirectRows {
  const float* starts[Rows];
  Index k;

  KP_INLINE const float* at(int row) const { return starts[row] + k; }
  KP_INLINE void advance(int count) { keep_in_register(k += count); }
  KP_INLINE void at_k() {}
};

template <int Rows, int Vectors, class A, class T>
KP_INLINE void accumulate(Float (&sums)[Rows][Vectors], const A& a, int k, const T* b, Index panel_stride) {
  Float row[Vectors];
  KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v)
    row[v] = Simd::load(b + v / kVectors * panel_stride + v % kVectors * kLanes);
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
    const Float factor = Simd::broadcast(a.at(r)[k]);
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) Simd::accumulate(sums[r][v], factor, row[v]);
  }
}

// One k-unroll, for a target that multiplies by a lane: one vector holds a row's values for all four k. Each
// vector of `b` is loaded one ahead of its use, for in-order cores.
template <MultipliesByLane Lanes, int Rows, int Vectors, class A, class T>
KP_INLINE void accumulate_unroll(Float (&sums)[Rows][Vectors], const A& a, const T*& b, Index b_stride,
                                 Index panel_stride, Prefetcher::Share& share) {
  static_assert(Lanes::kLanes == kFloatUnroll);
  Float factors[Rows], next = Simd::load(b);
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) factors[r] = Simd::load(a.at(r));
  KP_FOR_TILE (k, kFloatUnroll, v, Vectors) {
    const Float vector = next;
    const int after = (v + 1) % Vectors;
    if (after == 0) keep_in_register(b += b_stride);
    if (after || k + 1 < kFloatUnroll)
      next = Simd::load(b + after / kVectors * panel_stride + after % kVectors * kLanes);
    if (Vectors == kVectors && v == 0 && k < kPrefetchesPerUnroll) share.prefetch(k);
    load_no_later();
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) Lanes::accumulate_lane(sums[r][v], vector, factors[r], k);
  }
}

// Leaves `b` pointing past the last k.
template <class Lanes = Simd, int Rows, int Vectors, class A, class T, class Share>
KP_INLINE void sum_over_k(Float (&sums)[Rows][Vectors], const Block& block, A a, const T*& b, Share& share) {
  constexpr int kRuns = std::is_same_v<Share, Prefetcher::Share> ? kPrefetchesPerUnroll : 1;
  const Index b_stride = block.b.row_stride, panel_stride = block.b.panel_stride;
  for (size_t unrolls = size_t(block.depth) / kFloatUnroll; unrolls; --unrolls) {
    if constexpr (MultipliesByLane<Lanes>) {
      accumulate_unroll<Lanes>(sums, a, b, b_stride, panel_stride, share);
    } else {
      KP_UNROLLED_FOR (int k = 0; k < kFloatUnroll; ++k) {
        KP_UNROLLED_FOR (int run = 0; run < kRuns; ++run) {
          if (Vectors == kVectors && run * kFloatUnroll / kRuns == k) share.prefetch(run);
        }
        if constexpr (kRuns < kPrefetchesPerUnroll) {
          KP_UNROLLED_FOR (int at = 0; at < kNr; at += kLineFloats)
            __builtin_prefetch(b + kL1AheadBytes / sizeof(T) + at);
        }
        accumulate(sums, a, k, b, panel_stride);
        keep_in_register(b += b_stride);
        a.at_k();
      }
    }
    a.advance(kFloatUnroll);
  }
  for (size_t rest = size_t(block.depth) % kFloatUnroll; rest; --rest) {
    keep_in_register(rest);  // or the compiler unrolls this loop too
    accumulate(sums, a, 0, b, panel_stride);
    b += b_stride;
    a.advance(1);
  }
}

// Adds the addend to a vector of sums, and stores as much of it as lies inside the block.
KP_INLINE void store_sum(const Block& block, Float value, Index row, Index column) {
  const Index count = block.columns - column;
  if (block.addend) value += load_up_to(block.addend + row * block.addend_stride + column, count);
  store_up_to(block.c + row * block.c_stride + column, value, count);
}

// Stores a tile whose last vector is partial. It is not inlined, to keep the tiles' code small.
[[gnu::noinline]] void store_ragged(const Block& block, const Float* sums, int rows, int vectors, Index row,
                                    Index column) {
  for (int r = 0; r < rows; ++r) {
    for (int v = 0; v < vectors; ++v) store_sum(block, sums[r * vectors + v], row + r, column + v * kLanes);
  }
}

template <int Rows, int Vectors, bool kIndirect, class T, int Runs>
KP_INLINE void tile(const Block& block, const T* b, Index row, Index column, Lookahead<Runs>& prefetcher) {
  const Index c_stride = block.c_stride;
  float* c = block.c + row * c_stride + column;
  Float sums[Rows][Vectors];
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) {
      sums[r][v] = Float{};
      if (Rows > 3 && (v + 1) * kLanes % kLineFloats == 0)
        __builtin_prefetch(c + r * c_stride + (v + 1) * kLanes - 1, /*write=*/1);
    }
  }
  auto share = prefetcher.next(b);
  if constexpr (kIndirect) {
    const float* const* table = block.segments.table + row;
    for (Index left = block.segments.count; left; --left, table += block.segments.stride) {
      IndirectRows<Rows> a;
      KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) a.starts[r] = table[r];
      a.k = block.segments.offset;
      sum_over_k(sums, block, a, b, share);
    }
  } else {
    const float* top = block.a + row * block.a_stride;
    const StridedRows<Rows> a{top, Rows > 3 ? top + 3 * block.a_stride : top,
                              block.a_stride * Index{sizeof(float)}};
    sum_over_k(sums, block, a, b, share);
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
    const float* addend = block.addend + row * block.addend_stride + column;
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r, addend += block.addend_stride) {
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) sums[r][v] += Simd::load(addend + v * kLanes);
    }
  }
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r, c += c_stride) {
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) Simd::store(c + v * kLanes, sums[r][v]);
  }
}

// Computes `Rows` rows from `column` to `end`, with the widest tiles that fit and then with narrower ones.
template <int Rows, int Vectors, bool kIndirect, class T>
[[gnu::noinline]] void tile_row(const Block& block, const T* b, Index row, Index column, Index end,
                                Prefetcher& prefetcher) {
  for (; end - column > (Vectors - 1) * kLanes; column += Vectors * kLanes) {
    tile<Rows, Vectors, kIndirect>(block, b, row, column, prefetcher);
    b += Vectors / kVectors * block.b.panel_stride;
  }
  constexpr int kNarrower = Vectors > kVectors ? Vectors / kVectors / 2 * kVectors : Vectors - 1;
  if constexpr (kNarrower > 0) {
    if (column < end) tile_row<Rows, kNarrower, kIndirect>(block, b, row, column, end, prefetcher);
  }
}

// Goes straight to the right width. A convolution with few outputs often has a small k too, so calling each
// wider `tile_row` first would show in its time.
template <int Rows, int Vectors, class T>
KP_INLINE void indirect_tile_row(const Block& block, const T* b, Index row, Index column, Index end,
                                 Prefetcher& prefetcher) {
  if constexpr (Vectors > 1) {
    if (end - column <= (Vectors - 1) * kLanes)
      return indirect_tile_row<Rows, Vectors - 1>(block, b, row, column, end, prefetcher);
  }
  tile_row<Rows, Vectors, true>(block, b, row, column, end, prefetcher);
}

template <int Rows, bool kIndirect, class T>
KP_INLINE void tile_row_of(Index rows, const Block& block, const T* b, Index row, Index column, Index end,
                           Prefetcher& prefetcher) {
  if constexpr (kIndirect) {
    if (rows == Rows) return indirect_tile_row<Rows, kVectors>(block, b, row, column, end, prefetcher);
  } else {
    if (rows == Rows) return tile_row<Rows, vectors_for(Rows), false>(block, b, row, column, end, prefetcher);
  }
  if constexpr (Rows > 1) tile_row_of<Rows - 1, kIndirect>(rows, block, b, row, column, end, prefetcher);
}

// Computes the first `rows` of a block of many rows and whole panels.
template <int Vectors = kVectors>
[[gnu::noinline]] void sweep_many_rows(const Block& block, Index rows) {
  SparsePrefetcher prefetcher(block.next, rows / kMr * (block.columns / kNr), block.depth);
  for (Index row = 0; row < rows; row += kMr) {
    const float* b = static_cast<const float*>(block.b.data);
    for (Index column = 0; column < block.columns; column += kNr, b += block.b.panel_stride)
      tile<kMr, Vectors, false>(block, b, row, column, prefetcher);
  }
}

template <class T, bool kIndirect = false>
void tiles_as(const Block& block) {
  Index top = 0;
  if constexpr (kNr == 64 && !kIndirect && std::is_same_v<T, float>) {
    const bool in_panels =
        block.b.row_stride == kNr && block.columns % kNr == 0 && block.next.runs <= block.rows / kMr;
    if (block.rows >= kManyRows && in_panels) sweep_many_rows(block, top = (block.rows / kMr - 1) * kMr);
  }
  const Index tiles = (block.rows + kMr - 1) / kMr * ((block.columns + kNr - 1) / kNr);
  const Index unrolled_depth = block.depth / kFloatUnroll * kFloatUnroll;
  Prefetcher prefetcher(top ? Region{} : block.next, tiles,
                        kIndirect ? unrolled_depth * block.segments.count : block.depth);
  const Index sweep = block.by_panels ? kNr : block.columns;
  const T* b = static_cast<const T*>(block.b.data);
  for (Index column = 0; column < block.columns; column += sweep, b += block.b.panel_stride) {
    for (Index row = top, rows; row < block.rows; row += rows) {
      // The last two rows of tiles are made equally tall: 4 and 4 rows keep the multipliers busy, and 6 and 2
      // do not.
      const Index left = block.rows - row;
      rows = left <= kMr ? left : std::min<Index>(kMr, (left + 1) / 2);
      tile_row_of<kMr, kIndirect>(rows, block, b, row, column, std::min(column + sweep, block.columns),
                                  prefetcher);
    }
  }
}
