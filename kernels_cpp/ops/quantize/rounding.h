#pragma once

#include "kernelpick/abi.h"

namespace kp::quantize {

// Takes (w, b, scales, zero_points, bits), and fills the three in the middle, which are contiguous.
// `zero_points` is None or all zeros. Declines, with those half written, if a weight is not finite.
kp_status round_weights(const kp_call* call);

}  // namespace kp::quantize
