// The quantised products with AVX2.

#include "ops/quantized/drivers.h"
#include "simd/x86.h"

namespace kp::quantized {

#if KP_X86_64
KP_TARGET_BEGIN("avx2,fma,f16c")
namespace {

#include "simd/avx2.h"

#include "ops/quantized/methods.h"
#include "ops/quantized/paired_tiles.h"

KP_INLINE Bits multiply_bytes(Bits a, Bits b) { return Bits(_mm256_maddubs_epi16(__m256i(a), __m256i(b))); }
KP_INLINE Bits multiply_halves(Bits a, Bits b) { return Bits(_mm256_madd_epi16(__m256i(a), __m256i(b))); }
KP_INLINE Bits subtract_down_to_zero(Bits a, Bits b) {
  return Bits(_mm256_subs_epu8(__m256i(a), __m256i(b)));
}

#include "ops/quantized/x86_methods.h"

constexpr NbitsMicro kInt8s = kInt8MicroWithoutVnni<matmul::kAvx2, {.sums = 8, .rows = 6, .panels = 1}>;
constexpr NbitsMicro kFloats = kFloatMicro<matmul::kAvx2, 4>;
constexpr DynamicMicro kDynamic = kDynamicMicroWithoutVnni<matmul::kAvx2, {.sums = 8, .rows = 4, .panels = 1},
                                                           {.rows = 5, .panels = 1}, PairedTile<Halves>>;

}  // namespace
KP_TARGET_END
#else
constexpr NotBuilt kDynamic;
#endif

constexpr char kNeeds[] = "avx2 and fma and f16c";

KP_INT8_KERNELS(KP_RUN_ON_X86_64, "avx2", kNeeds, 50);
KP_FLOAT_KERNELS(KP_RUN_ON_X86_64, "avx2", kNeeds, 50);

}  // namespace kp::quantized
