// Checks of float arguments. A plan's key leaves their values out, so a kernel must check them on every call.
#pragma once

#include <cmath>
#include <cstdio>
#include <stdexcept>

namespace kp {

inline void require(bool holds, const char* name, const char* expected, double value) {
  if (holds) return;
  char message[128];
  std::snprintf(message, sizeof message, "%s must be %s, not %.9g", name, expected, value);
  throw std::invalid_argument(message);
}

// What a parameter of this name must be, in the norms, the softmaxes, attention and the experts. `prepack`
// asks too.
struct Rule {
  const char* name;
  const char* expected;
  bool (*holds)(double);

  double check(double value) const { return require(holds(value), name, expected, value), value; }
};

constexpr Rule kEps{"eps", "finite and at least 0", [](double x) { return x >= 0 && std::isfinite(x); }};
constexpr Rule kLimit{"limit", "None, or a number from 0 up", [](double x) { return x >= 0; }};
constexpr Rule kXScale{"x_scale", "finite", [](double x) { return std::isfinite(x); }};
// A smaller scale would resolve values under 2^-110, which the exponential flushes to zero.
constexpr Rule kYScale{"y_scale", "finite and at least 1e-30",
                       [](double x) { return x >= 1e-30 && std::isfinite(x); }};
constexpr Rule kScale{"scale", "None, or a finite float32",
                      [](double x) { return std::abs(x) <= __FLT_MAX__; }};
constexpr Rule kSoftcap{"softcap", "None, or a finite float32 above 0",
                        [](double x) { return x >= __FLT_MIN__ && x <= __FLT_MAX__; }};
constexpr const Rule* kRules[] = {&kEps, &kLimit, &kXScale, &kYScale, &kScale, &kSoftcap};

}  // namespace kp
