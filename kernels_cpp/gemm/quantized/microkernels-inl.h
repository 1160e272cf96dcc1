// Builds the sets of microkernels.h from Simd and a Dot. Included inside a target region.

// clang-format off
#include "simd/math-inl.h"
#include "gemm/quantized/unpack-inl.h"
#include "gemm/quantized/macrokernel-inl.h"
#include "gemm/quantized/activations-inl.h"
#include "gemm/quantized/integer_tiles-inl.h"
#include "gemm/quantized/float_tiles-inl.h"
// clang-format on

// `sums` is the most accumulators of a tile on the streaming path. The blocked path's tile is `rows` by
// `panels`.
struct TileSizes {
  int sums, rows, panels;
};

template <class Dot, int kBits, TileSizes kSizes, class Element = typename Dot::Element>
constexpr NbitsMethod kInt8Method{
    {.element_bytes = sizeof(Element),
     .few = kStreamingMicrokernel<NbitsTile<Dot>, kBits, kSizes.sums>,
     .many = kBlockedMicrokernel<NbitsTile<Dot>, kBits, kSizes.rows, kSizes.panels>},
    quantize_blocks<Element, kBits>};

template <const floats::Microkernels& kFloats, class Dot, TileSizes kSizes>
constexpr NbitsMicrokernels kInt8Microkernels{
    kFloats,
    {kInt8Method<Dot, 2, kSizes>, kInt8Method<Dot, 4, kSizes>, kInt8Method<Dot, 5, kSizes>,
     kInt8Method<Dot, 6, kSizes>, kInt8Method<Dot, 8, kSizes>}};

template <int kBits, int kSums>
constexpr NbitsMethod kFloatMethod{
    {.element_bytes = 4, .few = kStreamingMicrokernel<FloatTile, kBits, kSums>},
    copy_unrolls,
    dequantize<kBits>};

template <const floats::Microkernels& kFloats, int kSums>
constexpr NbitsMicrokernels kFloatMicrokernels{
    kFloats,
    {kFloatMethod<2, kSums>, kFloatMethod<4, kSums>, kFloatMethod<5, kSums>, kFloatMethod<6, kSums>,
     kFloatMethod<8, kSums>}};

template <const floats::Microkernels& kFloats, class Dot, TileSizes kSizes, class Many = DynamicTile<Dot>>
constexpr DynamicMicrokernels kDynamicMicrokernels{
    {.element_bytes = sizeof(typename Dot::Element),
     .few = kStreamingMicrokernel<DynamicTile<Dot>, 8, kSizes.sums>,
     .many = kBlockedMicrokernel<Many, 8, kSizes.rows, kSizes.panels>},
    kFloats,
    range_with_zero,
    quantize_row<typename Dot::Element, Many::kPaired>,
    pack_row<typename Dot::Element, Many::kPaired>};
