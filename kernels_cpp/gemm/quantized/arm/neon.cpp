// The quantised micro-kernels for NEON, which is part of AArch64's baseline and so needs no target region.

#include "gemm/quantized/microkernels.h"

namespace kp::gemm::quantized {

#if KP_AARCH64
namespace {

#include "simd/neon-inl.h"

#include "gemm/quantized/microkernels-inl.h"

#include "gemm/quantized/arm/neon_dots-inl.h"
#include "gemm/quantized/arm/neon_float_tiles-inl.h"
#include "gemm/quantized/arm/neon_tiles-inl.h"

// A 16-bit accumulator holds four products of 127 by 63, two of 127 by 128, or one of 255 by 255.
constexpr NbitsMicrokernels kInt8s{
    floats::kNeon,
    {kLaneNbitsMethod<Widening<true, 4>, 2, 2, 4>, kLaneNbitsMethod<Widening<true, 4>, 4, 2, 4>,
     kLaneNbitsMethod<Widening<true, 4>, 5, 2, 4>, kLaneNbitsMethod<Widening<true, 4>, 6, 2, 4>,
     kLaneNbitsMethod<Widening<true, 2>, 8, 2, 4>}};
template <const floats::Microkernels& kTiles>
constexpr NbitsMicrokernels kFloatsOn{kTiles,
                                      {kLaneFloatMethod<2>, kLaneFloatMethod<4>, kLaneFloatMethod<5>,
                                       kLaneFloatMethod<6>, kLaneFloatMethod<8>}};
constexpr NbitsMicrokernels kFloats = kFloatsOn<floats::kNeon>;
constexpr DynamicMicrokernels kDynamic = kLaneDynamicMicrokernels<Widening<false, 1>, 4>;

}  // namespace

constexpr NbitsMicrokernels kNeonInt8 = kInt8s;
constexpr NbitsMicrokernels kNeonFloat = kFloats;
constexpr DynamicMicrokernels kNeonDynamic = kDynamic;

// NEON dequantises a block of weights, and the float GEMM multiplies it by SME's outer products.
constexpr NbitsMicrokernels kSme1Float = kFloatsOn<floats::kSme1>, kSme2Float = kFloatsOn<floats::kSme2>;
#else
constexpr DynamicMicrokernels kNeonDynamic = kNotBuilt;
#endif

}  // namespace kp::gemm::quantized
