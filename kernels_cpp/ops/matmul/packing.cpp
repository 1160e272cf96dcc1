#include "ops/matmul/packing.h"

#include <cstdlib>

namespace kp::matmul {
namespace {

// Rows are moved in bands, so that the cache lines of both sides are used up while they are near.
constexpr Index kBand = 64;

template <class T>
void copy(const Matrix& from, const Matrix& to, Index rows, Index columns) {
  const Index from_step = from.column_step, to_step = to.column_step;
  for (Index row = 0; row < rows; ++row) {
    const T* source = static_cast<const T*>(from.data) + row * from.row_step;
    T* target = static_cast<T*>(to.data) + row * to.row_step;
    if (from_step == 1 && to_step == 1) {
      std::copy_n(source, columns, target);
    } else {
      for (Index column = 0; column < columns; ++column)
        target[column * to_step] = source[column * from_step];
    }
  }
}

// The number of elements before the last two axes' matrix `index`.
Index start_of(const kp_value& b, Index index) {
  Index bytes = 0;
  for (int axis = b.ndim - 3; axis >= 0; index /= b.shape[axis--])
    bytes += index % b.shape[axis] * b.strides[axis];
  return bytes / size_of(b.dtype);
}

}  // namespace

Index panel_of(const kp_layout& layout) {
  if (layout.bytes != packed_bytes) throw std::invalid_argument("expected one of matmul's own layouts");
  return std::atoi(layout.name + std::strlen("panels"));
}

size_t packed_bytes(const kp_call* call) {
  const kp_value& b = argument(*call, kB);
  size_t bytes = size_of(b.dtype);
  for (int axis = 0; axis < b.ndim; ++axis) bytes *= b.shape[axis];
  return bytes;
}

void move_weights(const kp_call& call, bool transposed, Index panel, Direction direction) {
  const kp_value& b = argument(call, kB);
  const Index elements = packed_bytes(&call) / size_of(b.dtype);
  if (elements == 0) return;
  Index k = b.shape[std::max(b.ndim - 2, 0)], n = b.ndim == 1 ? 1 : b.shape[b.ndim - 1];
  if (transposed) std::swap(k, n);
  const Matrix first = transposed ? matrix_of(b).transposed() : matrix_of(b);
  const auto copy_elements = b.dtype == KP_FLOAT32 ? copy<uint32_t> : copy<uint16_t>;
  const Index bands = (k + kBand - 1) / kBand;

  parallel_for(elements / (k * n) * bands, elements < (1 << 18) ? 1 : call.threads, [&](Index task) {
    const Index index = task / bands, row = task % bands * kBand, rows = std::min(kBand, k - row);
    for (Index column = 0; column < n; column += panel) {
      const Index width = std::min(panel, n - column);
      const Matrix plain = first.offset(start_of(b, index)).from(row, column);
      const Matrix packed =
          Matrix{call.packed, b.dtype, width, 1}.offset((index * n + column) * k + row * width);
      direction == Direction::kPack ? copy_elements(plain, packed, rows, width)
                                    : copy_elements(packed, plain, rows, width);
    }
  });
}

}  // namespace kp::matmul
