// One row or a few, times a row-major `b` that is read once, in the order of its memory. Four rows of `b`
// at a time go into sums that stay in the L1 cache: hardware prefetchers follow four streams well, and
// more would compete for cache sets when rows are a power of two apart. Included after tiles.h.

constexpr int kStreams = 4;

// The sums of each row. The padding keeps the rows in different cache sets.
template <int Rows>
using StreamSums = float[Rows][kStreamSums / Rows / kLineFloats * kLineFloats + kLineFloats];

template <int Rows, int Levels, class T>
KP_INLINE void stream_vector(StreamSums<Rows>& sums, const Float (&factors)[Rows][Levels], const T* b,
                             Index b_step, Index column, Index count) {
  Float values[Rows];
  KP_UNROLL for (int r = 0; r < Rows; ++r) values[r] = Simd::load(&sums[r][column]);
  KP_UNROLL for (int level = 0; level < Levels; ++level) {
    const Float row = load_up_to(b + level * b_step + column, count);
    KP_UNROLL for (int r = 0; r < Rows; ++r) values[r] =
        Simd::multiply_add(factors[r][level], row, values[r]);
  }
  KP_UNROLL for (int r = 0; r < Rows; ++r) Simd::store(&sums[r][column], values[r]);
}

template <int Rows, int Levels, class T>
KP_INLINE void stream_levels(StreamSums<Rows>& sums, const Block& block, Index first) {
  Float factors[Rows][Levels];
  KP_UNROLL for (int r = 0; r < Rows; ++r) {
    KP_UNROLL for (int level = 0; level < Levels; ++level) factors[r][level] =
        Simd::broadcast(block.a[r * block.a_step + first + level]);
  }
  const Index b_step = block.b.row_step, columns = block.columns;
  const T* b = static_cast<const T*>(block.b.data) + first * b_step;
  Index column = 0;
  for (; column + kLineFloats <= columns; column += kLineFloats) {
    KP_UNROLL for (int at = 0; at < kLineFloats; at += kLanes)
        stream_vector(sums, factors, b, b_step, column + at, kLanes);
  }
  for (; column < columns; column += kLanes)
    stream_vector(sums, factors, b, b_step, column, columns - column);
}

template <int Rows, class T>
[[gnu::noinline]] void stream_rows(const Block& block) {
  alignas(64) StreamSums<Rows> sums;
  for (int r = 0; r < Rows; ++r) {
    for (Index column = 0; column < block.columns; column += kLanes) Simd::store(&sums[r][column], Float{});
  }
  Index level = 0;
  for (; level + kStreams <= block.depth; level += kStreams)
    stream_levels<Rows, kStreams, T>(sums, block, level);
  for (; level < block.depth; ++level) stream_levels<Rows, 1, T>(sums, block, level);

  for (int r = 0; r < Rows; ++r) {
    for (Index column = 0; column < block.columns; column += kLanes)
      store_sum(block, Simd::load(&sums[r][column]) * block.alpha, r, column);
  }
}

template <class T, int Rows = kStreamRows>
void stream_as(const Block& block) {
  if (block.rows == Rows) return stream_rows<Rows, T>(block);
  if constexpr (Rows > 1) stream_as<T, Rows - 1>(block);
}
