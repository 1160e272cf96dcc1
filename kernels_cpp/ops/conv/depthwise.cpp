// Depthwise convolution, a row of the result at a time. It has no sum over channels, and so is no product.

#include "ops/conv/algorithms.h"
#include "ops/conv/windows.h"

namespace kp::conv {
namespace {

// Bounds the table.
constexpr Index kLongestRun = 256;

// Elements of the result that are worth a task.
constexpr Index kResultsPerTask = 1 << 15;

}  // namespace

void run_depthwise(const Convolution& convolution, const float* weights, Index step, const Epilogue& epilogue,
                   const Micro& micro, int threads) {
  const Images& y = convolution.y;
  const Axis& across = convolution.across;
  const bool sliding = across.dilation == 1 && slides(across.taps, across.stride);
  const Index taps = sliding ? across.taps : 1, stride = sliding ? across.stride : 1;
  const auto entries = [&](Index pixels) { return (round_up(pixels, kDepthwisePixels) - 1) * stride + taps; };

  // A sliding tile's table has each column of the padded input once: that of windows one tap wide.
  Convolution tabled = convolution;
  if (sliding) tabled.across = {1, 1, 1, across.before};
  tabled.y.width = entries(y.width);
  const Windows<float> windows(tabled, 0, false);

  const Index rows_per_task = std::max<Index>(kResultsPerTask / (y.width * y.channels), 1);
  const Tasks tasks({y.count * y.height, 1, rows_per_task}, {y.width, kDepthwisePixels, kLongestRun},
                    threads);
  tasks.run([&](Index top, Index rows, Index left, Index pixels) {
    const Index count = entries(pixels);
    const Scratch table(windows.segments() * count * sizeof(float*));
    DepthwiseRun run{table.as<const float*>(),
                     count,
                     windows.segments(),
                     taps,
                     stride,
                     pixels,
                     y.channels,
                     weights,
                     epilogue.bias,
                     step,
                     Bounds(epilogue.activation),
                     nullptr,
                     y.pixel_step};
    for (Index row = top; row < top + rows; ++row) {
      windows.fill(row * tabled.y.width + left * stride, count, 0, run.rows, table.as<const float*>(), count);
      run.out = y.at<float>(0, 0, row * y.width + left);
      micro.depthwise(run);
      const matmul::Matrix sums{run.out, KP_FLOAT32, y.pixel_step, 1};
      if (run.bounds.rest != Activation::kNone)
        micro.floats.finish(sums, pixels, y.channels, run.bounds.rest, sums);
    }
  });
}

}  // namespace kp::conv
