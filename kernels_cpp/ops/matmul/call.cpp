#include "ops/matmul/call.h"

#include "ops/parameters.h"

namespace kp::matmul {
namespace {

using gemm::broadcast_matrix, gemm::Matrix, gemm::matrix_of, gemm::stride_along;
using gemm::floats::Batch, gemm::floats::Product;

// The stride of an axis of size 1 is never used, so the axis may as well count as contiguous.
void tidy(Matrix& matrix, Index rows, Index columns) {
  if (rows == 1) matrix.row_stride = 1;
  if (columns == 1) matrix.column_stride = 1;
}

void complete(Product& product, const kp_call& call) {
  tidy(product.a, product.m, product.k);
  tidy(product.b, product.k, product.n);
  product.out = {call.out->data, call.out->dtype, product.n, 1};
  product.packed = call.packed;
  product.decoder = nullptr, product.stacked = nullptr;
  // If it has only one panel, that is a row-major matrix.
  if (call.packed) product.b = {call.packed, product.b.dtype, product.n, 1};
}

}  // namespace

Batch read_matmul(const kp_call& call) {
  const kp_value &a = argument(call, Matmul::a), &b = argument(call, Matmul::b);
  Batch batch;
  Product& product = batch.first();
  product.m = size_along(a, 2), product.n = b.ndim == 1 ? 1 : size_along(b, 1), product.k = size_along(a, 1);
  product.a = broadcast_matrix(a), product.b = matrix_of(b);
  product.addend = broadcast_matrix(argument(call, Matmul::bias));
  product.alpha = product.beta = 1;
  product.activation = activation_of(argument(call, Matmul::activation));
  Index packed_stride = product.k * product.n;
  for (int axis = 3; axis <= std::max(a.ndim, b.ndim); ++axis) {
    const Index b_size = size_along(b, axis);
    const Index b_stride = b_size == 1 ? 0 : call.packed ? packed_stride : stride_along(b, axis);
    batch.add_axis(b_size == 1 ? size_along(a, axis) : b_size, stride_along(a, axis), b_stride);
    packed_stride *= b_size;
  }
  complete(product, call);
  return batch;
}

Batch read_gemm(const kp_call& call) {
  const kp_value &a = argument(call, Gemm::a), &b = argument(call, Gemm::b);
  const bool trans_a = argument(call, Gemm::trans_a).integer, trans_b = argument(call, Gemm::trans_b).integer;
  const double beta = argument(call, Gemm::beta).real;
  Batch batch;
  Product& product = batch.first();
  product.m = call.out->shape[0], product.n = call.out->shape[1], product.k = a.shape[trans_a ? 0 : 1];
  product.a = trans_a ? matrix_of(a).transposed() : matrix_of(a);
  product.b = trans_b ? matrix_of(b).transposed() : matrix_of(b);
  product.addend = beta == 0 ? Matrix{} : broadcast_matrix(argument(call, Gemm::c));
  product.alpha = static_cast<float>(argument(call, Gemm::alpha).real),
  product.beta = static_cast<float>(beta);
  product.activation = Activation::kNone;
  complete(product, call);
  return batch;
}

}  // namespace kp::matmul
