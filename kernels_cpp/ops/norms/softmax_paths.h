// The ways to take a softmax. Each sees `x` as slabs of rows and columns, in C order.
#pragma once

#include "ops/norms/stage.h"

namespace kp::norms {

// The columns that are taken together: enough to stream well, and few enough for their numbers to stay in L1.
constexpr Index kWidestStrip = 1024;

// Along rows `first` to `end`, of at most kLongestRow elements.
void softmax_short_rows(const Operands& operands, Index width, Index first, Index end);

// Along one row of any length.
void softmax_long_row(const Operands& operands, Index start, Index width, int threads);

// Down at most kMostRows rows, of at most kWidestStrip columns.
void softmax_short_columns(const Micro& micro, const Block& block);

// Down any number of rows.
void softmax_long_columns(const Operands& operands, const Region& strip, int threads);

// Down slabs `first` to `end`, of at most kMostRows rows, which are too narrow for vectors until they are set
// side by side.
void softmax_small_slabs(const Operands& operands, Index rows, Index columns, Index first, Index end);

}  // namespace kp::norms
