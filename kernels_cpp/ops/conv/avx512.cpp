// The convolutions with AVX-512.

#include "ops/conv/drivers.h"
#include "simd/x86.h"

namespace kp::conv {

#if KP_X86_64
KP_TARGET_BEGIN("avx512f,avx2,fma,f16c")
namespace {

#include "simd/avx512.h"

#include "ops/conv/micro_from_simd.h"

constexpr Micro kMicro = kMicroOver<matmul::kAvx512>;

}  // namespace
KP_TARGET_END
#endif

KP_CONV_KERNELS(KP_RUN_ON_X86_64, "avx512", "avx512f", 70);

}  // namespace kp::conv
