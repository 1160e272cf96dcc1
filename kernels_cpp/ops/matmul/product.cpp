#include "ops/matmul/product.h"

namespace kp::matmul {
namespace {

// Axes count from the end, from 1. One that is missing has size 1, as in broadcasting.
Index size_along(const kp_value& array, int axis) {
  return axis <= array.ndim ? array.shape[array.ndim - axis] : 1;
}

Index step_along(const kp_value& array, int axis) {
  if (size_along(array, axis) == 1) return 0;
  const Index bytes = array.strides[array.ndim - axis];
  return array.dtype == KP_FLOAT32 ? bytes / 4 : bytes / 2;
}

// A bias, or gemm's `c`.
Matrix broadcast(const kp_value& array) {
  if (array.kind == KP_NONE) return {};
  return {array.data, array.dtype, step_along(array, 2), step_along(array, 1)};
}

// No step is ever taken along an axis of size 1, so it may as well count as contiguous.
void tidy(Matrix& matrix, Index rows, Index columns) {
  if (rows == 1) matrix.row_step = 1;
  if (columns == 1) matrix.column_step = 1;
}

void complete(Product& product, const kp_call& call) {
  tidy(product.a, product.m, product.k);
  tidy(product.b, product.k, product.n);
  product.out = {call.out->data, call.out->dtype, product.n, 1};
  product.packed = call.packed;
  if (call.packed) product.b.data = call.packed;
}

}  // namespace

Matrix matrix_of(const kp_value& array) {
  return array.ndim == 1 ? broadcast(array).transposed() : broadcast(array);
}

Batch Batch::of_matmul(const kp_call& call) {
  const kp_value &a = argument(call, kA), &b = argument(call, kB);
  Batch batch;
  Product& product = batch.first_;
  product = {.m = size_along(a, 2),
             .n = b.ndim == 1 ? 1 : size_along(b, 1),
             .k = size_along(a, 1),
             .a = broadcast(a),
             .b = matrix_of(b),
             .addend = broadcast(argument(call, kBias)),
             .alpha = 1,
             .beta = 1,
             .activation = activation_of(argument(call, kActivation))};
  Index packed_step = product.k * product.n;
  for (int axis = 3; axis <= std::max(a.ndim, b.ndim); ++axis) {
    const Index b_size = size_along(b, axis);
    const Index b_step = b_size == 1 ? 0 : call.packed ? packed_step : step_along(b, axis);
    batch.add_axis(b_size == 1 ? size_along(a, axis) : b_size, step_along(a, axis), b_step);
    packed_step *= b_size;
  }
  complete(product, call);
  return batch;
}

Batch Batch::of_gemm(const kp_call& call) {
  const kp_value &a = argument(call, kA), &b = argument(call, kB);
  const bool trans_a = argument(call, kTransA).integer, trans_b = argument(call, kTransB).integer;
  const double beta = argument(call, kBeta).real;
  Batch batch;
  batch.first_ = {.m = call.out->shape[0],
                  .n = call.out->shape[1],
                  .k = a.shape[trans_a ? 0 : 1],
                  .a = trans_a ? matrix_of(a).transposed() : matrix_of(a),
                  .b = trans_b ? matrix_of(b).transposed() : matrix_of(b),
                  .addend = beta == 0 ? Matrix{} : broadcast(argument(call, kC)),
                  .alpha = static_cast<float>(argument(call, kAlpha).real),
                  .beta = static_cast<float>(beta),
                  .activation = Activation::kNone};
  complete(batch.first_, call);
  return batch;
}

// Matrices that share one `b` and follow each other evenly in `a` become one taller matrix.
void Batch::add_axis(Index size, Index a_step, Index b_step) {
  if (size == 1) return;
  if (axis_count_ == 0 && b_step == 0 && (first_.m == 1 || a_step == first_.m * first_.a.row_step)) {
    if (first_.m == 1) first_.a.row_step = a_step;
    first_.m *= size;
    return;
  }
  axes_[axis_count_++] = {size, a_step, b_step};
  count_ *= size;
}

Product Batch::operator[](Index index) const {
  Product product = first_;
  product.out = product.out.offset(index * product.m * product.n);
  for (int axis = 0; axis < axis_count_; ++axis) {
    const Index position = index % axes_[axis].size;
    index /= axes_[axis].size;
    product.a = product.a.offset(position * axes_[axis].a_step);
    product.b = product.b.offset(position * axes_[axis].b_step);
  }
  return product;
}

}  // namespace kp::matmul
