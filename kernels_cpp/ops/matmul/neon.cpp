// matmul and gemm with NEON, which is part of AArch64's baseline and so needs no target region.

#include "ops/matmul/driver.h"

namespace kp::matmul {

#if KP_AARCH64
namespace {

#include "simd/neon.h"

// A tile of 6 by 16 takes 24 of the 32 registers, and leaves 6 for `a` and 2 for `b`.
constexpr int kRows = 6, kVectors = 4, kAccumulators = 24;

#include "ops/matmul/micro_from_simd.h"

}  // namespace
#else
constexpr Micro kMicro{.panel = 16};
#endif

constexpr Micro kNeon = kMicro;

KP_PRODUCT_KERNEL(kMicro, always<Path::kBlocked>, KP_RUN_ON_AARCH64, .name = "neon", .needs = "neon",
                  .when = kTypes, .priority = 30);
KP_PRODUCT_KERNEL(kMicro, always<Path::kRows>, KP_RUN_ON_AARCH64, .name = "neon_rows", .needs = "neon",
                  .when = kTypes, .prefer = kPreferRows, .priority = 31);
KP_PRODUCT_KERNEL(kMicro, always<Path::kDots>, KP_RUN_ON_AARCH64, .name = "neon_dots", .needs = "neon",
                  .when = kTypes, .prefer = kPreferDots, .priority = 32);
KP_PRODUCT_KERNEL(kMicro, always<Path::kSmall>, KP_RUN_ON_AARCH64, .name = "neon_small", .needs = "neon",
                  .when = kTypes, .prefer = kPreferSmall, .priority = 33);

}  // namespace kp::matmul
