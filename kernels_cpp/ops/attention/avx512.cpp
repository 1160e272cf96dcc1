// Attention and rotary with AVX-512.

#include "base/activation.h"
#include "base/targets.h"
#include "ops/attention/microkernels.h"
#include "simd/x86.h"

namespace kp::attention {

#if KP_X86_64
KP_TARGET_BEGIN(KP_FEATURES(avx512))
namespace {

#include "simd/avx512-inl.h"

#include "ops/attention/microkernels-inl.h"

constexpr Microkernels kOwn = kMicrokernels<24, 3, 64>;

}  // namespace
KP_TARGET_END

constexpr Microkernels kAvx512 = kOwn;
#endif

}  // namespace kp::attention
