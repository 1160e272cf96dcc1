#pragma once

#include "ops/attention/microkernels.h"

namespace kp::attention {

// Throws, before it writes anything, if a position is outside the tables.
void run_rotary(const kp_call& call, const Microkernels& microkernels);

}  // namespace kp::attention
