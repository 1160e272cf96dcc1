// The convolutions with NEON. Their GEMMs run on SME where matmul's do.

#include "ops/conv/float/kernels.h"
#include "ops/conv/quantized/kernels.h"

namespace kp::conv {

#if KP_AARCH64
namespace {

#include "simd/neon-inl.h"

#include "ops/conv/microkernels-inl.h"

constexpr Microkernels kMicrokernels = kMicrokernelsOver<gemm::floats::kNeon>;

}  // namespace
#endif

// clang-format off
//               name              target offset variant
KP_CONV2D_KERNEL("neon_indirect",  neon,  +0,    kIndirect);
KP_CONV2D_KERNEL("neon_depthwise", neon,  +1,    kDepthwise);
KP_CONV2D_KERNEL("neon_pointwise", neon,  +2,    kPointwise);
KP_CONV2D_KERNEL("neon_winograd2", neon,  +3,    kWinograd2);
KP_CONV2D_KERNEL("neon_winograd4", neon,  +4,    kWinograd4);
KP_CONV2D_KERNEL("neon_planes",    neon,  +5,    kFewPlanes);

KP_QLINEAR_KERNEL("neon_indirect",  neon,  +0,    kIndirect);
KP_QLINEAR_KERNEL("neon_depthwise", neon,  +1,    kDepthwise);
// clang-format on

}  // namespace kp::conv
