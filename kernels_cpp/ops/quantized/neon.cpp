// The quantised products with NEON, which is part of AArch64's baseline and so needs no target region.

#include "kernelpick/sme.h"
#include "ops/quantized/drivers.h"

namespace kp::quantized {

#if KP_AARCH64
namespace {

#include "simd/neon.h"

#include "ops/quantized/methods.h"
#include "ops/quantized/neon_dots.h"
#include "ops/quantized/neon_float_tiles.h"
#include "ops/quantized/neon_tiles.h"

// 16 bits hold four products of 127 by 15, two of 127 by 128, and one of 255 by 255.
constexpr NbitsMicro kInt8s{
    matmul::kNeon,
    {kLaneNbitsMethod<Widening<true, 4>, 2, 2, 4>, kLaneNbitsMethod<Widening<true, 4>, 4, 2, 4>,
     kLaneNbitsMethod<Widening<true, 2>, 8, 2, 4>}};
template <const matmul::Micro& kTiles>
constexpr NbitsMicro kFloatsOn{kTiles, {kLaneFloatMethod<2>, kLaneFloatMethod<4>, kLaneFloatMethod<8>}};
constexpr NbitsMicro kFloats = kFloatsOn<matmul::kNeon>;
constexpr DynamicMicro kDynamic = kLaneDynamicMicro<Widening<false, 1>, 4>;

}  // namespace
#else
constexpr NotBuilt kDynamic;
#endif

KP_INT8_KERNELS(KP_RUN_ON_AARCH64, "neon", "neon", 30);
KP_FLOAT_KERNELS(KP_RUN_ON_AARCH64, "neon", "neon", 30);

// NEON dequantises a block, and matmul's outer products multiply it.
constexpr char kPreferSme[] = "rows > 8 and n >= 16 and rows * k * n >= 131072";

KP_NBITS_KERNEL(KP_RUN_ON_SME(run<kFloatsOn<matmul::kSme1>, Path::kBlocked>), .name = "sme1_float",
                .needs = "sme", .when = "compute == 'float'", .prefer = kPreferSme, .priority = 60);
KP_NBITS_KERNEL(KP_RUN_ON_SME(run<kFloatsOn<matmul::kSme2>, Path::kBlocked>), .name = "sme2_float",
                .needs = "sme2", .when = "compute == 'float'", .prefer = kPreferSme, .priority = 70);

}  // namespace kp::quantized
