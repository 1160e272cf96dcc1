// matmul and gemm with AVX-512.

#include "ops/matmul/driver.h"
#include "simd/x86.h"

namespace kp::matmul {

#if KP_X86_64
KP_TARGET_BEGIN("avx512f,avx2,fma,f16c")
namespace {

#include "simd/avx512.h"

// A tile of 6 by 64 takes 24 of the 32 registers, and makes 10 loads for 24 multiply-adds.
constexpr int kRows = 6, kVectors = 4, kAccumulators = 24;

#include "ops/matmul/micro_from_simd.h"

}  // namespace
KP_TARGET_END
#else
constexpr Micro kMicro{.panel = 64};
#endif

constexpr Micro kAvx512 = kMicro;
constexpr char kNeeds[] = "avx512f";

KP_PRODUCT_KERNEL(kMicro, always<Path::kBlocked>, KP_RUN_ON_X86_64, .name = "avx512", .needs = kNeeds,
                  .when = kTypes, .priority = 70);
KP_PRODUCT_KERNEL(kMicro, always<Path::kRows>, KP_RUN_ON_X86_64, .name = "avx512_rows", .needs = kNeeds,
                  .when = kTypes, .prefer = kPreferRows, .priority = 71);
KP_PRODUCT_KERNEL(kMicro, always<Path::kDots>, KP_RUN_ON_X86_64, .name = "avx512_dots", .needs = kNeeds,
                  .when = kTypes, .prefer = kPreferDots, .priority = 72);
KP_PRODUCT_KERNEL(kMicro, always<Path::kSmall>, KP_RUN_ON_X86_64, .name = "avx512_small", .needs = kNeeds,
                  .when = kTypes, .prefer = kPreferSmall, .priority = 73);

}  // namespace kp::matmul
