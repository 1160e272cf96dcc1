// One row or a few, times a row-major `b` that is read once, in the order of its memory. Each quarter of
// `b` is one stream, which the hardware prefetcher can follow to its end. More than four would compete
// for cache sets when rows are a power of two apart. Included inside a target region, after tiles.h.

constexpr int kStreams = 4;

// The sums of a vector's rows lie together.
template <int Rows>
KP_INLINE float* sums_at(float* workspace, Index row, Index column) {
  return workspace + column * Rows + row * kLanes;
}

template <int Rows, int Levels, class T>
KP_INLINE void stream_vector(float* workspace, const Float (&factors)[Rows][Levels], const T* b, Index b_step,
                             Index column, Index count) {
  Float sums[Rows];
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) sums[r] = Simd::load(sums_at<Rows>(workspace, r, column));
  KP_UNROLLED_FOR (int level = 0; level < Levels; ++level) {
    const Float row = load_up_to(b + level * b_step + column, count);
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) sums[r] = Simd::multiply_add(factors[r][level], row, sums[r]);
  }
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) Simd::store(sums_at<Rows>(workspace, r, column), sums[r]);
}

// Adds the levels `first`, `first + apart`, and so on.
template <int Rows, int Levels, class T>
KP_INLINE void stream_levels(const Block& block, Index first, Index apart) {
  Float factors[Rows][Levels];
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
    KP_UNROLLED_FOR (int level = 0; level < Levels; ++level) {
      factors[r][level] = Simd::broadcast(block.a[r * block.a_step + first + level * apart]);
    }
  }
  const Index b_step = block.b.row_step * apart, columns = block.columns;
  const T* b = static_cast<const T*>(block.b.data) + first * block.b.row_step;
  float* const workspace = block.workspace;
  Index column = 0;
  for (; column + 2 * kLanes <= columns; column += 2 * kLanes) {
    stream_vector(workspace, factors, b, b_step, column, kLanes);
    stream_vector(workspace, factors, b, b_step, column + kLanes, kLanes);
  }
  for (; column < columns; column += kLanes)
    stream_vector(workspace, factors, b, b_step, column, columns - column);
}

template <int Rows, class T>
[[gnu::noinline]] void stream_rows(const Block& block) {
  std::memset(block.workspace, 0, (block.columns + kLanes - 1) / kLanes * Rows * sizeof(Float));
  const Index each = block.depth / kStreams;
  for (Index level = 0; level < each; ++level) stream_levels<Rows, kStreams, T>(block, level, each);
  for (Index level = each * kStreams; level < block.depth; ++level)
    stream_levels<Rows, 1, T>(block, level, 0);

  for (int r = 0; r < Rows; ++r) {
    for (Index column = 0; column < block.columns; column += kLanes) {
      store_sum(block, Simd::load(sums_at<Rows>(block.workspace, r, column)) * block.alpha, r, column);
    }
  }
}

template <class T, int Rows = kFewRows>
void stream_as(const Block& block) {
  if (block.rows == Rows) return stream_rows<Rows, T>(block);
  if constexpr (Rows > 1) stream_as<T, Rows - 1>(block);
}
