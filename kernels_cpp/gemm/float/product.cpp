#include "gemm/float/product.h"

namespace kp::gemm::floats {

// Matrices that share one `b`, and whose rows are evenly spaced in `a`, merge into one product of more rows.
void Batch::add_axis(Index size, Index a_stride, Index b_stride) {
  if (size == 1) return;
  if (axis_count_ == 0 && b_stride == 0 && (first_.m == 1 || a_stride == first_.m * first_.a.row_stride)) {
    if (first_.m == 1) first_.a.row_stride = a_stride;
    first_.m *= size;
    return;
  }
  Axis* const inner = axis_count_ ? &axes_[axis_count_ - 1] : nullptr;
  if (inner && a_stride == inner->size * inner->a_stride && b_stride == inner->size * inner->b_stride) {
    inner->size *= size;
  } else {
    axes_[axis_count_++] = {size, a_stride, b_stride, count_ * first_.m * first_.n};
  }
  count_ *= size;
}

Batch::Axis Batch::take_axis(int index) {
  const Axis taken = axes_[index];
  std::copy(axes_ + index + 1, axes_ + axis_count_--, axes_ + index);
  count_ /= taken.size;
  return taken;
}

Batch::Axis Batch::take_longest_axis() {
  // The innermost one is nearest together in memory, so it is long enough with a few dozen products.
  constexpr Index kLongEnough = 32;
  int best = 0;
  for (int axis = 1; axis < axis_count_ && axes_[best].size < kLongEnough; ++axis) {
    if (axes_[axis].size > axes_[best].size) best = axis;
  }
  return take_axis(best);
}

void Batch::transpose() {
  const Matrix a = first_.a;
  first_.a = first_.b.transposed(), first_.b = a.transposed(), first_.addend = first_.addend.transposed();
  std::swap(first_.m, first_.n);
  first_.out.row_stride = first_.n;
  first_.packed = false;
  for (int axis = 0; axis < axis_count_; ++axis) std::swap(axes_[axis].a_stride, axes_[axis].b_stride);
}

void Batch::stack_rows(Batch& stacked) {
  stacked = Batch(first_);
  while (shares_b()) {
    const Axis axis = take_axis(0);
    stacked.axes_[stacked.axis_count_++] = axis;
    stacked.count_ *= axis.size;
  }
  first_.m *= stacked.count_;
  first_.stacked = &stacked;
}

Batch::Axis Batch::offsets_of(Index index) const {
  Axis offsets{};
  for (int axis = 0; axis < axis_count_; ++axis) {
    const Index position = index % axes_[axis].size;
    index /= axes_[axis].size;
    offsets.a_stride += position * axes_[axis].a_stride;
    offsets.b_stride += position * axes_[axis].b_stride;
    offsets.out_stride += position * axes_[axis].out_stride;
  }
  return offsets;
}

Product Batch::operator[](Index index) const {
  const Axis offsets = offsets_of(index);
  Product product = first_;
  product.a = product.a.offset(offsets.a_stride);
  product.b = product.b.offset(offsets.b_stride);
  product.out = product.out.offset(offsets.out_stride);
  return product;
}

}  // namespace kp::gemm::floats
