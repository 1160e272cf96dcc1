// From scaled accumulators to bytes with AVX-512BW. Included inside a target region, after simd/math-inl.h.

// The packs saturate, and a conversion that overflows gives the lowest integer, so only the upper bound must
// be applied in floats. Each 128-bit quarter of the result has that quarter of all four vectors in turn.
KP_INLINE __m512i pack_quarters(const Requantization& job, const Float (&values)[4]) {
  __m512i words[4], halves[2];
  KP_UNROLLED_FOR (int v = 0; v < 4; ++v)
    words[v] = _mm512_maskz_cvtps_epi32(0xFFFF, at_most(job.high, values[v]));
  KP_UNROLLED_FOR (int i = 0; i < 2; ++i)
    halves[i] =
        _mm512_adds_epi16(_mm512_packs_epi32(words[2 * i], words[2 * i + 1]), _mm512_set1_epi16(job.zero));
  const __m512i lowest = _mm512_set1_epi8(static_cast<int>(job.low) + job.zero);
  return _mm512_max_epi8(_mm512_packs_epi16(halves[0], halves[1]), lowest) ^ _mm512_set1_epi8(job.flip);
}

// The bytes of up to four vectors, one after another.
template <int Count>
KP_INLINE __m512i pack_in_order(const Requantization& job, const Float (&values)[Count][1]) {
  const Bits words = Bits(
      pack_quarters(job, {values[0][0], values[1 % Count][0], values[2 % Count][0], values[3 % Count][0]}));
  return __m512i(__builtin_shufflevector(words, words, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
}
