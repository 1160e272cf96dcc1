// The integer micro-kernels for AVX-512BW, on CPUs without VNNI.

#include "base/targets.h"
#include "gemm/quantized/microkernels.h"
#include "simd/x86.h"

namespace kp::gemm::quantized {

#if KP_X86_64
KP_TARGET_BEGIN(KP_FEATURES(avx512bw))
namespace {

#include "simd/avx512-inl.h"

#include "gemm/quantized/microkernels-inl.h"

KP_INLINE Bits multiply_halves(Bits a, Bits b) { return Bits(_mm512_madd_epi16(__m512i(a), __m512i(b))); }
KP_INLINE Bits subtract_down_to_zero(Bits a, Bits b) {
  return Bits(_mm512_subs_epu8(__m512i(a), __m512i(b)));
}

#include "gemm/quantized/x86/without_vnni-inl.h"

constexpr NbitsMicrokernels kInt8s = kInt8WithoutVnni<floats::kAvx512, {.sums = 12, .rows = 6, .panels = 2}>;

// Only two ports execute 512-bit instructions, so paired_tiles-inl.h would have no spare port for its
// additions.
constexpr DynamicMicrokernels kDynamic =
    kDynamicWithoutVnni<floats::kAvx512, {.sums = 16, .rows = 6, .panels = 4}, {.rows = 8, .panels = 2}>;

}  // namespace
KP_TARGET_END

constexpr NbitsMicrokernels kAvx512bwInt8 = kInt8s;
constexpr DynamicMicrokernels kAvx512bwDynamic = kDynamic;
#else
constexpr DynamicMicrokernels kAvx512bwDynamic = kNotBuilt;
#endif

}  // namespace kp::gemm::quantized
