// Builds the integer sets for x86 without VNNI. Included inside a target region, after microkernels-inl.h and
// these functions of two Bits: multiply_halves (VPMADDWD) and
// subtract_down_to_zero (VPSUBUSB).

// clang-format off
#include "gemm/quantized/x86/dots-inl.h"
#include "gemm/quantized/x86/outlier_split-inl.h"
// clang-format on

template <const floats::Microkernels& kFloats, TileSizes kSizes>
constexpr NbitsMicrokernels kInt8WithoutVnni{
    kFloats,
    {kInt8Method<SmallBytes, 2, kSizes>, kInt8Method<SmallBytes, 4, kSizes>,
     kInt8Method<ShortRuns<4>, 5, kSizes>, kInt8Method<ShortRuns<2>, 6, kSizes>,
     kInt8Method<Halves, 8, kSizes>}};

template <const floats::Microkernels& kFloats, TileSizes kSizes>
constexpr DynamicMicrokernels kSevenBits{
    {.element_bytes = 1, .many = kBlockedMicrokernel<SevenBitTile, 8, kSizes.rows, kSizes.panels>},
    kFloats,
    range_with_zero,
    quantize_row<int8_t, false>,
    pack_row<int8_t, false>};

// KC is large, since each k block of a row has its own list of outliers, and a short list can overflow by
// chance.
template <const floats::Microkernels& kFloats, TileSizes kSizes>
constexpr DynamicMicrokernels kOutlierSplit = [] {
  DynamicMicrokernels microkernels{
      {.element_bytes = kSplitBytes,
       .few = kStreamingMicrokernel<OutlierSplitTile, 8, kSizes.sums>,
       .many = kBlockedMicrokernel<OutlierSplitTile, 8, kSizes.rows, kSizes.panels>},
      kFloats,
      range_with_zero,
      quantize_and_split};
  microkernels.kc = 2048;
  return microkernels;
}();

// `kHalves` is the size of the tile of DynamicMicrokernels::int16.
template <const floats::Microkernels& kFloats, TileSizes kSizes, TileSizes kHalves,
          class Many = DynamicTile<Halves>>
constexpr DynamicMicrokernels kDynamicWithoutVnni = [] {
  DynamicMicrokernels microkernels = kDynamicMicrokernels<kFloats, Halves, kSizes, Many>;
  microkernels.int16 = kBlockedMicrokernel<DynamicTile<Halves>, 16, kHalves.rows, kHalves.panels>;
  microkernels.seven_bits = &kSevenBits<kFloats, kSizes>;
  microkernels.outlier_split = &kOutlierSplit<kFloats, kSizes>;
  return microkernels;
}();
