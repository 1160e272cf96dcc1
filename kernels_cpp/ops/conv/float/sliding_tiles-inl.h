// The tile for planes with one output to a group: kSlidingRows rows by one vector of pixels. With no other
// outputs to share a load, the rows do. Included inside a target region, after simd/math-inl.h.

template <int Taps>
KP_INLINE void add_column(Float (&sums)[kSlidingRows], const float* x, Index pitch, const float* weights,
                          Index weights_stride) {
  Float factors[Taps];
  KP_UNROLLED_FOR (int tap = 0; tap < Taps; ++tap)
    factors[tap] = Simd::broadcast(weights[tap * weights_stride]);
  KP_UNROLLED_FOR (int row = 0; row < kSlidingRows + Taps - 1; ++row) {
    const Float values = Simd::load(x);
    keep_in_register(x += pitch);
    KP_UNROLLED_FOR (int tap = 0; tap < Taps; ++tap) {
      if (row >= tap && row - tap < kSlidingRows) Simd::accumulate(sums[row - tap], factors[tap], values);
    }
  }
}

// Adds the columns from `column` on, which are sorted by falling height.
template <int Taps = kMostSlidingTaps>
KP_INLINE void add_columns(Float (&sums)[kSlidingRows], const SlidingBlock& block, const float* x,
                           const TapColumn* column) {
  for (; column->taps == Taps; ++column)
    add_column<Taps>(sums, x + column->offset, block.pitch, block.weights + column->weight,
                     block.weights_stride);
  if constexpr (Taps > 1) add_columns<Taps - 1>(sums, block, x, column);
}

void slide(const SlidingBlock& given) {
  const SlidingBlock block = given;  // a copy, or every store would force a reload
  for (Index top = 0; top < block.rows; top += kSlidingRows) {
    for (Index left = 0; left < block.columns; left += kLanes) {
      Float sums[kSlidingRows];
      KP_UNROLLED_FOR (int r = 0; r < kSlidingRows; ++r) sums[r] = Float{};
      add_columns(sums, block, block.x + top * block.pitch + left, block.taps);
      const FirstLanes<> pixels{block.columns - left};
      float* out = block.out + top * block.out_stride + left;
      KP_UNROLLED_FOR (int r = 0; r < kSlidingRows; ++r, out += block.out_stride) {
        if (top + r == block.rows) break;
        pixels.store(out, sums[r] + block.bias);
      }
    }
  }
}
