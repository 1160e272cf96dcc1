// Makes a Micro from Simd. Included inside a target region.

// clang-format off
#include "simd/math.h"
#include "ops/conv/depthwise_tiles.h"
#include "ops/conv/transforms.h"
#include "ops/conv/bytes.h"
// clang-format on

template <int kSize>
constexpr Transforms kTransforms{to_positions<kSize>, to_pixels<kSize>};

template <const matmul::Micro& kFloats, class Narrowing = PlainNarrowing>
constexpr Micro kMicroOver{kFloats,        depthwise,  kTransforms<2>,
                           kTransforms<4>, dequantize, requantize<Narrowing>};
