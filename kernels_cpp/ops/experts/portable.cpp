// moe and qmoe for any CPU.

#include "ops/experts/driver.h"
#include "ops/experts/micro.h"

namespace kp::experts {
namespace {

#include "simd/portable.h"

#include "ops/experts/steps.h"

}  // namespace

KP_EXPERTS_KERNEL(kMicro<matmul::kPortable>, KP_RUN, ".portable", .name = "portable", .priority = 0);

}  // namespace kp::experts
