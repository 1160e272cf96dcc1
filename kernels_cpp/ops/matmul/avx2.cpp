// matmul and gemm with AVX2.

#include "ops/matmul/driver.h"
#include "simd/x86.h"

namespace kp::matmul {

#if KP_X86_64
KP_TARGET_BEGIN("avx2,fma,f16c")
namespace {

#include "simd/avx2.h"

// A tile of 6 by 16 takes 12 of the 16 registers, and leaves 2 for `b` and 2 for `a`.
constexpr int kRows = 6, kVectors = 2, kAccumulators = 12;

#include "ops/matmul/micro_from_simd.h"

}  // namespace
KP_TARGET_END
#else
constexpr Micro kMicro{.panel = 16};
#endif

constexpr Micro kAvx2 = kMicro;
constexpr char kNeeds[] = "avx2 and fma and f16c";

KP_PRODUCT_KERNEL(kMicro, always<Path::kBlocked>, KP_RUN_ON_X86_64, .name = "avx2", .needs = kNeeds,
                  .when = kTypes, .priority = 50);
KP_PRODUCT_KERNEL(kMicro, always<Path::kRows>, KP_RUN_ON_X86_64, .name = "avx2_rows", .needs = kNeeds,
                  .when = kTypes, .prefer = kPreferRows, .priority = 51);
KP_PRODUCT_KERNEL(kMicro, always<Path::kDots>, KP_RUN_ON_X86_64, .name = "avx2_dots", .needs = kNeeds,
                  .when = kTypes, .prefer = kPreferDots, .priority = 52);
KP_PRODUCT_KERNEL(kMicro, always<Path::kSmall>, KP_RUN_ON_X86_64, .name = "avx2_small", .needs = kNeeds,
                  .when = kTypes, .prefer = kPreferSmall, .priority = 53);

}  // namespace kp::matmul
