// Quantised weights as tiles read them.
//
// Columns stand in panels of 16, and a panel is a run of lines, each with one value for every column. A
// line of weights has a 32-bit word for each column, which holds the next 4, 8 or 16 weights down that
// column, the first in the lowest bits. So a lane is a column, and no sum crosses lanes. Scales and zero
// points have a line for each block. The last panel is filled up with zeros.
#pragma once

#include "ops/matmul/blocking.h"

namespace kp::quantized {

using matmul::divide_up;
using matmul::even_part;
using matmul::Matrix;
using matmul::Region;
using matmul::round_up;

constexpr Index kPanel = 16;

// Tiles take the depth in steps of this many weights, which is the smallest block.
constexpr Index kStep = 16;

template <class T>
struct Lines {
  const T* data;
  Index panel_step;  // in elements

  Lines from(Index line, Index column) const {
    return {data ? data + column / kPanel * panel_step + line * kPanel + column % kPanel : data, panel_step};
  }
};

// Some depth of adjacent panels.
struct Strip {
  Lines<uint32_t> words;
  Lines<float> scales;
  Lines<uint8_t> whole_zeros;  // the zero points are these, or
  Lines<float> float_zeros;    // these, or else
  float middle;                // all this one

  Strip from_column(Index column) const {
    return {words.from(0, column), scales.from(0, column), whole_zeros.from(0, column),
            float_zeros.from(0, column), middle};
  }
  bool symmetric() const { return !whole_zeros.data && !float_zeros.data; }
};

// The memory of the words of `columns` columns, `lines` deep.
inline Region region_of(const Lines<uint32_t>& words, Index lines, Index columns) {
  return {reinterpret_cast<uintptr_t>(words.data), lines * kPanel * 4, words.panel_step * 4,
          divide_up(columns, kPanel)};
}

}  // namespace kp::quantized
