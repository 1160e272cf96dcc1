#pragma once

#include "kernelpick/kernel.h"

namespace kp {

inline Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
inline Index round_up(Index value, Index multiple) { return divide_up(value, multiple) * multiple; }

}  // namespace kp
