// The ways to compute a quantised convolution on arrays with adjacent channels.
#pragma once

#include "ops/conv/requantizer.h"

namespace kp::conv {

// Some of a call's outputs, from `first` on.
struct BytePiece {
  const ByteFilters& filters;
  const Requantizer& requantizer;
  Index first;
  const quantized::DynamicMicro& tiles;
  bool seven_bits;  // whether those are the tiles of that name
};

// Once for each piece, before `run_indirect`.
void start_indirect(const Convolution& convolution, const BytePiece& piece);

// Any geometry.
void run_indirect(const Convolution& convolution, const BytePiece& piece, int threads);

// For 3 by 3 taps, a stride and a dilation of 1, one group, a step of channels or more, and tiles with
// `halves`.
void run_winograd(const Convolution& convolution, const BytePiece& piece, const IntegerTransforms& transforms,
                  int threads);

}  // namespace kp::conv
