// 256-bit vectors with AVX2, FMA and F16C. See types.h.

#include "simd/shared-inl.h"

struct Simd {
  static constexpr int kLanes = 8;
  static constexpr bool kFused = true;
  using Float = float __attribute__((vector_size(32)));
  using Bits = uint32_t __attribute__((vector_size(32)));
  using Int = int32_t __attribute__((vector_size(32)));

  KP_INLINE static Float broadcast(float value) { return _mm256_set1_ps(value); }
  KP_INLINE static Float multiply_add(Float a, Float b, Float c) { return _mm256_fmadd_ps(a, b, c); }
  // In assembly, since gcc would pick forms that overwrite a factor, and then shuffle and spill the sums.
  KP_INLINE static void accumulate(Float& sum, Float a, Float b) {
    Float value = sum;
    asm("vfmadd231ps %2, %1, %0" : "+v"(value) : "v"(a), "v"(b));
    sum = value;
  }
  template <class Vector>
  KP_INLINE static Vector in_order(Vector value) {
    asm volatile("" : "+v"(value));
    return value;
  }
  KP_INLINE static float sum(Float value) {
    __m128 half = _mm256_castps256_ps128(value) + _mm256_extractf128_ps(value, 1);
    half += _mm_movehl_ps(half, half);
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
  }

  // Four 4x4 transpositions within the 128-bit halves, then an exchange of halves.
  KP_INLINE static void transpose(Float (&rows)[kLanes]) {
    Float pairs[kLanes], quads[kLanes];
    KP_UNROLLED_FOR (int i = 0; i < kLanes; i += 2) {
      pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
      pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    KP_UNROLLED_FOR (int i = 0; i < kLanes; i += 2) {
      const int first = i / 4 * 4 + i / 2 % 2;
      quads[i] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
      quads[i + 1] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xEE);
    }
    KP_UNROLLED_FOR (int i = 0; i < 4; ++i) {
      rows[i] = _mm256_insertf128_ps(quads[i], _mm256_castps256_ps128(quads[i + 4]), 1);
      rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
  }

  KP_INLINE static Float load(const float* from) { return _mm256_loadu_ps(from); }
  template <class Half>
  KP_INLINE static Float load(const Half* from) {
    return widen(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)), Half{});
  }
  KP_INLINE static void store(float* to, Float value) { _mm256_storeu_ps(to, value); }
  template <class Half>
  KP_INLINE static void store(Half* to, Float value) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), narrow(value, Half{}));
  }

  // In pieces, since VMASKMOVPS stores are microcoded on Zen 1 to 3.
  KP_INLINE static Float load_first(const float* from, int count) {
    if (count < 4) return _mm256_set_m128(_mm_setzero_ps(), load_up_to_three(from, count));
    return _mm256_set_m128(load_up_to_three(from + 4, count - 4), _mm_loadu_ps(from));
  }
  KP_INLINE static void store_first(float* to, Float value, int count) {
    __m128 part = _mm256_castps256_ps128(value);
    if (count & 4) {
      _mm_storeu_ps(to, part);
      part = _mm256_extractf128_ps(value, 1);
      to += 4;
    }
    if (count & 2) {
      std::memcpy(to, &part, 2 * sizeof *to);
      part = _mm_movehl_ps(part, part);
      to += 2;
    }
    if (count & 1) _mm_store_ss(to, part);
  }

  template <class Half>
  KP_INLINE static Float load_first(const Half* from, int count) {
    __m128i words = count & 1 ? _mm_cvtsi32_si128(uint16_t(from[count - 1])) : _mm_setzero_si128();
    if (count & 2) words = _mm_unpacklo_epi32(_mm_loadu_si32(from + (count & 4)), words);
    if (count & 4) words = _mm_unpacklo_epi64(_mm_loadu_si64(from), words);
    return widen(words, Half{});
  }
  template <class Half>
  KP_INLINE static void store_first(Half* to, Float value, int count) {
    __m128i words = narrow(value, Half{});
    if (count & 4) _mm_storeu_si64(to, words), words = _mm_srli_si128(words, 8), to += 4;
    if (count & 2) _mm_storeu_si32(to, words), words = _mm_srli_si128(words, 4), to += 2;
    if (count & 1) *to = Half(_mm_cvtsi128_si32(words));
  }

  KP_INLINE static Bits load_bytes(const uint8_t* from) {
    return reinterpret_cast<Bits>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
  }
  // The lanes hold -128 to 127. Packing works within 128-bit halves, which the last shuffle undoes.
  KP_INLINE static Bytes16 low_bytes(const Int (&lanes)[2]) {
    const __m256i words =
        _mm256_packs_epi32(reinterpret_cast<__m256i>(lanes[0]), reinterpret_cast<__m256i>(lanes[1]));
    const __m128i bytes = _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    return reinterpret_cast<Bytes16>(_mm_shuffle_epi32(bytes, 0xD8));
  }
  // Converting the field unshifted saves the shift, and the multiply-subtract scales it back exactly.
  template <int kBits>
  KP_INLINE static Float field_minus(Bits word, int shift, Float zero) {
    if (shift == 0 || shift + kBits == 32) return field_of<Simd, kBits>(word, shift) - zero;
    const Int field = reinterpret_cast<Int>(word & ((1u << kBits) - 1) << shift);
    return _mm256_fmsub_ps(__builtin_convertvector(field, Float), broadcast(1.f / (1u << shift)), zero);
  }

 private:
  KP_INLINE static Float widen(__m128i words, Float16) { return _mm256_cvtph_ps(words); }
  KP_INLINE static Float widen(__m128i words, BFloat16) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(words), 16));
  }
  KP_INLINE static __m128i narrow(Float value, Float16) {
    return _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
  }
  KP_INLINE static __m128i narrow(Float value, BFloat16) {
    const __m256i bits = reinterpret_cast<__m256i>(round_to_bfloat16<Bits>(value));
    return _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1));
  }
  KP_INLINE static __m128 load_up_to_three(const float* from, int count) {
    const __m128 last = count & 1 ? _mm_castsi128_ps(_mm_loadu_si32(from + count - 1)) : _mm_setzero_ps();
    return count & 2 ? _mm_movelh_ps(_mm_castsi128_ps(_mm_loadu_si64(from)), last) : last;
  }
};
