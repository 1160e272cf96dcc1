// Builds the convolutions' Microkernels from Simd. Included inside a target region.

// clang-format off
#include "simd/math-inl.h"
#include "simd/interleave-inl.h"
#include "ops/conv/float/depthwise_tiles-inl.h"
#include "ops/conv/float/plane_tiles-inl.h"
#include "ops/conv/float/sliding_tiles-inl.h"
#include "ops/conv/winograd_transforms-inl.h"
#include "ops/conv/float/residual-inl.h"
#include "ops/conv/quantized/requantize-inl.h"
// clang-format on

template <int kSize>
constexpr Transforms kTransforms{to_positions<kSize>, to_pixels<kSize>};

template <const gemm::floats::Microkernels& kFloats, class Narrowing = PlainNarrowing>
constexpr Microkernels kMicrokernelsOver{kFloats,       depthwise,   kTransforms<2>,        kTransforms<4>,
                                         add_and_clamp, dequantize,  requantize<Narrowing>, planes,
                                         slide,         sample_plane};
