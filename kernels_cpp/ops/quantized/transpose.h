// Moves weights into lines and back. This is baseline code in 128-bit vectors, since a layout's
// functions must run on any CPU.
#pragma once

#include "ops/quantized/strip.h"

namespace kp::quantized {

// Columns whose bytes are contiguous, `column_step` bytes apart, become `lines` lines of one panel.
void lines_from_columns(const uint8_t* from, Index column_step, Index columns, Index lines, uint32_t* to);

// Each four rows of contiguous bytes, `row_step` bytes apart, become a line in each of some whole panels.
void lines_from_rows(const uint8_t* from, Index row_step, Index panels, Index lines, uint32_t* to,
                     Index panel_step);

// Columns of `column_bytes` bytes each, with fields of `bits` bits, become lines with a byte for each field.
void bytes_from_fields(const uint8_t* from, Index column_bytes, Index columns, Index bits, Index first,
                       Index lines, uint8_t* to);

// The byte of `column` at `level`, in one panel.
inline Index byte_in_panel(Index level, Index column) {
  static_assert(std::endian::native == std::endian::little);
  return (level / 4 * kPanel + column) * 4 + level % 4;
}

}  // namespace kp::quantized
