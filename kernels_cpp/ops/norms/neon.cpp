// The normalisations and softmaxes with NEON.

#include "ops/norms/kernels.h"

namespace kp::norms {

#if KP_AARCH64
namespace {

#include "simd/neon.h"

#include "ops/norms/micro_from_simd.h"

}  // namespace
#endif

KP_NORM_KERNELS(KP_RUN_ON_AARCH64, .name = "neon", .needs = "neon", .priority = 30);

}  // namespace kp::norms
