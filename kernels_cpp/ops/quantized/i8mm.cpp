// The integer products with Arm's matrix instructions. A single row would half fill them, and uses dot
// products.

#include "ops/quantized/drivers.h"
#include "simd/arm_targets.h"

namespace kp::quantized {

#if KP_AARCH64
KP_TARGET_BEGIN(KP_I8MM_TARGET)
namespace {

#include "simd/neon.h"

#include "ops/quantized/methods.h"
#include "ops/quantized/neon_dots.h"
#include "ops/quantized/neon_tiles.h"

// Of the 32 registers, a tile of 6 by 8 takes 12 for a block's integers and 12 for the floats. With no floats
// to keep, one of 6 by 16 takes 24.
constexpr NbitsMicro kInt8s = kLaneNbitsMicro<MatrixProduct<true>, 6, 2>;
constexpr DynamicMicro kDynamic = kLaneDynamicMicro<MatrixProduct<false>, 6>;

}  // namespace
KP_TARGET_END
#else
constexpr NotBuilt kDynamic;
#endif

KP_INT8_KERNELS(KP_RUN_ON_AARCH64, "i8mm", "i8mm and dotprod", 50);

}  // namespace kp::quantized
