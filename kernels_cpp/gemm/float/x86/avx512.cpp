// The float micro-kernels for AVX-512.

#include "base/targets.h"
#include "gemm/float/microkernels.h"
#include "simd/x86.h"

namespace kp::gemm::floats {

#if KP_X86_64
KP_TARGET_BEGIN(KP_FEATURES(avx512))
namespace {

#include "simd/avx512-inl.h"

// A tile of 6 by 64 takes 24 of the 32 registers, and makes 10 loads for 24 multiply-adds.
constexpr int kMr = 6, kVectors = 4, kAccumulators = 24;

#include "gemm/float/microkernels-inl.h"

}  // namespace
KP_TARGET_END

constexpr Microkernels kAvx512 = [] {
  Microkernels microkernels = kMicrokernels;
  microkernels.l2_parts = 3;  // faster than 2 on Skylake, and the same on Zen 5
  return microkernels;
}();
static_assert(kNrOf<kAvx512> == kNr);
#else
constexpr Microkernels kAvx512{};
#endif

}  // namespace kp::gemm::floats
