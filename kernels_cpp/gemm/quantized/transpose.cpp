#include "gemm/quantized/transpose.h"

namespace kp::gemm::quantized {
namespace {

using Words = uint32_t __attribute__((vector_size(16)));

template <class Vector>
Vector load(const uint8_t* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class Vector>
void store(uint32_t* to, Vector vector) {
  std::memcpy(to, &vector, sizeof vector);
}

template <int kHalf, class Vector, int... kLane>
Vector interleave(Vector a, Vector b, std::integer_sequence<int, kLane...>) {
  constexpr int kLanes = sizeof...(kLane);
  return __builtin_shufflevector(a, b, (kHalf * kLanes / 2 + kLane / 2 + kLane % 2 * kLanes)...);
}

// The lower or the upper halves of two vectors, an element from each in turn.
template <int kHalf, class Vector>
Vector interleave(Vector a, Vector b) {
  return interleave<kHalf>(a, b, std::make_integer_sequence<int, sizeof a / sizeof a[0]>());
}

// Interleaves four vectors, an element from each in turn, and stores the results `to_stride` words apart.
template <class Vector>
KP_INLINE void interleave_four(const uint8_t* from, Index from_stride, uint32_t* to, Index to_stride) {
  Vector rows[4];
  KP_UNROLLED_FOR (int i = 0; i < 4; ++i) rows[i] = load<Vector>(from + i * from_stride);
  const Vector even[] = {interleave<0>(rows[0], rows[2]), interleave<1>(rows[0], rows[2])};
  const Vector odd[] = {interleave<0>(rows[1], rows[3]), interleave<1>(rows[1], rows[3])};
  KP_UNROLLED_FOR (int i = 0; i < 2; ++i) {
    store(to + 2 * i * to_stride, interleave<0>(even[i], odd[i]));
    store(to + (2 * i + 1) * to_stride, interleave<1>(even[i], odd[i]));
  }
}

}  // namespace

void lines_from_columns(const uint8_t* from, Index column_stride, Index columns, Index lines, uint32_t* to) {
  if (columns < kPanel) std::fill_n(to, lines * kPanel, 0);
  const Index whole_columns = columns & ~3, whole_lines = lines & ~3;
  for (Index column = 0; column < whole_columns; column += 4) {
    const uint8_t* source = from + column * column_stride;
    for (Index line = 0; line < whole_lines; line += 4) {
      __builtin_prefetch(source + (4 + line / 4 % 4) * column_stride + line * 4);
      interleave_four<Words>(source + line * 4, column_stride, to + line * kPanel + column, kPanel);
    }
  }
  for (Index column = 0; column < columns; ++column) {
    for (Index line = column < whole_columns ? whole_lines : 0; line < lines; ++line)
      std::memcpy(to + line * kPanel + column, from + column * column_stride + line * 4, 4);
  }
}

// The next rows are on other pages, which the hardware prefetcher does not cross.
void lines_from_rows(const uint8_t* from, Index row_stride, Index panels, Index lines, uint32_t* to,
                     Index panel_stride) {
  for (Index line = 0; line < lines; ++line, from += 4 * row_stride, to += kPanel) {
    for (Index panel = 0; panel < panels; ++panel) {
      __builtin_prefetch(from + (8 + panel % 4) * row_stride + panel * kPanel);
      interleave_four<Bytes16>(from + panel * kPanel, row_stride, to + panel * panel_stride, 4);
    }
  }
}

void bytes_from_fields(const uint8_t* from, Index column_bytes, Index columns, Index bits, Index first,
                       Index lines, uint8_t* to) {
  const uint32_t mask = (1 << bits) - 1;
  for (Index bit = first * bits, end = bit + lines * bits; bit < end;) {
    const Index byte = bit / 8, count = std::min<Index>(4, column_bytes - byte);
    uint32_t words[kPanel] = {};
    for (Index column = 0; column < columns; ++column) {
      const uint8_t* source = from + column * column_bytes + byte;
      count == 4 ? std::memcpy(&words[column], source, 4) : std::memcpy(&words[column], source, count);
    }
    for (Index shift = bit % 8; shift + bits <= 32 && bit < end; shift += bits, bit += bits, to += kPanel) {
      for (Index column = 0; column < kPanel; ++column) to[column] = words[column] >> shift & mask;
    }
  }
}

}  // namespace kp::gemm::quantized
