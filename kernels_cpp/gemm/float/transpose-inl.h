// Transpositions. Included inside a target region, after simd/interleave-inl.h.

// Writes `rows` vectors. Each has one value from each of `columns` columns, and then zeros unless `kExact`.
template <bool kExact = false, class T>
KP_INLINE void transpose_square(const T* from, Index column_stride, Index rows, Index columns, float* to,
                                Index to_stride) {
  Float square[kLanes];
  KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i)
    square[i] = i < columns ? load_up_to(from + i * column_stride, rows) : Float{};
  Simd::transpose(square);
  KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i) {
    if (i < rows) store_up_to(to + i * to_stride, square[i], kExact ? columns : kLanes);
  }
}

// A square would be mostly empty for so few components.
constexpr int kFewComponents = kLanes == 16 ? 8 : 4;
constexpr bool deinterleaves(Index components) { return components >= 2 && components <= kFewComponents; }

// From `count` rows of `components` values, to a row for each component. With `kPads`, those are padded with
// zeros to whole vectors.
template <bool kPads, int K = kFewComponents, class T>
void deinterleave_rows(const T* from, Index count, Index components, float* to, Index to_stride) {
  if constexpr (K > 2) {
    if (components < K) return deinterleave_rows<kPads, K - 1>(from, count, components, to, to_stride);
  }
  for (Index done = 0; done < count; done += kLanes) {
    Float vectors[K];
    count - done >= kLanes ? load_vectors(vectors, from + done * K)
                           : load_vectors(vectors, from + done * K, (count - done) * K);
    deinterleave(vectors);
    KP_UNROLLED_FOR (int i = 0; i < K; ++i)
      store_up_to(to + i * to_stride + done, vectors[i], kPads ? kLanes : count - done);
  }
}

// The inverse, without padding.
template <int K = kFewComponents>
KP_INLINE void interleave_rows(const float* from, Index from_stride, Index components, Index count,
                               float* to) {
  if constexpr (K > 2) {
    if (components < K) return interleave_rows<K - 1>(from, from_stride, components, count, to);
  }
  for (Index done = 0; done < count; done += kLanes) {
    Float vectors[K];
    KP_UNROLLED_FOR (int i = 0; i < K; ++i)
      vectors[i] = load_up_to(from + i * from_stride + done, count - done);
    interleave(vectors);
    store_vectors(to + done * K, vectors, (count - done) * K);
  }
}

void transpose(const float* from, Index from_stride, Index rows, Index columns, float* to, Index to_stride) {
  if (columns == from_stride && deinterleaves(columns))
    return deinterleave_rows<false>(from, rows, columns, to, to_stride);
  if (rows == to_stride && deinterleaves(rows)) return interleave_rows(from, from_stride, rows, columns, to);
  // Few enough rows at once that the source's cache lines are used in full before they are evicted.
  constexpr Index kRowsAtOnce = 256;
  for (Index top = 0; top < rows; top += kRowsAtOnce) {
    for (Index column = 0; column < columns; column += kLanes) {
      for (Index row = top; row < std::min(rows, top + kRowsAtOnce); row += kLanes) {
        const float* const source = from + row * from_stride + column;
        float* const target = to + column * to_stride + row;
        if (rows - row >= kLanes && columns - column >= kLanes) {
          transpose_square(source, from_stride, kLanes, kLanes, target, to_stride);
        } else {
          transpose_square<true>(source, from_stride, columns - column, rows - row, target, to_stride);
        }
      }
    }
  }
}
