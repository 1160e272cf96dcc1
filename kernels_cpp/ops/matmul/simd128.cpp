// matmul and gemm with WebAssembly's SIMD128, to which the portable vectors compile.

#include "ops/matmul/driver.h"

namespace kp::matmul {
namespace {

#if KP_SIMD128
#include "simd/portable.h"

// The runtime maps vectors onto as few as 16 registers, and has no fused multiply-add.
constexpr int kRows = 4, kVectors = 2, kAccumulators = 8;

#include "ops/matmul/micro_from_simd.h"
#else
constexpr Micro kMicro{.panel = 8};
#endif

constexpr char kNeeds[] = "simd128";

}  // namespace

KP_PRODUCT_KERNEL(kMicro, always<Path::kBlocked>, KP_RUN_ON_SIMD128, .name = "simd128", .needs = kNeeds,
                  .when = kTypes, .priority = 20);
KP_PRODUCT_KERNEL(kMicro, always<Path::kRows>, KP_RUN_ON_SIMD128, .name = "simd128_rows", .needs = kNeeds,
                  .when = kTypes, .prefer = kPreferRows, .priority = 21);
KP_PRODUCT_KERNEL(kMicro, always<Path::kDots>, KP_RUN_ON_SIMD128, .name = "simd128_dots", .needs = kNeeds,
                  .when = kTypes, .prefer = kPreferDots, .priority = 22);

}  // namespace kp::matmul
