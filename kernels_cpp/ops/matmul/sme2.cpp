// matmul and gemm with SME2.

#include "ops/matmul/sme.h"

namespace kp::matmul {

#if KP_SME
namespace {

KP_SME_BEGIN("sme2")
#include "simd/sme2.h"

#include "ops/matmul/sme_tiles.h"
KP_SME_END

#include "ops/matmul/sme_micro.h"

}  // namespace
#else
constexpr Micro kMany{}, kOneRow{};
#endif

const Micro kSme2 = kMany;

KP_SME_PRODUCT_KERNELS("sme2", "sme2", 70);

}  // namespace kp::matmul
