// Attention and rotary for any CPU.

#include "base/activation.h"
#include "base/targets.h"
#include "ops/attention/microkernels.h"

namespace kp::attention {

namespace {

#include "simd/portable-inl.h"

#include "ops/attention/microkernels-inl.h"

constexpr Microkernels kOwn = kMicrokernels<8, 2, 128>;

}  // namespace

constexpr Microkernels kPortable = kOwn;

}  // namespace kp::attention
