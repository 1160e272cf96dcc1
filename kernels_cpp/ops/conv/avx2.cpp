// The convolutions with AVX2.

#include "ops/conv/float/kernels.h"
#include "ops/conv/quantized/kernels.h"
#include "simd/x86.h"

namespace kp::conv {

#if KP_X86_64
KP_TARGET_BEGIN(KP_FEATURES(avx2))
namespace {

#include "simd/avx2-inl.h"

#include "ops/conv/microkernels-inl.h"

// The packs saturate, and a conversion that overflows gives the lowest integer, so only the upper bound must
// be applied in floats. The packs work within 128-bit halves, and the permutation restores the order.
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

constexpr Microkernels kMicrokernels = kMicrokernelsOver<gemm::floats::kAvx2, PackedNarrowing>;

#include "ops/conv/quantized/x86_winograd-inl.h"

}  // namespace
KP_TARGET_END
#endif

// clang-format off
//               name              target offset variant
KP_CONV2D_KERNEL("avx2_indirect",  avx2,  +0,    kIndirect);
KP_CONV2D_KERNEL("avx2_depthwise", avx2,  +1,    kDepthwise);
KP_CONV2D_KERNEL("avx2_pointwise", avx2,  +2,    kPointwise);
KP_CONV2D_KERNEL("avx2_winograd2", avx2,  +3,    kWinograd2);
KP_CONV2D_KERNEL("avx2_winograd4", avx2,  +4,    kWinograd4);
KP_CONV2D_KERNEL("avx2_planes",    avx2,  +5,    kPlanes);

KP_QLINEAR_KERNEL("avx2_indirect",  avx2,  +0,    kIndirect);
KP_QLINEAR_KERNEL("avx2_depthwise", avx2,  +1,    kDepthwise);
KP_QLINEAR_WINOGRAD_KERNEL("avx2_winograd2", avx2, +23);
// clang-format on

}  // namespace kp::conv
