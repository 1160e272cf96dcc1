// The convolutions with AVX-512.

#include "ops/conv/drivers.h"
#include "simd/x86.h"

namespace kp::conv {

#if KP_X86_64
KP_TARGET_BEGIN("avx512vl,avx512bw,avx512f,avx2,fma,f16c")
namespace {

#include "simd/avx512.h"

#include "ops/conv/micro_from_simd.h"

#include "ops/conv/avx512_narrowing.h"

struct PackedNarrowing {
  static constexpr int kRuns = 4;

  KP_INLINE static void store(const Requantization& job, const Float (&values)[4][1], uint8_t* out) {
    const Bits words = Bits(pack_quarters(job, {values[0][0], values[1][0], values[2][0], values[3][0]}));
    const Bits in_order =
        __builtin_shufflevector(words, words, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    std::memcpy(out, &in_order, sizeof in_order);
  }
};

constexpr Micro kMicro = kMicroOver<matmul::kAvx512, PackedNarrowing>;

#include "ops/conv/x86_integer_transforms.h"

}  // namespace
KP_TARGET_END

constexpr Micro kAvx512 = kMicro;
#endif

KP_CONV_KERNELS(KP_RUN_ON_X86_64, "avx512", "avx512bw and avx512vl", 70);
KP_BYTE_WINOGRAD_KERNEL("avx512", "avx512bw", "avx512bw and avx512vl", 74);

}  // namespace kp::conv
