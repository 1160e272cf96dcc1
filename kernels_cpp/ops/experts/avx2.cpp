// moe and qmoe with AVX2.

#include "ops/experts/driver.h"
#include "ops/experts/micro.h"
#include "simd/x86.h"

namespace kp::experts {

#if KP_X86_64
KP_TARGET_BEGIN("avx2,fma,f16c")
namespace {

#include "simd/avx2.h"

#include "ops/experts/steps.h"

}  // namespace
KP_TARGET_END
#endif

KP_EXPERTS_KERNEL(kMicro<matmul::kAvx2>, KP_RUN_ON_X86_64, "", .name = "avx2",
                  .needs = "avx2 and fma and f16c", .priority = 50);

}  // namespace kp::experts
