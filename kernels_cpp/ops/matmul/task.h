// One thread's share of a product.
#pragma once

#include "ops/matmul/blocking.h"

namespace kp::matmul {

struct Rectangle {
  Index row, column, rows, columns;
};

// If the weights are packed, `area.column` must be a multiple of the panel.
void compute(const Product& product, const Micro& micro, const Blocking& blocking, const Rectangle& area);

}  // namespace kp::matmul
