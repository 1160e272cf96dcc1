// One task of the float GEMM: the loops over KC, MC and NC, for a rectangle of the result.
#pragma once

#include "gemm/float/blocking.h"

namespace kp::gemm::floats {

struct Rectangle {
  Index row, column, rows, columns;
};

// If `b` is prepacked, `area.column` must be a multiple of NR.
// Thrown if Microkernels::pair_a or pair_b refuses a number.
struct TooSmallForPairs {};

void compute(const Product& product, const Microkernels& microkernels, const Blocking& blocking,
             const Rectangle& area);

}  // namespace kp::gemm::floats
