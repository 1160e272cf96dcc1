// The float GEMM's entry: it shares a batch of products among threads, for any instruction set.
#pragma once

#include "gemm/float/blocking.h"

namespace kp::gemm::floats {

void run(const Batch& batch, const Microkernels& microkernels, Path path, int threads);

// For a bfloat16 `b`, on a set that multiplies pairs. Returns false, with the result unfinished, for
// strides or numbers that the set cannot take.
bool run_in_pairs(const Batch& batch, const Microkernels& microkernels, int threads);

}  // namespace kp::gemm::floats
