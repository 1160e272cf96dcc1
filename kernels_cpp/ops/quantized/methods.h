// Makes the micros of micro.h from Simd and a Dot. Included inside a target region.

// clang-format off
#include "simd/math.h"
#include "ops/quantized/unpack.h"
#include "ops/quantized/cover.h"
#include "ops/quantized/activations.h"
#include "ops/quantized/integer_tiles.h"
#include "ops/quantized/float_tiles.h"
// clang-format on

// The most vectors of sums in a tile for few rows, and the size of the tile for many.
struct TileSizes {
  int sums, rows, panels;
};

template <class Dot, int kBits, TileSizes kSizes, class Element = typename Dot::Element>
constexpr NbitsMethod kInt8Method{{.element_bytes = sizeof(Element),
                                   .few = kStreamingTiles<NbitsTile<Dot>, kBits, kSizes.sums>,
                                   .many = kSweepingTiles<NbitsTile<Dot>, kBits, kSizes.rows, kSizes.panels>},
                                  quantize_blocks<Element, kBits>};

template <const matmul::Micro& kFloats, class Dot, TileSizes kSizes>
constexpr NbitsMicro kInt8Micro{
    kFloats, {kInt8Method<Dot, 2, kSizes>, kInt8Method<Dot, 4, kSizes>, kInt8Method<Dot, 8, kSizes>}};

template <int kBits, int kSums>
constexpr NbitsMethod kFloatMethod{
    {.element_bytes = 4, .few = kStreamingTiles<FloatTile, kBits, kSums>}, copy_steps, dequantize<kBits>};

template <const matmul::Micro& kFloats, int kSums>
constexpr NbitsMicro kFloatMicro{kFloats,
                                 {kFloatMethod<2, kSums>, kFloatMethod<4, kSums>, kFloatMethod<8, kSums>}};

template <const matmul::Micro& kFloats, class Dot, TileSizes kSizes, class Many = DynamicTile<Dot>>
constexpr DynamicMicro kDynamicMicro{{.element_bytes = sizeof(typename Dot::Element),
                                      .few = kStreamingTiles<DynamicTile<Dot>, 8, kSizes.sums>,
                                      .many = kSweepingTiles<Many, 8, kSizes.rows, kSizes.panels>},
                                     kFloats,
                                     range_with_zero,
                                     quantize_row<typename Dot::Element, Many::kPaired>,
                                     arrange_row<typename Dot::Element, Many::kPaired>};
