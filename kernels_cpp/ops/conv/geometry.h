// A convolution's arrays, and how its windows move over them.
#pragma once

#include "ops/matmul/blocking.h"
#include "ops/used.h"

namespace kp::conv {

using matmul::even_part;

// An array of [count, channels, height, width] with any steps, which count elements. Weights are one too,
// with an image for each output.
struct Images {
  void* data;
  kp_dtype dtype;
  Index count, height, width, channels;
  Index image_step, row_step, pixel_step, channel_step;

  static Images of(const kp_value& array);

  Index pixels() const { return count * height * width; }
  Index bytes() const { return pixels() * channels * bytes_of(dtype); }

  template <class T>
  T* at(Index image, Index row, Index column) const {
    return static_cast<T*>(data) + image * image_step + row * row_step + column * pixel_step;
  }

  Images some_images(Index first, Index how_many) const;
  Images some_rows(Index first, Index how_many) const;
  Images some_channels(Index first, Index how_many) const;

  // The same shape in other memory: channels last, with pixels `pitch` apart.
  Images staged(void* memory, kp_dtype type, Index pitch) const;

  // Each image's rows joined into one, where they follow each other evenly.
  Images flattened() const;
};

struct Axis {
  Index taps, stride, dilation;
  Index before;  // the padding in front

  Index span() const { return (taps - 1) * dilation + 1; }
};

// One side of a grid of tasks.
struct Extent {
  Index size, unit, most;  // a task has whole units, and about `most` at most
};

// The pixels of `y` follow each other evenly, if its channels are adjacent.
struct Convolution {
  Images x, y;
  Axis down, across;
  Index groups;
  Index budget;  // the scratch memory that is left, in bytes and for all threads

  // The call has stride, padding, dilation and groups in turn, from the position `stride` on.
  static Convolution of(const kp_call& call, const Images& w, int stride);

  Index taps() const { return down.taps * across.taps; }
  Index group_channels() const { return x.channels / groups; }
  Index group_outputs() const { return y.channels / groups; }

  // How many rows of `bytes` each of `threads` may have.
  Index rows_within_budget(Index bytes, int threads) const {
    return std::max<Index>(budget, 0) / threads / std::max<Index>(bytes, 1);
  }

  // The same for a band, which also takes `fixed` bytes. It has whole tiles of `unit` rows if one fits.
  struct Band {
    Index row_bytes, fixed, unit, lowest, tallest;
  };
  Extent bands_of(Index rows, const Band& band, int threads) const;

  // As many of `threads` as the work pays for.
  int threads_for(int threads) const;
};

// Whether each of several groups has one channel and one output.
inline bool is_depthwise(const Images& w, Index groups) {
  return groups > 1 && w.channels == 1 && w.count == groups;
}

// Weights that are not prepacked are packed a piece at a time, so that their copy stays small beside the
// images. Calls visit(convolution, weights, first output) for each.
template <class Visit>
void for_each_piece(const Convolution& whole, const Images& w, Index bytes_per_output, const Visit& visit) {
  constexpr Index kFewestOutputs = 64;
  const Index fitting = whole.rows_within_budget(2 * bytes_per_output, 1);
  const Index limit = std::max(fitting / kFewestOutputs, Index{1}) * kFewestOutputs;
  const Index channels = whole.group_channels(), outputs = whole.group_outputs();
  const Index groups_at_once = std::max<Index>(limit / outputs, 1);
  for (Index group = 0; group < whole.groups; group += groups_at_once) {
    for (Index output = 0; output < outputs; output += limit) {
      Convolution piece = whole;
      piece.groups = std::min(groups_at_once, whole.groups - group);
      const Index first = group * outputs + output, count = piece.groups * std::min(limit, outputs - output);
      piece.x = whole.x.some_channels(group * channels, piece.groups * channels);
      piece.y = whole.y.some_channels(first, count);
      visit(piece, w.some_images(first, count), first);
    }
  }
}

// A grid of tasks: bands of rows, each in one part of the columns or in several. An element's sum depends on
// neither, so the number of threads changes no bit.
class Tasks {
 public:
  Tasks(const Extent& rows, const Extent& columns, int threads);

  Index height() const { return height_; }

  // Calls task(top, rows, left, columns) for each.
  template <class Task>
  void run(const Task& task) const {
    const Index parts = divide_up(columns_, width_);
    parallel_for(divide_up(rows_, height_) * parts, threads_, [&](Index index) {
      const Index top = index / parts * height_, left = index % parts * width_;
      task(top, std::min(height_, rows_ - top), left, std::min(width_, columns_ - left));
    });
  }

 private:
  Index rows_, columns_, height_, width_;
  int threads_;
};

}  // namespace kp::conv
