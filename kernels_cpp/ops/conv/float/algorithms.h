// conv2d's algorithms. They take float32 arrays whose channels are contiguous, except for `run_planes`.
#pragma once

#include "ops/conv/float/filters.h"
#include "ops/conv/float/magnitudes.h"

namespace kp::conv::floats {

struct Epilogue {
  const float* bias;  // for each output, and then zeros up to a whole vector; never null
  Activation activation;
  bool adds = false;  // whether to add to the result, which has the bias and earlier channels' sums already
  bool last = true;   // whether these are the last channels
};

// Indirect GEMM: any geometry but depthwise.
void run_indirect(const Convolution& convolution, const Filters& filters, const Epilogue& epilogue,
                  const gemm::floats::Microkernels& tiles, int threads);

// `weights` has a row of all the channels for each tap.
void run_depthwise(const Convolution& convolution, const float* weights, Index weights_stride,
                   const Epilogue& epilogue, const Microkernels& microkernels, int threads);

// For arrays whose rows are contiguous, and no `adds`. The rows that one window spans must fit the cache.
bool suits_planes(const Convolution& convolution);
void run_planes(const Convolution& convolution, const Filters& filters, const Epilogue& epilogue,
                const Microkernels& microkernels, int threads);

// The least scratch memory, for each input channel, with which `run_winograd` is fast. It needs about as much
// again for each of kWinogradSums columns of sums.
Index winograd_bytes_per_channel(const Convolution& convolution, Index size);
constexpr Index kWinogradSums = 64;

// For 3 by 3 taps, a stride and a dilation of 1, one group, and kWidestVector channels or more. `size` is the
// output tile's, 2 or 4. Pixels that `magnitudes` then rejects must be computed again.
void run_winograd(const Convolution& convolution, const Filters& filters, Index size,
                  const Epilogue& epilogue, const Microkernels& microkernels,
                  const gemm::floats::Microkernels& tiles, Magnitudes& magnitudes, int threads);

}  // namespace kp::conv::floats
