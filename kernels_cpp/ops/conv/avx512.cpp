// The convolutions with AVX-512.

#include "ops/conv/float/kernels.h"
#include "ops/conv/quantized/kernels.h"
#include "simd/x86.h"

namespace kp::conv {

#if KP_X86_64
KP_TARGET_BEGIN(KP_FEATURES(avx512bw))
namespace {

#include "simd/avx512-inl.h"

#include "ops/conv/microkernels-inl.h"

#include "ops/conv/quantized/avx512_narrowing-inl.h"

struct PackedNarrowing {
  static constexpr int kRuns = 4;

  KP_INLINE static void store(const Requantization& job, const Float (&values)[4][1], uint8_t* out) {
    _mm512_storeu_si512(out, pack_in_order(job, values));
  }
  template <int Runs>
  KP_INLINE static void store_part(const Requantization& job, const Float (&values)[Runs][1], uint8_t* out,
                                   Index count) {
    const __m512i bytes = pack_in_order(job, values);
    _mm256_mask_storeu_epi8(out, uint32_t((uint64_t{1} << count) - 1),
                            __builtin_shufflevector(bytes, bytes, 0, 1, 2, 3));
  }
};

constexpr Microkernels kMicrokernels = kMicrokernelsOver<gemm::floats::kAvx512, PackedNarrowing>;

#include "ops/conv/quantized/x86_winograd-inl.h"

}  // namespace
KP_TARGET_END

constexpr Microkernels kAvx512 = kMicrokernels;
#endif

// avx512bw has a low base priority, to rank its quantised GEMMs below VNNI's. These kernels borrow the best
// GEMM there is, so their offsets raise them to avx512's.
// clang-format off
//               name                target    offset variant
KP_CONV2D_KERNEL("avx512_indirect",  avx512bw, +15,   kIndirect);
KP_CONV2D_KERNEL("avx512_depthwise", avx512bw, +16,   kDepthwise);
KP_CONV2D_KERNEL("avx512_pointwise", avx512bw, +17,   kPointwise);
KP_CONV2D_KERNEL("avx512_winograd2", avx512bw, +18,   kWinograd2);
KP_CONV2D_KERNEL("avx512_winograd4", avx512bw, +19,   kWinograd4);
KP_CONV2D_KERNEL("avx512_planes",    avx512bw, +20,   kPlanes);

KP_QLINEAR_KERNEL("avx512_indirect",  avx512bw, +15,   kIndirect);
KP_QLINEAR_KERNEL("avx512_depthwise", avx512bw, +16,   kDepthwise);
KP_QLINEAR_WINOGRAD_KERNEL("avx512_winograd2", avx512bw, +19);
// clang-format on

}  // namespace kp::conv
