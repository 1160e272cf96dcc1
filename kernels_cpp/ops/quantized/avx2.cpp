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

#include "ops/quantized/x86_dots.h"

#include "ops/quantized/sifted_tiles.h"

constexpr TileSizes kSizes{.sums = 8, .rows = 4, .panels = 1};
constexpr DynamicMicro kSevenBits = kSevenBitMicro<matmul::kAvx2, kSizes>;
constexpr DynamicMicro kSifted = kSiftedMicro<matmul::kAvx2, kSizes>;

constexpr TileSizes kNbitsSizes{.sums = 8, .rows = 6, .panels = 1};
constexpr NbitsMicro kInt8s{matmul::kAvx2,
                            {kInt8Method<SmallBytes, 2, kNbitsSizes>, kInt8Method<SmallBytes, 4, kNbitsSizes>,
                             kInt8Method<Halves, 8, kNbitsSizes>}};
constexpr NbitsMicro kFloats = kFloatMicro<matmul::kAvx2, 4>;
constexpr DynamicMicro kDynamic = [] {
  DynamicMicro micro = kDynamicMicro<matmul::kAvx2, Halves, kSizes, PairedTile<Halves>>;
  micro.halves = kSweepingTiles<DynamicTile<Halves>, 16, 5, 1>;
  micro.seven_bits = &kSevenBits;
  micro.sifted = &kSifted;
  return micro;
}();

}  // namespace
KP_TARGET_END
#else
constexpr NotBuilt kDynamic;
#endif

constexpr char kNeeds[] = "avx2 and fma and f16c";

KP_INT8_KERNELS(KP_RUN_ON_X86_64, "avx2", kNeeds, 50);
KP_FLOAT_KERNELS(KP_RUN_ON_X86_64, "avx2", kNeeds, 50);

}  // namespace kp::quantized
