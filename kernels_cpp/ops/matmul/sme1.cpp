// matmul and gemm with SME1.

#include "ops/matmul/sme.h"

namespace kp::matmul {

#if KP_SME
namespace {

KP_SME_BEGIN("sme")
#include "simd/sme1.h"

#include "ops/matmul/sme_tiles.h"
KP_SME_END

#include "ops/matmul/sme_micro.h"

}  // namespace
#else
constexpr Micro kMany{}, kOneRow{};
#endif

const Micro kSme1 = kMany;

KP_SME_PRODUCT_KERNELS("sme1", "sme", 60);

}  // namespace kp::matmul
