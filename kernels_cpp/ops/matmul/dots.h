// Dot products, for a `b` whose columns are contiguous: each sum is a vector along the depth, added up
// at the end. Included inside a target region, after simd/math.h and the constant kAccumulators.

constexpr int dot_columns_for(int rows) { return std::min(kAccumulators / rows, 4); }

template <int Rows, int Columns, class T>
KP_INLINE void accumulate_dots(Float (&sums)[Rows][Columns], const float* a, Index a_step, const T* b,
                               Index b_step, Index count) {
  Float column[Columns];
  KP_UNROLLED_FOR (int c = 0; c < Columns; ++c) column[c] = load_up_to(b + c * b_step, count);
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
    const Float row = load_up_to(a + r * a_step, count);
    KP_UNROLLED_FOR (int c = 0; c < Columns; ++c) Simd::accumulate(sums[r][c], row, column[c]);
  }
}

template <int Rows, int Columns, class T>
KP_INLINE void dot_tile(const Block& block, Index row, Index column, Index apart) {
  Float sums[Rows][Columns];
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r)
    KP_UNROLLED_FOR (int c = 0; c < Columns; ++c) sums[r][c] = Float{};

  const Index a_step = block.a_step, b_step = block.b.row_step * apart, depth = block.depth;
  const float* a = block.a + row * a_step;
  const T* b = static_cast<const T*>(block.b.data) + column * block.b.row_step;
  Index done = 0;
  for (; done + kLanes <= depth; done += kLanes)
    accumulate_dots(sums, a + done, a_step, b + done, b_step, kLanes);
  if (done < depth) accumulate_dots(sums, a + done, a_step, b + done, b_step, depth % kLanes);

  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
    KP_UNROLLED_FOR (int c = 0; c < Columns; ++c) {
      float value = Simd::sum(sums[r][c]) * block.alpha;
      if (block.addend) value += block.addend[(row + r) * block.addend_step + column + c * apart];
      block.c[(row + r) * block.c_step + column + c * apart] = value;
    }
  }
}

template <int Rows, class T>
[[gnu::noinline]] void dot_strip(const Block& block, Index row) {
  constexpr int kColumns = dot_columns_for(Rows);
  // A tile's columns lie far apart, so that each of them runs on in memory into the next tile's.
  const Index each = block.columns / kColumns;
  for (Index column = 0; column < each; ++column) dot_tile<Rows, kColumns, T>(block, row, column, each);
  for (Index column = each * kColumns; column < block.columns; ++column)
    dot_tile<Rows, 1, T>(block, row, column, 0);
}

template <class T, int Rows = kFewRows>
void dots_as(const Block& block, Index row = 0) {
  for (; row + Rows <= block.rows; row += Rows) dot_strip<Rows, T>(block, row);
  if constexpr (Rows > 1) dots_as<T, Rows - 1>(block, row);
}
