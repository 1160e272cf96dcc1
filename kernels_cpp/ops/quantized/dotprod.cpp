// The integer products with Arm's dot product instructions.

#include "ops/quantized/drivers.h"
#include "simd/arm_targets.h"

namespace kp::quantized {

#if KP_AARCH64
KP_TARGET_BEGIN(KP_DOTPROD_TARGET)
namespace {

#include "simd/neon.h"

#include "ops/quantized/methods.h"
#include "ops/quantized/neon_dots.h"
#include "ops/quantized/neon_tiles.h"

// Of the 32 registers, a tile of 3 by 16 takes 12 for a block's integers and 12 for the floats. With no
// floats to keep, one of 5 by 16 takes 20, and 5 for its rows.
constexpr NbitsMicro kInt8s = kLaneNbitsMicro<DotProduct<true>, 3, 4>;
constexpr DynamicMicro kDynamic = kLaneDynamicMicro<DotProduct<false>, 5>;

}  // namespace
KP_TARGET_END
#else
constexpr NotBuilt kDynamic;
#endif

KP_INT8_KERNELS(KP_RUN_ON_AARCH64, "dotprod", "dotprod", 40);

}  // namespace kp::quantized
