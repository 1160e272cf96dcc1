// The quantised products for any CPU.

#include <string_view>

#include "ops/quantized/drivers.h"

namespace kp::quantized {
namespace {

#include "simd/portable.h"

#include "ops/quantized/methods.h"

struct Halves {
  using Element = int16_t;
  static constexpr bool kNarrow = false;

  KP_INLINE static void accumulate(Bits& sum, Bits weights, Bits values) {
#if KP_X86_64
    Bits value = sum, spare = weights;  // in assembly, since gcc would regroup the additions and spill
    asm volatile("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(value), "+x"(spare) : "x"(values));
    sum = value;
#else
    // An unsigned byte times a signed one fits 16 bits.
    using Vector = int16_t __attribute__((vector_size(16)));
    const Bits products =
        reinterpret_cast<Bits>(reinterpret_cast<Vector>(weights) * reinterpret_cast<Vector>(values));
    sum += reinterpret_cast<Bits>((reinterpret_cast<Int>(products << 16) >> 16) +
                                  (reinterpret_cast<Int>(products) >> 16));
#endif
  }
};

constexpr TileSizes kSizes{.sums = 4, .rows = 2, .panels = 1};
constexpr NbitsMicro kInt8s = kInt8Micro<matmul::kPortable, Halves, kSizes>;
constexpr NbitsMicro kFloats = kFloatMicro<matmul::kPortable, 4>;
constexpr DynamicMicro kDynamic = kDynamicMicro<matmul::kPortable, Halves, kSizes>;

// The last resort is a single kernel, so it picks its path itself.
Path path_for(const kp_call& call) {
  const kp_value& out = *call.out;
  return element_count(out) <= kFewRows * out.shape[out.ndim - 1] ? Path::kRows : Path::kBlocked;
}

kp_status nbits(const kp_call& call) {
  const bool in_float = std::string_view(argument(call, NbitsWeights::kCompute).text) == "float";
  return run(call, in_float ? kFloats : kInt8s, path_for(call));
}

kp_status dynamic(const kp_call& call) { return run(call, kDynamic, path_for(call)); }

}  // namespace

KP_NBITS_KERNEL(KP_RUN(nbits), .name = "portable", .priority = 0);
KP_DYNAMIC_KERNEL(KP_RUN(dynamic), &kDynamic, .name = "portable", .priority = 0);

}  // namespace kp::quantized
