// The normalisations and softmaxes with AVX2.

#include "ops/norms/kernels.h"
#include "simd/x86.h"

namespace kp::norms {

#if KP_X86_64
KP_TARGET_BEGIN("avx2,fma,f16c")
namespace {

#include "simd/avx2.h"

#include "ops/norms/micro_from_simd.h"

}  // namespace
KP_TARGET_END
#endif

KP_NORM_KERNELS(KP_RUN_ON_X86_64, .name = "avx2", .needs = "avx2 and fma and f16c", .priority = 50);

}  // namespace kp::norms
