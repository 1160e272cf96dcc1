// The tile for planes: a few outputs, whose weights are broadcast, by a few vectors of pixels. Included
// inside a target region, after simd/interleave-inl.h.

// 8 outputs by 3 vectors take 24 of AVX-512's 32 registers, and 4 by 3 take 12 of AVX2's 16.
constexpr int kMostPlaneOutputs = kLanes == 16 ? 8 : 4;
constexpr int plane_vectors_for(int outputs) { return std::min(3 * kMostPlaneOutputs / outputs, 8); }

// Computes the terms from `k0` to `end`, and adds those before them from the result. `count` is the pixels in
// each vector.
template <int Outputs, int Vectors>
KP_INLINE void plane_terms(const PlanesBlock& block, Index output, Index pixel, Index count, Index k0,
                           Index end) {
  Float sums[Outputs][Vectors];
  KP_FOR_TILE (o, Outputs, v, Vectors) sums[o][v] = Float{};
  const float *const x = block.x + pixel, *weights = block.weights + k0 * block.weights_stride + output;
  for (const Index* offset = block.offsets + k0; offset != block.offsets + end; ++offset) {
    const float* source = x + *offset;
    keep_in_register(source);
    if (Vectors > 1 && block.streams) {
      KP_UNROLLED_FOR (int at = 0; at < Vectors * kLanes; at += 16)
        __builtin_prefetch(source + Vectors * kLanes + at, /*write=*/0, /*L2=*/2);
    }
    if constexpr (Outputs <= Vectors) {
      Float factors[Outputs];
      KP_UNROLLED_FOR (int o = 0; o < Outputs; ++o) factors[o] = Simd::broadcast(weights[o]);
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) {
        const Float values = load_up_to(source + v * kLanes, count);
        KP_UNROLLED_FOR (int o = 0; o < Outputs; ++o) Simd::accumulate(sums[o][v], factors[o], values);
      }
    } else {
      Float values[Vectors];
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) values[v] = load_up_to(source + v * kLanes, count);
      KP_UNROLLED_FOR (int o = 0; o < Outputs; ++o) {
        const Float factor = Simd::broadcast(weights[o]);
        KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) Simd::accumulate(sums[o][v], factor, values[v]);
      }
    }
    weights += block.weights_stride;
  }
  float* out = block.out + output * block.out_stride + pixel;
  KP_UNROLLED_FOR (int o = 0; o < Outputs; ++o, out += block.out_stride) {
    const Float bias = Simd::broadcast(block.bias[output + o]);
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v)
      store_up_to(out + v * kLanes, sums[o][v] + (k0 ? load_up_to(out + v * kLanes, count) : bias), count);
  }
}

template <int Outputs, int Vectors>
KP_INLINE void plane_tile(const PlanesBlock& block, Index output, Index pixel, Index count) {
  for (Index k0 = 0; k0 < block.depth; k0 += kMaxKc)
    plane_terms<Outputs, Vectors>(block, output, pixel, count, k0, std::min(k0 + kMaxKc, block.depth));
}

template <int Outputs>
[[gnu::noinline]] void plane_tiles(const PlanesBlock& given, Index output) {
  constexpr int kVectors = plane_vectors_for(Outputs), kWidth = kVectors * kLanes;
  const PlanesBlock block = given;  // a copy, or every store would force a reload
  Index pixel = 0;
  // The last tile overlaps the one before it, unless under half of it would be new.
  for (; block.pixels >= kWidth && block.pixels - pixel > kWidth / 2; pixel += kWidth)
    plane_tile<Outputs, kVectors>(block, output, std::min(pixel, block.pixels - kWidth), kLanes);
  for (; pixel < block.pixels; pixel += kLanes)
    plane_tile<Outputs, 1>(block, output, pixel, block.pixels - pixel);
}

template <int Outputs = kMostPlaneOutputs>
KP_INLINE void plane_tiles_from(const PlanesBlock& block, Index output) {
  for (; output + Outputs <= block.outputs; output += Outputs) plane_tiles<Outputs>(block, output);
  if constexpr (Outputs > 1) plane_tiles_from<Outputs == 8 ? 4 : Outputs - 1>(block, output);
}

void planes(const PlanesBlock& block) { plane_tiles_from(block, 0); }

// The last vector of each row is loaded only as far as the row goes.
template <int kStride>
KP_INLINE void sample_rows(const float* from, Index from_stride, Index rows, Index columns, float* to,
                           Index to_stride) {
  const Index whole = (columns - 1) / kLanes * kLanes, reach = (columns - whole - 1) * kStride + 1;
  const FirstLanes<> last{columns - whole}, loaded{(reach - 1) % kLanes + 1};
  const Index full = (reach - 1) / kLanes;
  for (; rows; --rows, from += from_stride, to += to_stride) {
    Float vectors[kStride];
    for (Index done = 0; done < whole; done += kLanes) {
      load_vectors(vectors, from + done * kStride);
      deinterleave(vectors);
      Simd::store(to + done, Simd::in_order(vectors[0]));
    }
    KP_UNROLLED_FOR (int i = 0; i < kStride; ++i) {
      const float* const source = from + whole * kStride + std::min<Index>(i, full) * kLanes;
      vectors[i] = kStride > 1 && i < full ? Simd::load(source) : loaded.load(source);
    }
    deinterleave(vectors);
    last.store(to + whole, vectors[0]);
  }
}

void sample_plane(const gemm::Matrix& plane, Index rows, Index columns, float* to, Index to_stride) {
  const float* from = static_cast<const float*>(plane.data);
  const Index row_stride = plane.row_stride, stride = plane.column_stride;
  if (stride == 1) return sample_rows<1>(from, row_stride, rows, columns, to, to_stride);
  if (stride == 2) return sample_rows<2>(from, row_stride, rows, columns, to, to_stride);
  if (stride == 4) return sample_rows<4>(from, row_stride, rows, columns, to, to_stride);
  for (; rows; --rows, from += row_stride, to += to_stride) {
    for (Index column = 0; column < columns; ++column) to[column] = from[column * stride];
  }
}
