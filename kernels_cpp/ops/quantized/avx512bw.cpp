// The integer products with AVX-512BW, for CPUs without VNNI.

#include "ops/quantized/drivers.h"
#include "simd/x86.h"

namespace kp::quantized {

#if KP_X86_64
KP_TARGET_BEGIN("avx512vl,avx512bw,avx512f,avx2,fma,f16c")
namespace {

#include "simd/avx512.h"

#include "ops/quantized/methods.h"

KP_INLINE Bits multiply_bytes(Bits a, Bits b) { return Bits(_mm512_maddubs_epi16(__m512i(a), __m512i(b))); }
KP_INLINE Bits multiply_halves(Bits a, Bits b) { return Bits(_mm512_madd_epi16(__m512i(a), __m512i(b))); }
KP_INLINE Bits subtract_down_to_zero(Bits a, Bits b) {
  return Bits(_mm512_subs_epu8(__m512i(a), __m512i(b)));
}

#include "ops/quantized/x86_methods.h"

constexpr NbitsMicro kInt8s = kInt8MicroWithoutVnni<matmul::kAvx512, {.sums = 12, .rows = 6, .panels = 2}>;

// Only two ports take 512-bit instructions, so paired_tiles.h has no spare one to move work to.
constexpr DynamicMicro kDynamic =
    kDynamicMicroWithoutVnni<matmul::kAvx512, {.sums = 16, .rows = 6, .panels = 4}, {.rows = 8, .panels = 2}>;

}  // namespace
KP_TARGET_END
#else
constexpr NotBuilt kDynamic;
#endif

KP_INT8_KERNELS(KP_RUN_ON_X86_64, "avx512bw", "avx512bw and avx512vl", 55);

}  // namespace kp::quantized
