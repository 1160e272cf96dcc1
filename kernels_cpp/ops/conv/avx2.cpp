// The convolutions with AVX2.

#include "ops/conv/drivers.h"
#include "simd/x86.h"

namespace kp::conv {

#if KP_X86_64
KP_TARGET_BEGIN("avx2,fma,f16c")
namespace {

#include "simd/avx2.h"

#include "ops/conv/micro_from_simd.h"

// Packing saturates, and a conversion that overflows gives the lowest integer, so only the upper bound needs
// floats. Packing works within 128-bit halves, which the permutation undoes.
struct PackedNarrowing {
  static constexpr int kRuns = 2;

  KP_INLINE static void store(const Requantization& job, const Float (&values)[2][2], uint8_t* out) {
    __m256i halves[2];
    KP_UNROLLED_FOR (int run = 0; run < 2; ++run) {
      const __m256i rounded = _mm256_packs_epi32(_mm256_cvtps_epi32(at_most(job.high, values[run][0])),
                                                 _mm256_cvtps_epi32(at_most(job.high, values[run][1])));
      halves[run] = _mm256_adds_epi16(rounded, _mm256_set1_epi16(job.zero));
    }
    const __m256i lowest = _mm256_set1_epi8(static_cast<int>(job.low) + job.zero);
    const __m256i bytes =
        _mm256_max_epi8(_mm256_packs_epi16(halves[0], halves[1]), lowest) ^ _mm256_set1_epi8(job.flip);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out),
                        _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }
};

constexpr Micro kMicro = kMicroOver<matmul::kAvx2, PackedNarrowing>;

#include "ops/conv/x86_integer_transforms.h"

}  // namespace
KP_TARGET_END
#endif

KP_CONV_KERNELS(KP_RUN_ON_X86_64, "avx2", "avx2 and fma and f16c", 50);
KP_BYTE_WINOGRAD_KERNEL("avx2", "avx2", "avx2 and fma and f16c", 73);

}  // namespace kp::conv
