// Makes the integer micros for x86 without VNNI. Included inside a target region, after methods.h and these
// functions of two Bits: multiply_bytes (VPMADDUBSW), multiply_halves (VPMADDWD) and subtract_down_to_zero
// (VPSUBUSB).

// clang-format off
#include "ops/quantized/x86_dots.h"
#include "ops/quantized/sifted_tiles.h"
// clang-format on

template <const matmul::Micro& kFloats, TileSizes kSizes>
constexpr NbitsMicro kInt8MicroWithoutVnni{
    kFloats,
    {kInt8Method<SmallBytes, 2, kSizes>, kInt8Method<SmallBytes, 4, kSizes>, kInt8Method<Halves, 8, kSizes>}};

template <const matmul::Micro& kFloats, TileSizes kSizes>
constexpr DynamicMicro kSevenBitMicro{
    {.element_bytes = 1, .many = kSweepingTiles<SevenBitTile, 8, kSizes.rows, kSizes.panels>},
    kFloats,
    range_with_zero,
    quantize_row<int8_t, false>,
    arrange_row<int8_t, false>};

// Each layer of a row has its own list, and a short one overflows by chance.
template <const matmul::Micro& kFloats, TileSizes kSizes>
constexpr DynamicMicro kSiftedMicro = [] {
  DynamicMicro micro{{.element_bytes = 2,
                      .few = kStreamingTiles<SiftedTile, 8, kSizes.sums>,
                      .many = kSweepingTiles<SiftedTile, 8, kSizes.rows, kSizes.panels>},
                     kFloats,
                     range_with_zero,
                     quantize_and_sift};
  micro.layer = 2048;
  return micro;
}();

// `kHalves` is the size of the tile for DynamicMicro::halves.
template <const matmul::Micro& kFloats, TileSizes kSizes, TileSizes kHalves, class Many = DynamicTile<Halves>>
constexpr DynamicMicro kDynamicMicroWithoutVnni = [] {
  DynamicMicro micro = kDynamicMicro<kFloats, Halves, kSizes, Many>;
  micro.halves = kSweepingTiles<DynamicTile<Halves>, 16, kHalves.rows, kHalves.panels>;
  micro.seven_bits = &kSevenBitMicro<kFloats, kSizes>;
  micro.sifted = &kSiftedMicro<kFloats, kSizes>;
  return micro;
}();
