// A plan holds no float's value, so the kernels check those on every call.
#pragma once

#include <cstdio>
#include <stdexcept>

namespace kp {

inline void require(bool holds, const char* name, const char* expected, double value) {
  if (holds) return;
  char message[128];
  std::snprintf(message, sizeof message, "%s must be %s, not %.9g", name, expected, value);
  throw std::invalid_argument(message);
}

}  // namespace kp
