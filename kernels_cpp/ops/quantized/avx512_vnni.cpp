// The integer products with AVX-512 VNNI.

#include "ops/quantized/drivers.h"
#include "simd/x86.h"

namespace kp::quantized {

#if KP_X86_64
KP_TARGET_BEGIN("avx512vnni,avx512f,avx2,fma,f16c")
namespace {

#include "simd/avx512.h"

#include "ops/quantized/methods.h"

#include "ops/quantized/indirect_tiles.h"

struct Bytes {
  using Element = int8_t;
  static constexpr bool kNarrow = false;

  // In assembly, since gcc 12 copies the sum to another register around the intrinsic.
  KP_INLINE static void accumulate(Bits& sum, Bits weights, Bits values) {
    Bits value = sum;
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(value) : "v"(weights), "v"(values));
    sum = value;
  }
};

// Of the 32 registers, a tile of 4 by 48 takes 12 for a run's integers and 12 for the floats. With no
// floats to keep, one of 6 by 64 takes 24.
constexpr NbitsMicro kInt8s = kInt8Micro<matmul::kAvx512, Bytes, {.sums = 12, .rows = 4, .panels = 3}>;
constexpr DynamicMicro kDynamic =
    kDynamicMicroWithIndirect<matmul::kAvx512, Bytes, {.sums = 16, .rows = 6, .panels = 4}>;

}  // namespace
KP_TARGET_END
#else
constexpr NotBuilt kDynamic;
#endif

KP_INT8_KERNELS(KP_RUN_ON_X86_64, "avx512_vnni", "avx512_vnni", 70);

}  // namespace kp::quantized
