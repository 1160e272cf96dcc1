// The integer micro-kernels for SME2.

#include "base/targets.h"
#include "gemm/quantized/microkernels.h"
#include "kernelpick/sme.h"

namespace kp::gemm::quantized {

#if KP_SME
namespace {

// Weights are unpacked through a look-up table in ZT0. No caller expects ZT0 to be preserved.
#define KP_WEIGHTS_STREAMING KP_STREAMING __arm_inout("zt0")

KP_SME_BEGIN(KP_FEATURES(sme2))
#include "simd/sme2-inl.h"

// clang-format off
#include "gemm/quantized/arm/sme_tiles-inl.h"
#include "gemm/quantized/arm/sme_nbits-inl.h"
// clang-format on
KP_SME_END

#include "gemm/quantized/arm/sme_microkernels-inl.h"

// These tiles take activations in k order, as for 8-bit weights, and always multiply by the zero point
// themselves.
void quantize_in_order(const Row& row, Index block_unrolls, bool, BlockTerms* terms) {
  quantize_blocks<int8_t, 8>(row, block_unrolls, /*symmetric=*/false, terms);
}

template <int kBits>
constexpr NbitsMethod kMethod{kStreamingMethod<nbits_tiles<1, kBits>, nbits_tiles<kPanel, kBits>>,
                              quantize_in_order};

// No look-up table takes 5 or 6 bits, so NEON unpacks them to bytes first. One row would not repay that.
template <int kBits>
void unpack_and_multiply(const Block& given) {
  Block block = given;
  block.b.words = unpack_panels<int8_t, kBits>(given.b.words, given.panels, given.unrolls, given.workspace);
  kMethod<8>.many.multiply(block);
}

template <int kBits>
constexpr NbitsMethod kUnpackingMethod{
    {.element_bytes = 1, .many = {unpack_and_multiply<kBits>, kMethod<8>.many.mr, kMethod<8>.many.nr}},
    quantize_in_order};

constexpr NbitsMicrokernels kInt8s{
    floats::kNeon, {kMethod<2>, kMethod<4>, kUnpackingMethod<5>, kUnpackingMethod<6>, kMethod<8>}};

}  // namespace

constexpr NbitsMicrokernels kSme2Int8 = kInt8s;
constexpr DynamicMicrokernels kSme2Dynamic = kDynamic;
#else
constexpr DynamicMicrokernels kSme2Dynamic = kNotBuilt;
#endif

}  // namespace kp::gemm::quantized
