// 512-bit vectors with AVX-512F alone. See types.h.

#include "simd/shared-inl.h"

struct Simd {
  static constexpr int kLanes = 16;
  static constexpr bool kFused = true;
  using Float = float __attribute__((vector_size(64)));
  using Bits = uint32_t __attribute__((vector_size(64)));
  using Int = int32_t __attribute__((vector_size(64)));

  KP_INLINE static Float broadcast(float value) { return _mm512_set1_ps(value); }
  KP_INLINE static Float multiply_add(Float a, Float b, Float c) { return _mm512_fmadd_ps(a, b, c); }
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
  KP_INLINE static float sum(Float v) {
    const auto half = __builtin_shufflevector(v, v, 0, 1, 2, 3, 4, 5, 6, 7) +
                      __builtin_shufflevector(v, v, 8, 9, 10, 11, 12, 13, 14, 15);
    __m128 quarter = _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
    quarter += _mm_movehl_ps(quarter, quarter);
    return _mm_cvtss_f32(_mm_add_ss(quarter, _mm_movehdup_ps(quarter)));
  }

  KP_INLINE static Float interleave_low(Float a, Float b) {
    return __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  }
  KP_INLINE static Float interleave_high(Float a, Float b) {
    return __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
  }
  KP_INLINE static void transpose(Float (&rows)[kLanes]) { transpose_by_interleaving<Simd>(rows); }

  KP_INLINE static Float load(const float* from) { return _mm512_loadu_ps(from); }
  template <class Half>
  KP_INLINE static Float load(const Half* from) {
    return widen(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)), Half{});
  }
  // AVX-512F has masks only for 32 bits, so an odd last element goes alone.
  template <class Half>
  KP_INLINE static Float load_first(const Half* from, int count) {
    const __m512i pairs = _mm512_maskz_loadu_epi32(first(count / 2), from);
    const __m512i all = _mm512_mask_set1_epi32(pairs, count % 2 << count / 2, uint16_t(from[count - 1]));
    return widen(__builtin_shufflevector(all, all, 0, 1, 2, 3), Half{});
  }
  KP_INLINE static Float load_first(const float* from, int count) {
    return _mm512_maskz_loadu_ps(first(count), from);
  }

  KP_INLINE static void store(float* to, Float value) { _mm512_storeu_ps(to, value); }
  template <class Half>
  KP_INLINE static void store(Half* to, Float value) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), narrow(value, Half{}));
  }
  template <class Half>
  KP_INLINE static void store_first(Half* to, Float value, int count) {
    const __m256i words = narrow(value, Half{});
    _mm512_mask_storeu_epi32(to, first(count / 2), _mm512_castsi256_si512(words));
    if (count % 2)
      to[count - 1] =
          Half(_mm256_cvtsi256_si32(_mm256_permutevar8x32_epi32(words, _mm256_set1_epi32(count / 2))));
  }
  KP_INLINE static void store_first(float* to, Float value, int count) {
    _mm512_mask_storeu_ps(to, first(count), value);
  }

  // The empty assembly keeps the mask in its register, which gcc would otherwise load again for every use.
  class FirstLanes {
   public:
    KP_INLINE explicit FirstLanes(ptrdiff_t count) : mask_(count < kLanes ? first(int(count)) : kAll) {
      asm("" : "+Yk"(mask_));
    }
    KP_INLINE Float load(const float* from) const { return _mm512_maskz_loadu_ps(mask_, from); }
    KP_INLINE void store(float* to, Float value) const { _mm512_mask_storeu_ps(to, mask_, value); }

   private:
    __mmask16 mask_;
  };

  KP_INLINE static Bits load_bytes(const uint8_t* from) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    return reinterpret_cast<Bits>(_mm512_maskz_cvtepu8_epi32(kAll, bytes));
  }
  KP_INLINE static Bytes16 low_bytes(const Int (&lanes)[1]) {
    return reinterpret_cast<Bytes16>(_mm512_maskz_cvtepi32_epi8(kAll, reinterpret_cast<__m512i>(lanes[0])));
  }
  // VPERMPS reads only the lowest four bits of an index, so one table look-up both masks and converts.
  template <int kBits>
  KP_INLINE static Float field_minus(Bits word, int shift, Float zero) {
    if constexpr (kBits > 4) return field_of<Simd, kBits>(word, shift) - zero;
    const Bits lanes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const Float table = field_of<Simd, kBits>(lanes, 0);
    return _mm512_maskz_permutexvar_ps(kAll, reinterpret_cast<__m512i>(word >> shift), table) - zero;
  }

 private:
  // The same instructions as the unmasked intrinsics, in which gcc 12 warns of an uninitialised value.
  static constexpr __mmask16 kAll = 0xFFFF;

  KP_INLINE static __mmask16 first(int count) { return static_cast<__mmask16>((1u << count) - 1); }
  KP_INLINE static Float widen(__m256i words, Float16) { return _mm512_maskz_cvtph_ps(kAll, words); }
  KP_INLINE static Float widen(__m256i words, BFloat16) {
    return reinterpret_cast<Float>(reinterpret_cast<Bits>(_mm512_maskz_cvtepu16_epi32(kAll, words)) << 16);
  }
  KP_INLINE static __m256i narrow(Float value, Float16) {
    return _mm512_maskz_cvtps_ph(kAll, value, _MM_FROUND_TO_NEAREST_INT);
  }
  KP_INLINE static __m256i narrow(Float value, BFloat16) {
    return _mm512_maskz_cvtepi32_epi16(kAll, reinterpret_cast<__m512i>(round_to_bfloat16<Bits>(value)));
  }
};
