// The float GEMM's driver for narrow products, which the blocked loops would spend most of their time setting
// up.
#pragma once

#include "gemm/float/product.h"

namespace kp::gemm::floats {

bool suits_narrow(const Product& product, const Microkernels& microkernels);
void run_narrow(const Batch& batch, const Microkernels& microkernels, int threads);

}  // namespace kp::gemm::floats
