// The float micro-kernels for SME2.

#include "base/targets.h"
#include "gemm/float/microkernels.h"
#include "kernelpick/sme.h"

namespace kp::gemm::floats {

#if KP_SME
namespace {

KP_SME_BEGIN(KP_FEATURES(sme2))
#include "simd/sme2-inl.h"

#include "gemm/float/arm/sme_tiles-inl.h"
KP_SME_END

#include "gemm/float/arm/sme_microkernels-inl.h"

}  // namespace
#else
constexpr Microkernels kMany{}, kOneRow{};
#endif

constexpr Microkernels kSme2 = kMany, kSme2OneRow = kOneRow;

}  // namespace kp::gemm::floats
