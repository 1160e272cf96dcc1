// The quantised micro-kernels for AVX2.

#include "base/targets.h"
#include "gemm/quantized/microkernels.h"
#include "simd/x86.h"

namespace kp::gemm::quantized {

#if KP_X86_64
KP_TARGET_BEGIN(KP_FEATURES(avx2))
namespace {

#include "simd/avx2-inl.h"

#include "gemm/quantized/microkernels-inl.h"
#include "gemm/quantized/x86/paired_tiles-inl.h"

KP_INLINE Bits multiply_halves(Bits a, Bits b) { return Bits(_mm256_madd_epi16(__m256i(a), __m256i(b))); }
KP_INLINE Bits subtract_down_to_zero(Bits a, Bits b) {
  return Bits(_mm256_subs_epu8(__m256i(a), __m256i(b)));
}

#include "gemm/quantized/x86/without_vnni-inl.h"

constexpr NbitsMicrokernels kInt8s = kInt8WithoutVnni<floats::kAvx2, {.sums = 8, .rows = 6, .panels = 1}>;
constexpr NbitsMicrokernels kFloats = kFloatMicrokernels<floats::kAvx2, 4>;
constexpr DynamicMicrokernels kDynamic =
    kDynamicWithoutVnni<floats::kAvx2, {.sums = 8, .rows = 4, .panels = 1}, {.rows = 5, .panels = 1},
                        PairedTile<Halves>>;

}  // namespace
KP_TARGET_END

constexpr NbitsMicrokernels kAvx2Int8 = kInt8s;
constexpr NbitsMicrokernels kAvx2Float = kFloats;
constexpr DynamicMicrokernels kAvx2Dynamic = kDynamic;
#else
constexpr DynamicMicrokernels kAvx2Dynamic = kNotBuilt;
#endif

}  // namespace kp::gemm::quantized
