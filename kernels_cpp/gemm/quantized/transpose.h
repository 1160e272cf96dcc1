// Packs weights into the lines of panels.h. This is baseline code in 128-bit vectors, since a layout's
// functions must run on any CPU.
#pragma once

#include "gemm/quantized/panels.h"

namespace kp::gemm::quantized {

// Columns whose bytes are contiguous, `column_stride` bytes apart, become `lines` lines of one panel.
void lines_from_columns(const uint8_t* from, Index column_stride, Index columns, Index lines, uint32_t* to);

// Each four rows of contiguous bytes, `row_stride` bytes apart, become a line in each of some whole panels.
void lines_from_rows(const uint8_t* from, Index row_stride, Index panels, Index lines, uint32_t* to,
                     Index panel_stride);

// Columns of `column_bytes` bytes each, with fields of `bits` bits, become lines with a byte for each field.
void bytes_from_fields(const uint8_t* from, Index column_bytes, Index columns, Index bits, Index first,
                       Index lines, uint8_t* to);

// Writes a field of up to 8 bits into a stream that is still zero there, as far as the stream goes.
inline void add_field(uint8_t* stream, Index bytes, Index bit, uint32_t field) {
  stream[bit / 8] |= field << bit % 8;
  if (bit / 8 + 1 < bytes) stream[bit / 8 + 1] |= field >> (8 - bit % 8);
}

// The offset of the 8-bit weight (k, column) within one panel.
inline Index byte_in_panel(Index k, Index column) {
  static_assert(std::endian::native == std::endian::little);
  return (k / 4 * kPanel + column) * 4 + k % 4;
}

}  // namespace kp::gemm::quantized
