#include "gemm/float/narrow_operands.h"

#include <cstdlib>
#include <tuple>

#include "base/multiples.h"

namespace kp::gemm::floats {
namespace {

// From this length on, a run repays vector code of its own.
constexpr Index kLongRun = 8;

// The spacing of the elements in row-major order, if it is even throughout. Otherwise 0.
Index even_spacing(const Matrices& from) {
  const Matrix& first = from.first;
  const Index spacing = from.columns > 1 ? first.column_stride : from.rows > 1 ? first.row_stride : from.next;
  const bool even = (from.rows == 1 || first.row_stride == from.columns * spacing) &&
                    (from.count == 1 || from.next == from.rows * from.columns * spacing);
  return even ? spacing : 0;
}

// Makes them dense and row-major. The innermost loop is over the longer of the two outer axes.
template <class T>
void gather(const Matrices& from, void* to) {
  struct Loop {
    Index size, from_stride, to_stride;
  };
  Loop inner{from.count, from.next, from.rows * from.columns},
      outer{from.rows, from.first.row_stride, from.columns};
  if (inner.size < outer.size) std::swap(inner, outer);
  for (Index j = 0; j < outer.size; ++j) {
    for (Index column = 0; column < from.columns; ++column) {
      const T* source = static_cast<const T*>(from.first.from(0, column).data) + j * outer.from_stride;
      T* target = static_cast<T*>(to) + j * outer.to_stride + column;
      for (Index i = 0; i < inner.size; ++i) target[i * inner.to_stride] = source[i * inner.from_stride];
    }
  }
}

}  // namespace

Method method_for(const Product& product, Index lanes) {
  const Index m = product.m, n = product.n, k = product.k;
  const Matrix &a = product.a, &b = product.b;
  // Rows of up to four values are cheap to deinterleave. With one column, the short dot products do that.
  const bool has_columns =
      a.row_stride == 1 || (n > 1 && k <= 4 && a.column_stride == 1 && a.row_stride == k);
  if (has_columns && n <= kTallColumns && m > std::max<Index>(n, 4) && m * k >= 128) return Method::kTall;
  const bool has_rows = a.column_stride == 1 || m == 1;
  if (n == 1 && !(has_rows && m >= kFewRows && k >= 32))
    return k >= kLongRun || (has_rows && m >= 64) ? Method::kOneColumn : Method::kNarrow;
  if (b.row_stride == 1 && k >= 24 && (k >= m * n / 2 || n <= kTallColumns)) return Method::kDots;
  // Transposing `b` pays if it is dense, or if several rows use it.
  if (has_rows && n <= kTallColumns && k >= 4 + 6 * n && (m >= kFewRows || b.row_stride == n))
    return Method::kDots;
  return n >= 2 * lanes && m * k >= 8 ? Method::kTiles : Method::kNarrow;
}

Form form_of_a(const Product& product, Method method) {
  const Matrix& a = product.a;
  const bool is_float = a.dtype == KP_FLOAT32;
  if (method == Method::kTall) return is_float && a.row_stride == 1 ? Form::kInPlace : Form::kByColumns;
  if (method != Method::kNarrow) return is_float && a.column_stride == 1 ? Form::kInPlace : Form::kByRows;
  if (is_float) return Form::kInPlace;
  return product.m > 1 && std::abs(a.row_stride) < std::abs(a.column_stride) ? Form::kByColumns
                                                                             : Form::kByRows;
}

Form form_of_b(const Product& product, Method method) {
  const Matrix& b = product.b;
  const bool is_float = b.dtype == KP_FLOAT32;
  if (method == Method::kDots) return is_float && b.row_stride == 1 ? Form::kInPlace : Form::kByColumns;
  return is_float && (method == Method::kOneColumn ? b.row_stride : b.column_stride) == 1 ? Form::kInPlace
                                                                                          : Form::kByRows;
}

// Padding at most doubles a long run. Half precision may first be gathered behind the floats.
Index floats_to_stage(Index count, Index rows, Index columns) {
  return 2 * round_up(count * rows * columns + kWidestVector, kWidestVector);
}

Staged Stager::copy(Matrices from) {
  if (from.next == 0) from.count = 1;
  const auto place = [](const Matrices& each) {
    return std::tuple(each.first.data, each.count, each.rows, each.columns);
  };
  if (place(from) == place(copied_)) return staged_;
  copied_ = from;
  if (form_ == Form::kByRows) return staged_ = {copy_by_rows(from), 1};
  const Stack<const float> columns =
      copy_by_rows({from.first.transposed(), from.count, from.columns, from.rows, from.next});
  return staged_ = {{columns.data, 1, columns.next}, columns.row_stride};
}

Stack<const float> Stager::copy_by_rows(const Matrices& from) const {
  const Index size = from.count * from.rows * from.columns;
  const auto widen_run = [&](const Matrix& run) {
    microkernels_.widen(run, 1, size, {scratch_, KP_FLOAT32, 0, microkernels_.nr});
  };
  Index pitch = from.columns;
  if (const Index spacing = even_spacing(from)) {
    widen_run({from.first.data, from.first.dtype, 0, spacing});
  } else if (from.columns >= kLongRun && (from.first.column_stride == 1 || from.rows * from.columns >= 64)) {
    pitch = round_up(from.columns, microkernels_.lanes);
    const Panels rows{scratch_, KP_FLOAT32, pitch, microkernels_.nr};
    if (from.rows == 1)
      microkernels_.widen({from.first.data, from.first.dtype, from.next, from.first.column_stride},
                          from.count, from.columns, rows);
    for (Index i = 0; from.rows > 1 && i < from.count; ++i) {
      microkernels_.widen(from.first.offset(i * from.next), from.rows, from.columns,
                          {scratch_ + i * from.rows * pitch, KP_FLOAT32, pitch, microkernels_.nr});
    }
  } else if (from.first.dtype == KP_FLOAT32) {
    gather<float>(from, scratch_);
  } else {
    float* const halves = scratch_ + round_up(size, kWidestVector);
    gather<uint16_t>(from, halves);
    widen_run({halves, from.first.dtype, 0, 1});
  }
  return {scratch_, pitch, from.count == 1 ? 0 : from.rows * pitch};
}

}  // namespace kp::gemm::floats
