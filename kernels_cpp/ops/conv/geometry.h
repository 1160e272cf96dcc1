// A convolution's arrays, and how its windows move over them.
#pragma once

#include <algorithm>
#include <utility>

#include "base/multiples.h"
#include "exec/used.h"

namespace kp::conv {

// An array of [count, channels, height, width], with any strides. Weights are one too, with an image for each
// output.
struct Images {
  void* data;
  kp_dtype dtype;
  Index count, height, width, channels;
  Index image_stride, row_stride, pixel_stride, channel_stride;

  static Images of(const kp_value& array);

  Index pixels() const { return count * height * width; }
  Index bytes() const { return pixels() * channels * bytes_of(dtype); }

  template <class T>
  T* at(Index image, Index row, Index column) const {
    return static_cast<T*>(data) + image * image_stride + row * row_stride + column * pixel_stride;
  }

  Images some_images(Index first, Index how_many) const;
  Images some_rows(Index first, Index how_many) const;
  Images some_columns(Index first, Index how_many) const;
  Images some_channels(Index first, Index how_many) const;

  // The same shape in other memory: channels last, with pixels `pitch` apart.
  Images staged(void* memory, kp_dtype type, Index pitch) const;

  // The same in C order.
  Images staged_in_planes(void* memory, kp_dtype type) const;

  // Joins each image's rows into one, if its pixels are evenly spaced.
  Images flattened() const;
};

struct Axis {
  Index taps, stride, dilation;
  Index before;  // the padding in front

  Index span() const { return (taps - 1) * dilation + 1; }
};

// One dimension of a grid of tasks.
struct Extent {
  Index size, unit, most;  // a task has a whole number of units, and at most about `most`
};

// If the channels of `y` are contiguous, its pixels are evenly spaced.
struct Convolution {
  Images x, y;
  Axis down, across;
  Index groups;
  Index budget;                          // the scratch memory that is left, in bytes and for all threads
  Index first_image = 0, first_row = 0;  // where a slab's `y` lies in the call's

  // `Op` has the call's parameters.
  template <class Op>
  static Convolution of(const kp_call& call, const Images& w) {
    return of(Images::of(argument(call, Op::x)), w, Images::of(*call.out),
              data<int64_t>(argument(call, Op::stride)), data<int64_t>(argument(call, Op::padding)),
              data<int64_t>(argument(call, Op::dilation)), argument(call, Op::groups).integer);
  }
  static Convolution of(const Images& x, const Images& w, const Images& y, const int64_t* strides,
                        const int64_t* padding, const int64_t* dilations, Index groups);

  Index taps() const { return down.taps * across.taps; }
  Index group_channels() const { return x.channels / groups; }
  Index group_outputs() const { return y.channels / groups; }

  // How many rows of `bytes` fit each thread's part of the budget.
  Index rows_within_budget(Index bytes, int threads) const {
    return std::max<Index>(budget, 0) / threads / std::max<Index>(bytes, 1);
  }

  // For `row_blocks_of`, which chooses an MC that fits the budget. A block takes `row_bytes` for each row,
  // plus `fixed`. MC is a multiple of `unit` if that many rows fit.
  struct RowBlock {
    Index row_bytes, fixed, unit, min_mc, max_mc;
  };
  Extent row_blocks_of(Index rows, const RowBlock& row_block, int threads) const;

  // How many of `threads` the work justifies.
  int threads_for(int threads) const;
};

// Whether each of several groups has one channel and one output.
inline bool is_depthwise(const Images& w, Index groups) {
  return groups > 1 && w.channels == 1 && w.count == groups;
}

// Weights that are not prepacked are packed for a range of outputs at a time, so that their copy stays small
// compared with the images. Calls visit(convolution, weights, first output) for each such piece.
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

// A grid of tasks, each of MC rows by NC columns. The order of an element's additions depends on neither, so
// the thread count cannot change the rounding.
class Tasks {
 public:
  Tasks(const Extent& rows, const Extent& columns, int threads);

  Index mc() const { return mc_; }

  // Calls task(top, rows, left, columns) for each.
  template <class Task>
  void run(const Task& task) const {
    const Index parts = divide_up(columns_, nc_);
    parallel_for(divide_up(rows_, mc_) * parts, threads_, [&](Index index) {
      const Index top = index / parts * mc_, left = index % parts * nc_;
      task(top, std::min(mc_, rows_ - top), left, std::min(nc_, columns_ - left));
    });
  }

 private:
  Index rows_, columns_, mc_, nc_;
  int threads_;
};

}  // namespace kp::conv
