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

  // For tiles whose activations have the zero point `zero`, and whose weights are `lowered` by that much.
  void take_off(const Convolution& convolution, int32_t zero, int32_t lowered) const {
    const Index outputs = convolution.group_outputs();
    for (Index group = 0; group < convolution.groups; ++group)
      requantizer.take_off(first + group * outputs, outputs, filters.matrix(group).sums,
                           lowered * filters.depth(), zero);
  }
};

// Each `start` comes once for a piece, before its `run`.

// Any geometry, on any tiles.
void start_arranged(const Convolution& convolution, const BytePiece& piece);
void run_arranged(const Convolution& convolution, const BytePiece& piece, int threads);

// Faster, where it suits.
bool suits_indirect(const Convolution& convolution, const BytePiece& piece);
void start_indirect(const Convolution& convolution, const BytePiece& piece);
void run_indirect(const Convolution& convolution, const BytePiece& piece, int threads);

// For a call whose sums do not overflow.
void run_depthwise(const Convolution& convolution, const ByteFilters& filters, const Requantizer& requantizer,
                   const ByteDepthwise& tiles, int threads);

// For 3 by 3 taps, a stride and a dilation of 1, one group, a step of channels or more, and tiles with
// `halves`.
void run_winograd(const Convolution& convolution, const BytePiece& piece, const IntegerTransforms& transforms,
                  int threads);

}  // namespace kp::conv
