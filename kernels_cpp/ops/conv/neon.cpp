// The convolutions with NEON. Their products run on SME where matmul's do.

#include "ops/conv/drivers.h"

namespace kp::conv {

#if KP_AARCH64
namespace {

#include "simd/neon.h"

#include "ops/conv/micro_from_simd.h"

constexpr Micro kMicro = kMicroOver<matmul::kNeon>;

}  // namespace
#endif

KP_CONV_KERNELS(KP_RUN_ON_AARCH64, "neon", "neon", 30);

}  // namespace kp::conv
