#pragma once

#include "kernelpick/kernel.h"

namespace kp {

// A multiple of every vector's length in floats. Rows are filled up to it, so that vectors may pass their
// ends.
constexpr Index kWidestVector = 16;

inline Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
inline Index round_up(Index value, Index multiple) { return divide_up(value, multiple) * multiple; }

}  // namespace kp
