#pragma once

#include "kernelpick/abi.h"

namespace kp::quantize {

// Takes (w, b, scales, zero_points, bits, in_half), and fills the three arrays after `w`, which are
// contiguous. `zero_points` is None or all zeros. The scales are float32, and with `in_half` each is exactly
// a float16. Declines if a weight is not finite, or a scale too large: that block's scale is then NaN, or
// infinite.
kp_status round_weights(const kp_call* call);

}  // namespace kp::quantize
