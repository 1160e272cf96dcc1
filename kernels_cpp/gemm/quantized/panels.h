// The packed form of quantised weights, which every target reads.
//
// Columns are grouped in panels of 16. A panel is a sequence of lines, and a line has one value for each
// column. A line of weights has a 32-bit word for each column, which holds that column's next 4, 8 or 16
// weights along k, the first in the lowest bits. So a lane is a column, and no horizontal sum is needed.
// Weights of 5 and 6 bits come in bundles of lines, as below. Scales and zero points have a line for each
// quantisation block. The last panel is padded with zeros.
#pragma once

#include "base/multiples.h"
#include "gemm/float/microkernels.h"

namespace kp::gemm::quantized {

constexpr Index kPanel = 16;

// The k-unroll of every quantised micro-kernel. It is also the smallest quantisation block.
constexpr Index kUnroll = 16;

// The bits `mask` of each byte of `line` are stored in the line `host`, `shift` bits higher.
struct Piece {
  int line, mask, host, shift;
};

constexpr Piece kPiecesOf5[] = {{5, 0x07, 0, 5}, {5, 0x18, 3, 2}, {6, 0x07, 1, 5}, {6, 0x18, 4, 2},
                                {7, 0x07, 2, 5}, {7, 0x08, 3, 4}, {7, 0x10, 4, 3}};
constexpr Piece kPiecesOf6[] = {{3, 0x03, 0, 6}, {3, 0x0C, 1, 4}, {3, 0x30, 2, 2}};

// The fewest lines that hold whole k-unrolls.
//
// Weights of 5 and 6 bits are read as lines of bytes. The first kLines of those are stored as they are, and
// the others in pieces, in the bits that the first leave free. Such a line is the exclusive or of its shifted
// hosts. Their other bits get into that too, but each piece is stored so as to cancel them. So any line
// takes just one mask to unpack, and all take the same.
template <int kBits>
struct Bundle {
  static constexpr int kUnrolls = kBits == 5 ? 2 : 1, kDepth = kUnrolls * kUnroll;
  static constexpr int kLines = kDepth * kBits / 32;

  // The width of a weight once its line is read, and the number of such lines.
  static constexpr int kFieldBits = kBits == 5 || kBits == 6 ? 8 : kBits;
  static constexpr int kFieldLines = kDepth * kFieldBits / 32;

  // In an order in which no piece disturbs an earlier one.
  static constexpr int kPieceCount = kBits == 5 ? std::size(kPiecesOf5) : std::size(kPiecesOf6);
  static constexpr Piece piece(int index) { return (kBits == 5 ? +kPiecesOf5 : +kPiecesOf6)[index]; }
};

template <class T>
struct Lines {
  const T* data;
  Index panel_stride;  // in elements

  Lines from(Index line, Index column) const {
    return {data ? data + column / kPanel * panel_stride + line * kPanel + column % kPanel : data,
            panel_stride};
  }
};

// A range of k in some panels, with its scales and zero points.
struct WeightPanels {
  Lines<uint32_t> words;
  Lines<float> scales;           // null if the next are not
  Lines<uint16_t> half_scales;   // only on the streaming path
  Lines<uint8_t> integer_zeros;  // null unless the zero points are integers
  Lines<float> float_zeros;      // null unless they are floats
  float shared_zero;             // every weight's zero point, if both are null
  bool has_bfloat16_scales;

  WeightPanels from_column(Index column) const {
    return {words.from(0, column),       scales.from(0, column),
            half_scales.from(0, column), integer_zeros.from(0, column),
            float_zeros.from(0, column), shared_zero,
            has_bfloat16_scales};
  }
  bool symmetric() const { return !integer_zeros.data && !float_zeros.data; }
};

// The memory of `lines` lines of `columns` columns, to prefetch.
inline Region region_of(const Lines<uint32_t>& words, Index lines, Index columns) {
  return {reinterpret_cast<uintptr_t>(words.data), lines * kPanel * 4, words.panel_stride * 4,
          divide_up(columns, kPanel)};
}

}  // namespace kp::gemm::quantized
