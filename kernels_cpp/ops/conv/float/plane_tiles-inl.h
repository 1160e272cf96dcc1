// The tile for planes: a few outputs, whose weights are broadcast, by a few vectors of pixels. Included inside a
// target region, after simd/interleave-inl.h.

// 8 outputs by 3 vectors take 24 of AVX-512's 32 registers, and 4 by 3 take 12 of AVX2's 16.
constexpr int kMostPlaneOutputs = kLanes == 16 ? 8 : 4;
constexpr int plane_vectors_for(int outputs) { return std::min(3 * kMostPlaneOutputs / outputs, 8); }

// `count` is the pixels in the tile's last vector.
template <int Outputs, int Vectors>
KP_INLINE void plane_tile(const PlanesBlock& block, Index output, Index pixel, Index count) {
  Float sums[Outputs][Vectors];
  KP_FOR_TILE (o, Outputs, v, Vectors) sums[o][v] = Float{};
  const float *const x = block.x + pixel, *weights = block.weights + output;
  for (const Index *offset = block.offsets, *end = offset + block.depth; offset != end; ++offset) {
    const float* source = x + *offset;
    keep_in_register(source);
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
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) store_up_to(out + v * kLanes, sums[o][v] + bias, count);
  }
}

template <int Outputs>
[[gnu::noinline]] void plane_tiles(const PlanesBlock& given, Index output) {
  constexpr int kVectors = plane_vectors_for(Outputs), kWidth = kVectors * kLanes;
  const PlanesBlock block = given;  // a copy, or every store would force a reload
  Index pixel = 0;
  // The last tile overlaps the one before it, unless under half of it would be new.
  for (; block.pixels >= kWidth && block.pixels - pixel > kWidth / 2; pixel += kWidth)
    plane_tile<Outputs, kVectors>(block, output, std::min(pixel, block.pixels - kWidth), kLanes);
  for (; pixel < block.pixels; pixel += kLanes) plane_tile<Outputs, 1>(block, output, pixel, block.pixels - pixel);
}

template <int Outputs = kMostPlaneOutputs>
KP_INLINE void plane_tiles_from(const PlanesBlock& block, Index output) {
  for (; output + Outputs <= block.outputs; output += Outputs) plane_tiles<Outputs>(block, output);
  if constexpr (Outputs > 1) plane_tiles_from<Outputs == 8 ? 4 : Outputs - 1>(block, output);
}

void planes(const PlanesBlock& block) { plane_tiles_from(block, 0); }

template <int kStride>
KP_INLINE void sample_row(const float* from, Index columns, float* to) {
  Float vectors[kStride];
  Index done = 0;
  for (; done + kLanes + (kStride > 1) <= columns; done += kLanes) {
    load_vectors(vectors, from + done * kStride);
    deinterleave(vectors);
    Simd::store(to + done, vectors[0]);
  }
  if (done == columns) return;
  load_vectors(vectors, from + done * kStride, (columns - done - 1) * kStride + 1);
  deinterleave(vectors);
  store_up_to(to + done, vectors[0], columns - done);
}

void sample_plane(const gemm::Matrix& plane, Index rows, Index columns, float* to, Index to_stride) {
  const float* from = static_cast<const float*>(plane.data);
  const Index row_stride = plane.row_stride, stride = plane.column_stride;
  for (; rows; --rows, from += row_stride, to += to_stride) {
    if (stride == 1) {
      sample_row<1>(from, columns, to);
    } else if (stride == 2) {
      sample_row<2>(from, columns, to);
    } else if (stride == 4) {
      sample_row<4>(from, columns, to);
    } else {
      for (Index column = 0; column < columns; ++column) to[column] = from[column * stride];
    }
  }
}
