// Depthwise convolution, a row of the result at a time. It has no sum over channels, and so is no product.

#include "ops/conv/algorithms.h"
#include "ops/conv/quantized_algorithms.h"
#include "ops/conv/windows.h"

namespace kp::conv {
namespace {

// Bounds the table.
constexpr Index kLongestRun = 256;

// Bytes of the result that are worth a task.
constexpr Index kBytesPerTask = 1 << 17;

bool slides(const Axis& across) { return across.dilation == 1 && conv::slides(across.taps, across.stride); }

// Calls visit(row) for each TabledRow.
template <class T, class Visit>
void for_each_row(const Convolution& convolution, T blank, int threads, const Visit& visit) {
  const Images& y = convolution.y;
  const Axis &down = convolution.down, &across = convolution.across;
  const bool sliding = slides(across);
  const Index taps = sliding ? across.taps : 1, stride = sliding ? across.stride : 1;
  const auto entries = [&](Index pixels) { return (round_up(pixels, kDepthwisePixels) - 1) * stride + taps; };

  // A sliding tile's table has each column of the padded input once: that of windows one tap wide.
  Convolution tabled = convolution;
  if (sliding) tabled.across = {1, 1, 1, across.before};
  tabled.y.width = entries(y.width);
  const Windows<T> windows(tabled, blank, false);

  // The last segments of a row of the result are the first of the next.
  const Index segments = windows.segments();
  const Index shared =
      down.dilation == 1 ? std::max<Index>(down.taps - down.stride, 0) * (segments / down.taps) : 0;

  const Index rows_per_task = std::max<Index>(kBytesPerTask / sizeof(T) / (y.width * y.channels), 1);
  const Tasks tasks({y.count * y.height, 1, rows_per_task}, {y.width, kDepthwisePixels, kLongestRun},
                    threads);
  tasks.run([&](Index top, Index rows, Index left, Index pixels) {
    const Index count = entries(pixels);
    const Scratch scratch(segments * count * sizeof(T*));
    const T** const table = scratch.as<const T*>();
    for (Index row = top; row < top + rows; ++row) {
      const Index kept = row == top || row % y.height == 0 ? 0 : shared;
      std::memmove(table, table + (segments - kept) * count, kept * count * sizeof(T*));
      windows.fill(row * tabled.y.width + left * stride, count, kept, segments - kept, table + kept * count,
                   count);
      visit(TabledRow<T>{table, count, segments, taps, stride, pixels, y.channels,
                         y.at<T>(0, 0, row * y.width + left), y.pixel_step});
    }
  });
}

}  // namespace

void run_depthwise(const Convolution& convolution, const float* weights, Index step, const Epilogue& epilogue,
                   const Micro& micro, int threads) {
  const Bounds bounds(epilogue.activation);
  for_each_row(convolution, 0.0f, threads, [&](const TabledRow<float>& row) {
    micro.depthwise({row, weights, epilogue.bias, step, bounds});
    const matmul::Matrix sums{row.out, KP_FLOAT32, row.out_step, 1};
    if (bounds.rest != Activation::kNone)
      micro.floats.finish(sums, row.pixels, row.channels, bounds.rest, sums);
  });
}

void run_depthwise(const Convolution& convolution, const ByteFilters& filters, const Requantizer& requantizer,
                   const ByteDepthwise& tiles, int threads) {
  const Index taps = slides(convolution.across) ? convolution.across.taps : 1, rows = filters.depth() / taps;
  const Index channels = convolution.y.channels;
  const Requantization job = requantizer.job(0, channels);
  const Scratch packed(divide_up(channels, tiles.kChannels) * tiles.block_bytes(rows, taps, !job.zeros));
  tiles.pack({filters.depthwise_row(0), rows, taps, filters.flip(), requantizer.x_zero()}, job,
             packed.as<void>());
  for_each_row<uint8_t>(convolution, requantizer.x_zero() ^ flip_of(convolution.x.dtype), threads,
                        [&](const TabledRow<uint8_t>& row) { tiles.run(row, job, packed.as<void>()); });
}

}  // namespace kp::conv
