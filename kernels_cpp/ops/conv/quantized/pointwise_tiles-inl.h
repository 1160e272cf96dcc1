// The tile for a shallow 1 by 1 convolution with AVX-512 VNNI. So few products take no longer than their
// requantisation, so it does that from its registers, while the next tile multiplies. Included inside a target
// region, after avx512_narrowing-inl.h.

// A vector is a panel. The last row is repeated to fill the last tile.
template <int Vectors>
[[gnu::noinline]] void pointwise_tiles(const BytePointwise& block, const Requantization& given, Index column) {
  constexpr int kRows = 6;
  const Requantization job = given;  // a copy, or every store would force a reload
  const Index lines = block.depth / 4, last = job.rows - 1;
  const gemm::quantized::Lines<uint32_t> words = block.words.from(0, column);
  __m512i weights[BytePointwise::kMaxDepth / 4][Vectors];
  for (Index line = 0; line < lines; ++line) {
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v)
      weights[line][v] = _mm512_loadu_si512(words.from(line, v * kLanes).data) ^ _mm512_set1_epi8(-128);
  }
  const uint8_t* const* const table = block.table;
  const uint32_t* const starts = job.starts + column;
  const float* const multipliers = job.multipliers + column;
  const __mmask64 outputs = job.columns - column >= 64 ? ~0ull : (1ull << (job.columns - column)) - 1;
  uint8_t* out = job.out + column;
  for (Index top = 0; top <= last; top += kRows) {
    const uint8_t* pixels[kRows];
    KP_UNROLLED_FOR (int r = 0; r < kRows; ++r) pixels[r] = table[std::min(top + r, last)];
    __m512i sums[kRows][Vectors];
    KP_FOR_TILE (r, kRows, v, Vectors) sums[r][v] = _mm512_loadu_si512(starts + v * kLanes);
    Index at = 0;
    const auto* line = weights;
    do {
      KP_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
        const __m512i values = _mm512_maskz_broadcastd_epi32(0xFFFF, _mm_loadu_si32(pixels[r] + at));
        KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) accumulate(sums[r][v], values, (*line)[v]);
      }
      keep_in_register(at += 4);
    } while (++line != weights + lines);
    KP_UNROLLED_FOR (int r = 0; r < kRows; ++r, out += job.out_stride) {
      if (top + r > last) return;
      Float values[Vectors][1];
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) values[v][0] = to_float(Bits(sums[r][v])) * Simd::load(multipliers + v * kLanes);
      _mm512_mask_storeu_epi8(out, outputs, pack_in_order(job, values));
    }
  }
}

template <int Vectors = 4>
KP_INLINE void pointwise_from(const BytePointwise& block, const Requantization& job, Index column) {
  for (; job.columns - column > (Vectors - 1) * kLanes; column += Vectors * kLanes) pointwise_tiles<Vectors>(block, job, column);
  if constexpr (Vectors > 1) pointwise_from<Vectors - 1>(block, job, column);
}

void pointwise(const BytePointwise& block, const Requantization& job) { pointwise_from(block, job, 0); }
