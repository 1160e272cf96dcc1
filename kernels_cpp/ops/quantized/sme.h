// What the declarations of the SME1 and SME2 kernels share.
#pragma once

#include "kernelpick/sme.h"
#include "ops/quantized/drivers.h"

namespace kp::quantized {

// A small product does not repay the changes of mode, and a few rows leave most of an outer product idle.
constexpr char kPreferOuterProducts[] = "rows >= 6 and n >= 16 and rows * k * n >= 131072";
constexpr char kPreferOneRow[] = "rows == 1 and n >= 64 and k * n >= 131072";

}  // namespace kp::quantized
