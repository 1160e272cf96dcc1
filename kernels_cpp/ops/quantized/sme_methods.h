// Makes the micros of micro.h from streaming tiles. Included after their target region, since this is
// ordinary code: NEON quantises the activations.

// clang-format off
#include "simd/neon.h"
#include "simd/math.h"
#include "ops/quantized/unpack.h"
#include "ops/quantized/activations.h"
// clang-format on

template <auto kOneRow, auto kMany>
constexpr Method kStreamingMethod{.element_bytes = 1,
                                  .few = {call_streaming<kOneRow>, 1, 4 * kPanel},
                                  .many = {call_streaming<kMany>, kPanel, 4 * kPanel}};

constexpr DynamicMicro kDynamic{kStreamingMethod<dynamic_tiles<1>, dynamic_tiles<kPanel>>, matmul::kNeon,
                                range_with_zero, quantize_row<int8_t, false>, arrange_row<int8_t, false>};
