// matmul_nbits in float with AVX-512.

#include "ops/quantized/drivers.h"
#include "simd/x86.h"

namespace kp::quantized {

#if KP_X86_64
KP_TARGET_BEGIN("avx512f,avx2,fma,f16c")
namespace {

#include "simd/avx512.h"

#include "ops/quantized/methods.h"

constexpr NbitsMicro kFloats = kFloatMicro<matmul::kAvx512, 12>;

}  // namespace
KP_TARGET_END
#endif

KP_FLOAT_KERNELS(KP_RUN_ON_X86_64, "avx512", "avx512f", 70);

}  // namespace kp::quantized
