// The ways to compute a convolution on float32 arrays with adjacent channels.
#pragma once

#include "ops/conv/filters.h"

namespace kp::conv {

struct Epilogue {
  const float* bias;  // for each output, and then zeros up to a whole vector; never null
  Activation activation;
  bool adds = false;  // to the result, which has the sums of earlier channels and the bias already
  bool last = true;   // whether the sums are then complete
};

// Indirect GEMM: any geometry but depthwise.
void run_indirect(const Convolution& convolution, const Filters& filters, const Epilogue& epilogue,
                  const matmul::Micro& tiles, int threads);

// `weights` has a row of `step` for each tap.
void run_depthwise(const Convolution& convolution, const float* weights, Index step, const Epilogue& epilogue,
                   const Micro& micro, int threads);

// What Winograd's algorithm met, from which its error can be told.
class Magnitudes {
 public:
  void note(int32_t input, int32_t output);

  // False if a number was not finite, which would spoil its whole tile, or if the result cancelled so far
  // that rounding may show in it.
  bool are_safe(float largest_norm, Index size) const;

 private:
  std::atomic<int32_t> input_{0}, output_{0};
};

// The least scratch memory with which `run_winograd` is fast, for each channel. It needs about as much again
// for each of kWinogradSums columns.
Index winograd_bytes_per_channel(const Convolution& convolution, Index size);
constexpr Index kWinogradSums = 64;

// For 3 by 3 taps, a stride and a dilation of 1, one group, and kWidestVector channels or more.
void run_winograd(const Convolution& convolution, const Filters& filters, Index size,
                  const Epilogue& epilogue, const Micro& micro, const matmul::Micro& tiles,
                  Magnitudes& magnitudes, int threads);

}  // namespace kp::conv
