#include "providers/onnxruntime/attention/tensors.h"

#include <algorithm>
#include <cstring>

namespace kp::ort {
namespace {

std::string shape_in_words(std::span<const Index> shape) {
  std::string words;
  for (const Index size : shape)
    words += (words.empty() ? "" : ", ") + (size < 0 ? "any" : std::to_string(size));
  return "[" + words + "]";
}

}  // namespace

View::View(const char* name, void* data, kp_dtype dtype, std::span<const Index> shape)
    : name_(name), data_(static_cast<char*>(data)), dtype_(dtype), rank_(shape.size()) {
  if (shape.size() > kMostAxes) throw std::invalid_argument(std::string(name) + " has more than 8 axes");
  Index bytes = bytes_of(dtype);
  for (int axis = rank_ - 1; axis >= 0; --axis) {
    shape_[axis] = shape[axis], strides_[axis] = bytes;
    if (__builtin_mul_overflow(bytes, shape[axis], &bytes)) throw std::bad_alloc();
  }
}

View::View(const kp_value& array)
    : View("an argument", array.data, array.dtype, {array.shape, size_t(array.ndim)}) {
  std::copy_n(array.strides, rank_, strides_.begin());
}

kp_value View::value() const {
  if (!*this) return {.size = sizeof(kp_value), .kind = KP_NONE};
  return {sizeof(kp_value), KP_ARRAY, dtype_, rank_, data_, shape_.data(), strides_.data()};
}

int64_t View::integer(Index place) const {
  if (place >= size()) refuse("at least " + std::to_string(place + 1) + " elements");
  return dtype_ == KP_INT32 ? data<int32_t>()[place] : data<int64_t>()[place];
}

View View::slice(int axis, Index first, Index count) const {
  if (first < 0 || count < 0 || count > size(axis) - first)
    refuse("the elements " + std::to_string(first) + " to " + std::to_string(first + count) + " along axis " +
           std::to_string(axis));
  View part = *this;
  part.shape_[index_of(axis)] = count;
  if (part.size()) part.data_ += first * stride(axis);
  return part;
}

View View::at(Index index) const {
  View part = slice(0, index, 1);
  for (auto* sizes : {&part.shape_, &part.strides_}) std::shift_left(sizes->begin(), sizes->end(), 1);
  return --part.rank_, part;
}

View View::transposed(std::span<const int> order) const {
  if (order.empty()) return *this;
  if (std::ssize(order) != rank_) refuse(std::to_string(order.size()) + " axes");
  View turned = *this;
  for (int axis = 0; axis < rank_; ++axis)
    turned.shape_[axis] = size(order[axis]), turned.strides_[axis] = stride(order[axis]);
  return turned;
}

View View::swapped(int axis, int other) const {
  View turned = *this;
  for (auto* sizes : {&turned.shape_, &turned.strides_})
    std::swap((*sizes)[index_of(axis)], (*sizes)[index_of(other)]);
  return turned;
}

View View::with_rank(int rank) const {
  if (!*this) return *this;
  if (rank_ > rank) refuse("at most " + std::to_string(rank) + " axes");
  View longer = *this;
  longer.rank_ = rank, longer.shape_.fill(1), longer.strides_.fill(0);
  std::copy_n(shape_.begin(), rank_, longer.shape_.begin() + (rank - rank_));
  std::copy_n(strides_.begin(), rank_, longer.strides_.begin() + (rank - rank_));
  return longer;
}

View View::broadcast(int axis, Index wanted) const {
  if (!*this || size(axis) == wanted) return *this;
  if (size(axis) != 1) refuse("1 or " + std::to_string(wanted) + " along axis " + std::to_string(axis));
  View wider = *this;
  wider.shape_[index_of(axis)] = wanted, wider.strides_[index_of(axis)] = 0;
  return wider;
}

View View::reshaped(std::initializer_list<Index> shape) const {
  const View other(name_, data_, dtype_, shape);
  if (other.size() != size()) refuse("as many elements as " + shape_in_words(shape));
  return other;
}

View View::by_head(Index heads) const {
  if (rank_ == 4) return *this;
  if (rank_ != 3 || heads < 1 || size(2) % heads)
    refuse("4 axes, or 3 of which the last holds " + std::to_string(heads) + " heads");
  return reshaped({size(0), size(1), heads, size(2) / heads}).swapped(1, 2);
}

const View& View::require(std::initializer_list<Index> wanted) const {
  const auto fits = [](Index own, Index other) { return other < 0 || own == other; };
  if (!std::ranges::equal(shape(), wanted, fits)) refuse(shape_in_words(wanted));
  return *this;
}

void View::refuse(const std::string& expected) const {
  throw std::invalid_argument(std::string(name_) + " has the shape " + shape_in_words(shape()) +
                              "; expected " + expected);
}

int View::index_of(int axis) const {
  if (axis < -rank_ || axis >= rank_) refuse("more axes");
  return axis < 0 ? axis + rank_ : axis;
}

void copy(const View& from, const View& to) {
  if (!std::ranges::equal(from.shape(), to.shape()) || from.dtype() != to.dtype())
    from.refuse(shape_in_words(to.shape()) + ", of the type of the other inputs");
  if (!to.size()) return;
  const Index bytes = bytes_of(to.dtype());
  if (is_contiguous(from.value()) && is_contiguous(to.value())) {
    std::memmove(to.data(), from.data(), to.size() * bytes);
    return;
  }
  const Index count = to.size(-1), to_stride = to.stride(-1), from_stride = from.stride(-1);
  for_each_row(to, from, [=](char* target, const char* source) {
    if (to_stride == bytes && from_stride == bytes) return void(std::memmove(target, source, count * bytes));
    for (Index i = 0; i < count; ++i) std::memmove(target + i * to_stride, source + i * from_stride, bytes);
  });
}

}  // namespace kp::ort
