// The normalisations and softmaxes for any CPU.

#include "ops/norms/kernels.h"

namespace kp::norms {
namespace {

#include "simd/portable.h"

#include "ops/norms/micro_from_simd.h"

}  // namespace

KP_NORM_KERNELS(KP_RUN, .name = "portable", .priority = 0);

}  // namespace kp::norms
