// The depthwise tile: a few pixels by a vector or two of channels. Included inside a target region, after
// simd/math-inl.h.

template <int Taps, int Stride, int Pixels, int Vectors>
KP_INLINE void depthwise_tile(const DepthwiseRun& run, Index pixel, Index channel) {
  Float sums[Pixels][Vectors];
  KP_FOR_TILE (p, Pixels, v, Vectors) sums[p][v] = Simd::load(run.bias + channel + v * kLanes);
  const float* const* table = run.table + pixel * Stride;
  const float* weights = run.weights + channel;
  for (Index rows = run.rows; rows; --rows, table += run.table_stride) {
    Float factors[Taps][Vectors];
    KP_UNROLLED_FOR (int tap = 0; tap < Taps; ++tap, weights += run.weights_stride) {
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) factors[tap][v] = Simd::load(weights + v * kLanes);
    }
    KP_FOR_TILE (column, (Pixels - 1) * Stride + Taps, v, Vectors) {
      const Float value = Simd::load(table[column] + channel + v * kLanes);
      KP_UNROLLED_FOR (int tap = 0; tap < Taps; ++tap) {
        const int start = column - tap;
        if (start >= 0 && start % Stride == 0 && start / Stride < Pixels)
          Simd::accumulate(sums[start / Stride][v], value, factors[tap][v]);
      }
    }
  }
  float* out = run.out + pixel * run.out_stride + channel;
  KP_UNROLLED_FOR (int p = 0; p < Pixels; ++p, out += run.out_stride) {
    if (pixel + p == run.pixels) return;
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v)
      Simd::store(out + v * kLanes, at_most(run.bounds.high, at_least(run.bounds.low, sums[p][v])));
  }
}

// The channels after the last whole vector. One tile serves every window, for less code.
[[gnu::noinline]] void depthwise_rest(const DepthwiseRun& given, Index channel) {
  const DepthwiseRun run = given;
  const FirstLanes<> rest{run.channels - channel};
  for (Index pixel = 0; pixel < run.pixels; pixel += kDepthwisePixels) {
    Float sums[kDepthwisePixels];
    KP_UNROLLED_FOR (int p = 0; p < kDepthwisePixels; ++p) sums[p] = Simd::load(run.bias + channel);
    const float* weights = run.weights + channel;
    for (Index row = 0; row < run.rows; ++row) {
      const float* const* table = run.table + row * run.table_stride + pixel * run.stride;
      for (Index tap = 0; tap < run.taps; ++tap, ++table, weights += run.weights_stride) {
        const Float factors = Simd::load(weights);
        KP_UNROLLED_FOR (int p = 0; p < kDepthwisePixels; ++p)
          Simd::accumulate(sums[p], rest.load(table[p * run.stride] + channel), factors);
      }
    }
    KP_UNROLLED_FOR (int p = 0; p < kDepthwisePixels; ++p) {
      if (pixel + p == run.pixels) return;
      rest.store(run.out + (pixel + p) * run.out_stride + channel,
                 at_most(run.bounds.high, at_least(run.bounds.low, sums[p])));
    }
  }
}

// Eight accumulators hide the multiply-add's latency, and leave registers for a row of weights.
template <int Taps, int Stride>
[[gnu::noinline]] void depthwise_as(const DepthwiseRun& given) {
  constexpr int kVectors = Taps <= 3 ? 2 : 1, kPixels = kDepthwisePixels / kVectors;
  const DepthwiseRun run = given;  // a copy, or every store would force a reload
  for (Index pixel = 0; pixel < run.pixels; pixel += kPixels) {
    Index channel = 0;
    for (; channel + kVectors * kLanes <= run.channels; channel += kVectors * kLanes)
      depthwise_tile<Taps, Stride, kPixels, kVectors>(run, pixel, channel);
    if (kVectors > 1 && channel + kLanes <= run.channels)
      depthwise_tile<Taps, Stride, kPixels, 1>(run, pixel, channel);
  }
}

void depthwise(const DepthwiseRun& run) {
  if (run.taps == 1) depthwise_as<1, 1>(run);
  if (run.taps == 3) run.stride == 1 ? depthwise_as<3, 1>(run) : depthwise_as<3, 2>(run);
  if (run.taps == 5) run.stride == 1 ? depthwise_as<5, 1>(run) : depthwise_as<5, 2>(run);
  if (run.taps == 7) depthwise_as<7, 1>(run);
  if (run.channels % kLanes) depthwise_rest(run, run.channels - run.channels % kLanes);
}
