// The tile for a shallow convolution with AVX-512 VNNI: a 1 by 1 of few channels, or a first layer. So few
// products take no longer than their requantisation, so it does that from its registers, while the next tile
// multiplies. Included inside a target region, after avx512_narrowing-inl.h.
//
// The tile reads a segment in words of four bytes. If its length is no multiple of four, the last word
// overlaps the one before, and the weights of the bytes that both have are zero in the last.

// Signed weights for the four k from `k0` on, less the first `skipped`.
KP_INLINE __m512i shallow_weights(const uint32_t* panel, Index k0, Index skipped) {
  const auto line = [&](Index k) __attribute__((always_inline)) {
    return Bits(_mm512_loadu_si512(panel + k / 4 * gemm::quantized::kPanel));
  };
  const unsigned shift = k0 % 4 * 8;
  const Bits word = shift ? line(k0) >> shift | line(k0 + 4) << (32 - shift) : line(k0);
  return __m512i((word ^ 0x80808080) & (0xFFFFFFFF << 8 * skipped));
}

template <int Rows, int Vectors>
KP_INLINE void add_segment(__m512i (&sums)[Rows][Vectors], const uint8_t* const (&pixels)[Rows], Index length,
                           const __m512i (*&line)[Vectors]) {
  Index next = 0;
  do {
    Index at = std::min(next, length - 4);
    keep_in_register(at);
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
      const __m512i values = _mm512_maskz_broadcastd_epi32(0xFFFF, _mm_loadu_si32(pixels[r] + at));
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) accumulate(sums[r][v], values, (*line)[v]);
    }
    ++line;
  } while ((next += 4) < length);
}

// Shallow sums are under 2^25. With a bias past 2^30, a total has the sign of that bias, and so can be
// converted as an unsigned number even if it wrapped around.
struct LargeBiases {
  __mmask16 positive = 0, negative = 0;

  KP_INLINE void find(const int64_t* bias) {
    for (int lane = 0; lane < kLanes; ++lane)
      positive |= (bias[lane] > 1 << 30) << lane, negative |= (bias[lane] < -(1 << 30)) << lane;
  }
  KP_INLINE Float mend(Float converted, __m512i totals) const {
    const Float magnitudes = _mm512_maskz_cvtepu32_ps(negative, __m512i(-Bits(totals)));
    return _mm512_mask_mov_ps(_mm512_mask_cvtepu32_ps(converted, positive, totals), negative, -magnitudes);
  }
};

// A vector is a panel.
template <int Vectors, bool kLargeBias>
[[gnu::noinline]] void shallow_tiles(const ShallowBytes& given_block, const Requantization& given,
                                     Index column) {
  constexpr int kRows = ShallowBytes::kRows;
  const ShallowBytes block = given_block;  // copies, or every store would force a reload
  const Requantization job = given;
  __m512i weights[ShallowBytes::kMostLines][Vectors];
  for (Index segment = 0, line = 0; segment < block.segments; ++segment) {
    for (Index next = 0; next < block.length; next += 4, ++line) {
      const Index at = std::min(next, block.length - 4);
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v)
        weights[line][v] = shallow_weights(block.words.from(0, column + v * kLanes).data,
                                           segment * block.length + at, next - at);
    }
  }
  LargeBiases large[Vectors];
  for (int v = 0; kLargeBias && v < Vectors; ++v) large[v].find(block.large_bias + column + v * kLanes);
  const uint32_t* const starts = job.starts + column;
  const float* const multipliers = job.multipliers + column;
  const __mmask64 outputs = job.columns - column >= 64 ? ~0ull : (1ull << (job.columns - column)) - 1;
  uint8_t* out = job.out + column;
  for (Index top = 0; top < job.rows; top += kRows) {
    __m512i sums[kRows][Vectors];
    KP_FOR_TILE (r, kRows, v, Vectors) sums[r][v] = _mm512_loadu_si512(starts + v * kLanes);
    const __m512i(*line)[Vectors] = weights;
    Index segment = 0;
    do {
      const uint8_t* pixels[kRows];
      KP_UNROLLED_FOR (int r = 0; r < kRows; ++r)
        pixels[r] = block.table[segment * block.table_stride + top + r];
      add_segment(sums, pixels, block.length, line);
    } while (++segment < block.segments);
    KP_UNROLLED_FOR (int r = 0; r < kRows; ++r, out += job.out_stride) {
      if (top + r == job.rows) return;
      Float values[Vectors][1];
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) values[v][0] = to_float(Bits(sums[r][v]));
      if constexpr (kLargeBias) {
        keep_in_memory(large);
        KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) values[v][0] = large[v].mend(values[v][0], sums[r][v]);
      }
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) values[v][0] *= Simd::load(multipliers + v * kLanes);
      _mm512_mask_storeu_epi8(out, outputs, pack_in_order(job, values));
    }
  }
}

template <int Vectors = 4>
KP_INLINE void shallow_from(const ShallowBytes& block, const Requantization& job, Index column) {
  for (; job.columns - column > (Vectors - 1) * kLanes; column += Vectors * kLanes)
    block.large_bias ? shallow_tiles<Vectors, true>(block, job, column)
                     : shallow_tiles<Vectors, false>(block, job, column);
  if constexpr (Vectors > 1) shallow_from<Vectors - 1>(block, job, column);
}

void shallow(const ShallowBytes& block, const Requantization& job) { shallow_from(block, job, 0); }
