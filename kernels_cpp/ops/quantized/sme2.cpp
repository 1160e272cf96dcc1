// The integer products with SME2.

#include "ops/quantized/sme.h"

namespace kp::quantized {

#if KP_SME
namespace {

// Weights are unpacked through the table in ZT0, which is no caller's to keep.
#define KP_WEIGHTS_STREAMING KP_STREAMING __arm_inout("zt0")

KP_SME_BEGIN("sme2")
#include "simd/sme2.h"

// clang-format off
#include "ops/quantized/sme_tiles.h"
#include "ops/quantized/sme_nbits.h"
// clang-format on
KP_SME_END

#include "ops/quantized/sme_methods.h"

// The tiles take activations in their natural order, as for 8 bits, and always multiply by the zero point.
void quantize_in_order(const Row& row, Index block_steps, bool, BlockTerms* terms) {
  quantize_blocks<int8_t, 8>(row, block_steps, /*symmetric=*/false, terms);
}

template <int kBits>
constexpr NbitsMethod kMethod{kStreamingMethod<nbits_tiles<1, kBits>, nbits_tiles<kPanel, kBits>>,
                              quantize_in_order};
constexpr NbitsMicro kInt8s{matmul::kNeon, {kMethod<2>, kMethod<4>, kMethod<8>}};

}  // namespace
#else
constexpr NotBuilt kDynamic;
#endif

KP_DYNAMIC_KERNEL(KP_RUN_ON_SME(run<kDynamic, Path::kBlocked>), &kDynamic, .name = "sme2", .needs = "sme2",
                  .prefer = kPreferOuterProducts, .priority = 70);
KP_DYNAMIC_KERNEL(KP_RUN_ON_SME(run<kDynamic, Path::kRows>), nullptr, .name = "sme2_rows", .needs = "sme2",
                  .prefer = kPreferOneRow, .priority = 71);
KP_NBITS_KERNEL(KP_RUN_ON_SME(run<kInt8s, Path::kBlocked>), .name = "sme2", .needs = "sme2",
                .when = "compute == 'int8'", .prefer = kPreferOuterProducts, .priority = 70);
KP_NBITS_KERNEL(KP_RUN_ON_SME(run<kInt8s, Path::kRows>), .name = "sme2_rows", .needs = "sme2",
                .when = "compute == 'int8'", .prefer = kPreferOneRow, .priority = 71);

}  // namespace kp::quantized
