// Views of a node's tensors. Every method checks what it relies on, since a model's inputs may have any
// shape.
#pragma once

#include <array>
#include <span>
#include <string>

#include "base/arrays.h"

namespace kp::ort {

class View {
 public:
  static constexpr int kMostAxes = 8;

  View() = default;  // a tensor that is left out

  // In C order. `name` is for errors.
  View(const char* name, void* data, kp_dtype dtype, std::span<const Index> shape);

  explicit View(const kp_value& array);

  explicit operator bool() const { return dtype_ != KP_OTHER_DTYPE; }
  kp_dtype dtype() const { return dtype_; }
  int rank() const { return rank_; }
  std::span<const Index> shape() const { return {shape_.data(), size_t(rank_)}; }
  Index size() const { return element_count(value()); }
  template <class T = char>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }

  // A negative axis counts from the end.
  Index size(int axis) const { return shape_[index_of(axis)]; }
  Index stride(int axis) const { return strides_[index_of(axis)]; }

  // It points into this view.
  kp_value value() const;

  // The element at this place in C order, of a contiguous tensor of int32 or int64.
  int64_t integer(Index place) const;

  View slice(int axis, Index first, Index count) const;
  View at(Index index) const;  // along the first axis, which it drops
  View transposed(std::span<const int> order) const;
  View swapped(int axis, int other) const;
  View with_rank(int rank) const;  // by leading axes of size 1
  View broadcast(int axis, Index size) const;
  View reshaped(std::initializer_list<Index> shape) const;  // of a contiguous tensor

  // From [B, T, H * D] to [B, H, T, D]. A tensor of that form stays as it is.
  View by_head(Index heads) const;

  // -1 stands for any size.
  const View& require(std::initializer_list<Index> shape) const;
  [[noreturn]] void refuse(const std::string& expected) const;

 private:
  int index_of(int axis) const;

  const char* name_ = "";
  char* data_ = nullptr;
  kp_dtype dtype_ = KP_OTHER_DTYPE;
  int rank_ = 0;
  std::array<Index, kMostAxes> shape_{}, strides_{};
};

// Calls body(row of `to`, row of `from`) along their last axes. The other axes must be alike.
template <class Body>
void for_each_row(const View& to, const View& from, const Body& body, int axis = 0, Index to_offset = 0,
                  Index from_offset = 0) {
  if (axis + 1 >= to.rank()) return body(to.data() + to_offset, from.data() + from_offset);
  const Index count = to.size(axis), to_stride = to.stride(axis), from_stride = from.stride(axis);
  for (Index i = 0; i < count; ++i)
    for_each_row(to, from, body, axis + 1, to_offset + i * to_stride, from_offset + i * from_stride);
}

// They must have one shape and one type.
void copy(const View& from, const View& to);

}  // namespace kp::ort
