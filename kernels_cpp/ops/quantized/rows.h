// The rows of `a` on their way in, and the result on its way out.
#pragma once

#include "ops/quantized/micro.h"

namespace kp::quantized {

// An array of any float type and strides, whose last axis is the depth.
class Activations {
 public:
  Activations(const kp_value& a, const matmul::Micro& floats) : a_(a), floats_(floats) {}

  Index k() const { return a_.shape[a_.ndim - 1]; }
  Index rows() const {
    Index count = 1;
    for (int axis = 0; axis < a_.ndim - 1; ++axis) count *= a_.shape[axis];
    return count;
  }

  // `depth` floats, a whole number of steps, of which those past the row's end are zero. They are where
  // they lie, or in `scratch`.
  const float* read(Index row, Index level, Index depth, float* scratch) const {
    const Index step = a_.strides[a_.ndim - 1], count = std::min(depth, k() - level);
    char* start = data<char>(a_) + level * step;
    for (int axis = a_.ndim - 2; axis > 0; row /= a_.shape[axis--])
      start += row % a_.shape[axis] * a_.strides[axis];
    start += row * a_.strides[0];
    if (a_.dtype == KP_FLOAT32 && step == 4 && count == depth) return reinterpret_cast<const float*>(start);
    floats_.widen({start, a_.dtype, 0, step / matmul::size_of(a_.dtype)}, 1, count,
                  {scratch, KP_FLOAT32, 0, floats_.panel});
    std::fill(scratch + count, scratch + depth, 0);
    return scratch;
  }

 private:
  const kp_value& a_;
  const matmul::Micro& floats_;
};

// A rectangle of the result. Tiles write float32 in whole panels, so any other goes through `partial`,
// which also holds the sums between layers of depth.
class Output {
 public:
  Output(const Matrix& out, Index rows, Index columns, void* partial)
      : out_(out),
        partial_{partial, KP_FLOAT32, round_up(columns, kPanel), 1},
        rows_(rows),
        columns_(columns),
        direct_(out.dtype == KP_FLOAT32 && columns % kPanel == 0) {}

  const Matrix& last() const { return direct_ ? out_ : partial_; }

  // Sets where a layer stores its sums, and adds those of the layers before it.
  void aim(Block& block, bool first_layer, bool last_layer) const {
    const Matrix& c = last_layer ? last() : partial_;
    block.c = c.data, block.c_step = c.row_step;
    if (!first_layer) block.addend = partial_.data, block.addend_step = partial_.row_step;
  }

  void finish(Activation activation, const matmul::Micro& floats) const {
    if (!direct_ || activation != Activation::kNone) floats.finish(last(), rows_, columns_, activation, out_);
  }

 private:
  Matrix out_, partial_;
  Index rows_, columns_;
  bool direct_;
};

// Reads `count` elements of a scalar or of a vector, from `first` on, and fills up with zeros to whole
// panels.
template <class From, class To>
void read_columns(const kp_value& array, Index first, Index count, To* to) {
  const Index given = array.kind == KP_ARRAY ? count : 0;
  const Index step = given && array.ndim ? array.strides[0] / Index{sizeof(From)} : 0;
  const From* from = data<From>(array) + first * step;
  if (step == 1) {
    std::copy_n(from, given, to);
  } else if (given && step == 0) {
    std::fill_n(to, given, *from);
  } else {
    for (Index j = 0; j < given; ++j) to[j] = from[j * step];
  }
  std::fill(to + given, to + round_up(count, kPanel), To{});
}

}  // namespace kp::quantized
