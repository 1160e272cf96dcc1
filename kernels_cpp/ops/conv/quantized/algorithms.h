// qlinear_conv2d's algorithms. They take arrays whose channels are contiguous.
#pragma once

#include "ops/conv/quantized/requantizer.h"

namespace kp::conv::quantized {

// A range of a call's output channels, from `first` on.
struct BytePiece {
  const ByteFilters& filters;
  const Requantizer& requantizer;
  Index first;
  const gemm::quantized::DynamicMicrokernels& tiles;
  bool seven_bits;  // whether `tiles` is the GEMM's set for weights of a reduced range

  // Folds the activations' zero point into the bias, for tiles whose activations have the zero point `zero`,
  // and which subtract `lowered` from each weight.
  void subtract_offsets(const Convolution& convolution, int32_t zero, int32_t lowered) const {
    const Index outputs = convolution.group_outputs();
    for (Index group = 0; group < convolution.groups; ++group)
      requantizer.subtract_offsets(first + group * outputs, outputs, filters.matrix(group).sums,
                                   lowered * filters.depth(), zero);
  }
};

// Call each `start` once for a piece, before its `run`.

// For any geometry and any target. It packs the activations.
void start_packed_a(const Convolution& convolution, const BytePiece& piece);
void run_packed_a(const Convolution& convolution, const BytePiece& piece, int threads);

// Faster, since it reads the activations in place, but only for some calls and targets.
bool suits_indirect(const Convolution& convolution, const BytePiece& piece);
void start_indirect(const Convolution& convolution, const BytePiece& piece);
void run_indirect(const Convolution& convolution, const BytePiece& piece, int threads);

// Faster again, for some calls of one group. It begins with `start_indirect`.
bool suits_shallow(const Convolution& convolution, const BytePiece& piece);
void run_shallow(const Convolution& convolution, const BytePiece& piece, ShallowBytes::Run tiles,
                 int threads);

// Only for a call whose sums cannot overflow 32 bits.
void run_depthwise(const Convolution& convolution, const ByteFilters& filters, const Requantizer& requantizer,
                   const ByteDepthwise& tiles, int threads);

// For 3 by 3 taps, a stride and a dilation of 1, one group, at least a k-unroll of channels, and a GEMM that
// has `int16`.
void run_winograd(const Convolution& convolution, const BytePiece& piece, const IntegerTransforms& transforms,
                  int threads);

}  // namespace kp::conv::quantized
