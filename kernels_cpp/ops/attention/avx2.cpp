// Attention and rotary with AVX2.

#include "base/activation.h"
#include "base/targets.h"
#include "ops/attention/microkernels.h"
#include "simd/x86.h"

namespace kp::attention {

#if KP_X86_64
KP_TARGET_BEGIN(KP_FEATURES(avx2))
namespace {

#include "simd/avx2-inl.h"

#include "ops/attention/microkernels-inl.h"

constexpr Microkernels kOwn = kMicrokernels<12, 3, 256>;

}  // namespace
KP_TARGET_END

constexpr Microkernels kAvx2 = kOwn;
#endif

}  // namespace kp::attention
