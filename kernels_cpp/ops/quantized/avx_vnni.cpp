// The integer products with AVX-VNNI, which is VNNI in 16 registers of 256 bits.

#include "ops/quantized/drivers.h"
#include "simd/x86.h"

namespace kp::quantized {

#if KP_X86_64
KP_TARGET_BEGIN("avxvnni,avx2,fma,f16c")
namespace {

#include "simd/avx2.h"

#include "ops/quantized/methods.h"

#include "ops/quantized/indirect_tiles.h"

struct Bytes {
  using Element = int8_t;
  static constexpr bool kNarrow = false;

  // Without the prefix, the assembler picks the encoding that needs AVX-512.
  KP_INLINE static void accumulate(Bits& sum, Bits weights, Bits values) {
    Bits value = sum;
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(value) : "x"(weights), "x"(values));
    sum = value;
  }
};

// Two multipliers with a latency of 5 need ten sums under way.
constexpr TileSizes kSizes{.sums = 8, .rows = 6, .panels = 1};
constexpr NbitsMicro kInt8s = kInt8Micro<matmul::kAvx2, Bytes, kSizes>;
constexpr DynamicMicro kDynamic = kDynamicMicroWithIndirect<matmul::kAvx2, Bytes, kSizes>;

}  // namespace
KP_TARGET_END
#else
constexpr NotBuilt kDynamic;
#endif

KP_INT8_KERNELS(KP_RUN_ON_X86_64, "avx_vnni", "avx_vnni and fma and f16c", 60);

}  // namespace kp::quantized
