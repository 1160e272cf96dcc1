// The micro-kernel for a `b` whose columns are contiguous. Each accumulator is a vector along k, and is
// reduced horizontally at the end. Included inside a target region, after simd/math-inl.h and the constant
// kAccumulators.

constexpr int dot_columns_for(int rows) { return std::min(kAccumulators / rows, 4); }

template <int Rows, int Columns, class T>
KP_INLINE void accumulate_dots(Float (&sums)[Rows][Columns], const float* a, Index a_stride, const T* b,
                               Index b_stride, Index count) {
  Float column[Columns];
  KP_UNROLLED_FOR (int c = 0; c < Columns; ++c) column[c] = load_up_to(b + c * b_stride, count);
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
    const Float row = load_up_to(a + r * a_stride, count);
    KP_UNROLLED_FOR (int c = 0; c < Columns; ++c) Simd::accumulate(sums[r][c], row, column[c]);
  }
}

template <int Rows, int Columns, class T>
KP_INLINE void dot_tile(const Block& block, Index row, Index column, Index spacing) {
  Float sums[Rows][Columns];
  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r)
    KP_UNROLLED_FOR (int c = 0; c < Columns; ++c) sums[r][c] = Float{};

  const Index a_stride = block.a_stride, b_stride = block.b.row_stride * spacing, depth = block.depth;
  const float* a = block.a + row * a_stride;
  const T* b = static_cast<const T*>(block.b.data) + column * block.b.row_stride;
  Index done = 0;
  for (; done + kLanes <= depth; done += kLanes)
    accumulate_dots(sums, a + done, a_stride, b + done, b_stride, kLanes);
  if (done < depth) accumulate_dots(sums, a + done, a_stride, b + done, b_stride, depth % kLanes);

  // Both kinds of reduction add the lanes in the same order.
  constexpr int kCount = Rows * Columns, kTogether = (kCount + kLanes / 2) / kLanes * kLanes;
  float totals[std::max(kCount, kTogether)];
  KP_UNROLLED_FOR (int first = 0; first < kTogether; first += kLanes) {
    Float some[kLanes];
    KP_UNROLLED_FOR (int i = 0, at = first; i < kLanes; ++i, ++at)
      some[i] = at < kCount ? sums[at / Columns][at % Columns] : Float{};
    Simd::store(totals + first, fold_each<Fold::kSum>(some));
  }
  KP_UNROLLED_FOR (int at = kTogether; at < kCount; ++at)
    totals[at] = fold<Fold::kSum>(sums[at / Columns][at % Columns])[0];

  KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
    KP_UNROLLED_FOR (int c = 0; c < Columns; ++c) {
      float value = totals[r * Columns + c] * block.alpha;
      if (block.addend) value += block.addend[(row + r) * block.addend_stride + column + c * spacing];
      block.c[(row + r) * block.c_stride + column + c * spacing] = value;
    }
  }
}

template <int Rows, class T>
[[gnu::noinline]] void dot_tile_row(const Block& block, Index row) {
  constexpr int kColumns = dot_columns_for(Rows);
  // A tile's columns are `each` apart, so the next tile's follow them in memory, and each is one long stream.
  const Index each = block.columns / kColumns;
  for (Index column = 0; column < each; ++column) dot_tile<Rows, kColumns, T>(block, row, column, each);
  Index column = each * kColumns;
  if (kColumns > 2 && column + 2 <= block.columns) dot_tile<Rows, 2, T>(block, row, column, 1), column += 2;
  for (; column < block.columns; ++column) dot_tile<Rows, 1, T>(block, row, column, 0);
}

template <class T, int Rows = kFewRows>
void dots_as(const Block& block, Index row = 0) {
  for (; row + Rows <= block.rows; row += Rows) dot_tile_row<Rows, T>(block, row);
  if constexpr (Rows > 1) dots_as<T, Rows - 1>(block, row);
}
