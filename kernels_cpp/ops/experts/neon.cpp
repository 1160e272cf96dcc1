// moe and qmoe with NEON. The products run on SME wherever matmul and matmul_nbits would.

#include "ops/experts/driver.h"

#if KP_AARCH64
#include "ops/experts/micro.h"
#endif

namespace kp::experts {

#if KP_AARCH64
namespace {

#include "simd/neon.h"

#include "ops/experts/steps.h"

}  // namespace
#endif

KP_EXPERTS_KERNEL(kMicro<matmul::kNeon>, KP_RUN_ON_AARCH64, "", .name = "neon", .needs = "neon",
                  .priority = 30);

}  // namespace kp::experts
