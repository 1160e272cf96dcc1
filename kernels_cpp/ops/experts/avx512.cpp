// moe and qmoe with AVX-512.

#include "ops/experts/driver.h"
#include "ops/experts/micro.h"
#include "simd/x86.h"

namespace kp::experts {

#if KP_X86_64
KP_TARGET_BEGIN("avx512f,avx2,fma,f16c")
namespace {

#include "simd/avx512.h"

#include "ops/experts/steps.h"

}  // namespace
KP_TARGET_END
#endif

KP_EXPERTS_KERNEL(kMicro<matmul::kAvx512>, KP_RUN_ON_X86_64, "", .name = "avx512", .needs = "avx512f",
                  .priority = 70);

}  // namespace kp::experts
