// The float micro-kernels for NEON, which is part of AArch64's baseline and so needs no target region.

#include "gemm/float/microkernels.h"

namespace kp::gemm::floats {

#if KP_AARCH64
namespace {

#include "simd/neon-inl.h"

// A tile of 6 by 16 takes 24 of the 32 registers, and leaves 6 for `a` and 2 for `b`.
constexpr int kMr = kNeonMr, kVectors = 4, kAccumulators = 24;

#include "gemm/float/microkernels-inl.h"

}  // namespace

constexpr Microkernels kNeon = kMicrokernels;
static_assert(kNrOf<kNeon> == kNr);
#else
constexpr Microkernels kNeon{};
#endif

}  // namespace kp::gemm::floats
