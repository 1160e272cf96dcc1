// The arguments of attention and rotary, as their drivers read them.
#pragma once

#include "base/arrays.h"
#include "ops/attention/microkernels.h"

namespace kp::attention {

// An array of [batch, heads, tokens, size] with any strides. It may broadcast, also by having fewer axes.
struct Heads {
  Heads() = default;
  explicit Heads(const kp_value& array) : data(static_cast<char*>(array.data)) {
    const auto stride = [&](int axis) {
      return size_along(array, axis) > 1 ? array.strides[array.ndim - axis] : 0;
    };
    batch_stride = stride(4), head_stride = stride(3), token_stride = stride(2);
    format = {array.dtype, stride(1)};
  }

  char* row(Index batch, Index head, Index token) const {
    return data + batch * batch_stride + head * head_stride + token * token_stride;
  }

  char* data = nullptr;
  Index batch_stride = 0, head_stride = 0, token_stride = 0;  // in bytes
  Format format{};
};

// The row itself if it is of contiguous float32, and otherwise a copy in `buffer`.
inline const float* as_floats(const Microkernels& microkernels, const char* row, Format format, Index count,
                              float* buffer) {
  if (format.is_dense_float32()) return reinterpret_cast<const float*>(row);
  return microkernels.read(row, format, count, buffer), buffer;
}

// One integer, or an array of any integer type that broadcasts to two axes.
class Integers {
 public:
  explicit Integers(const kp_value& value) : value_(value) {}

  // An unsigned number from 2^63 up gives 2^63 - 1, which is out of any range too.
  int64_t at(Index row, Index column) const {
    if (value_.kind != KP_ARRAY) return value_.integer;
    kp_value element = value_;
    for (int axis : {1, 2}) {
      if (size_along(value_, axis) > 1)
        element.data = data<char>(element) + (axis == 1 ? column : row) * value_.strides[value_.ndim - axis];
    }
    element.ndim = 0;
    const kp_value scalar = detail::as_scalar(element);
    return scalar.kind == KP_INTEGER ? scalar.integer : INT64_MAX;
  }

 private:
  const kp_value& value_;
};

// Hands out the parts of one piece of scratch memory, each on a cache line of its own. With no memory, it
// only adds up their sizes.
class Parts {
 public:
  explicit Parts(float* memory = nullptr) : memory_(memory) {}

  float* take(Index count) {
    const Index first = std::exchange(count_, count_ + round_up(count, kWidestVector));
    return memory_ ? memory_ + first : nullptr;
  }
  size_t bytes() const { return count_ * sizeof(float); }

 private:
  float* memory_;
  Index count_ = 0;
};

}  // namespace kp::attention
