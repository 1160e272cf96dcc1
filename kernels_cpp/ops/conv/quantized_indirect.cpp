// A quantised convolution on tiles that read the input in place, through the table. A tile's sums stay in
// registers for the whole depth.

#include "ops/conv/quantized_algorithms.h"
#include "ops/conv/windows.h"

namespace kp::conv {
namespace {

using quantized::kPanel;
using quantized::kStep;
using quantized::RowTerms;

// A block's sums stay in L1. Each band reads all the weights.
constexpr Index kLowestBand = 12, kTallestBand = 96, kBlockWidth = 64;

class Band {
 public:
  Band(const Convolution& convolution, const BytePiece& piece, const Windows<uint8_t>& windows, Index top,
       Index rows)
      : of_(convolution),
        piece_(piece),
        top_(top),
        rows_(rows),
        has_terms_(convolution.x.dtype == KP_INT8 || !piece.requantizer.symmetric()),
        table_(windows.segments() * rows * sizeof(uint8_t*)),
        edges_(windows.edge_elements(rows, windows.segments())),
        terms_(has_terms_ ? rows * sizeof(RowTerms) : 0),
        sums_(rows * kBlockWidth * sizeof(int32_t)),
        segments_{table_.as<const uint8_t*>(),    rows, windows.segments(), 0, windows.depth(),
                  convolution.x.dtype == KP_UINT8} {
    windows.fill(top, rows, 0, windows.segments(), table_.as<const uint8_t*>(), rows, edges_.as<uint8_t>());
  }

  // Computes some columns of one group.
  void run(Index group, Index left, Index right) const {
    quantized::ByteSegments a = segments_;
    a.offset = group * of_.group_channels();
    if (has_terms_) find_terms(a);
    const quantized::Lines<uint32_t> words = piece_.filters.matrix(group).words;
    for (Index column = left; column < right; column += kBlockWidth) {
      const Index columns = std::min(kBlockWidth, right - column), width = round_up(columns, kPanel);
      const Index output = group * of_.group_outputs() + column;
      const Index next = column + columns < right ? column + columns : left;
      piece_.tiles.indirect.multiply(
          {.rows = rows_,
           .panels = width / kPanel,
           .steps = a.count * (a.length / kStep),
           .b = {words.from(0, column)},
           .c = sums_.as<void>(),
           .c_step = width,
           .next = quantized::region_of(words.from(0, next), piece_.filters.depth() / 4,
                                        next == column ? 0 : std::min(kBlockWidth, right - next)),
           .segments = a});
      piece_.requantizer.write(
          {sums_.as<void>(), KP_INT32, width, rows_, columns, has_terms_ ? terms_.as<RowTerms>() : nullptr},
          piece_.first + output, of_.y.at<uint8_t>(0, 0, top_) + output, of_.y.pixel_step);
    }
  }

 private:
  void find_terms(const quantized::ByteSegments& a) const {
    RowTerms* const terms = terms_.as<RowTerms>();
    piece_.tiles.sum_rows(a, rows_, terms);
    const Index zeros = piece_.filters.depth() * (piece_.requantizer.x_zero() - (a.is_unsigned ? 0 : 128));
    for (Index row = 0; row < rows_; ++row) {
      terms[row].sum -= zeros;
      terms[row].excess = a.is_unsigned ? -128 * terms[row].sum : 0;
    }
  }

  const Convolution& of_;
  const BytePiece& piece_;
  const Index top_, rows_;
  const bool has_terms_;  // they vanish where the tiles take the weights' very zero point off them
  const Scratch table_, edges_, terms_, sums_;
  const quantized::ByteSegments segments_;
};

}  // namespace

bool suits_indirect(const Convolution& convolution, const BytePiece& piece) {
  const Index depth = piece.filters.depth();
  return piece.tiles.indirect.multiply && convolution.group_channels() % 4 == 0 && depth > 0 &&
         depth <= kDeepestIn32Bits;
}

void start_indirect(const Convolution& convolution, const BytePiece& piece) {
  const bool is_unsigned = convolution.x.dtype == KP_UINT8;
  piece.take_off(convolution, piece.requantizer.x_zero() - (is_unsigned ? 0 : 128), is_unsigned ? 128 : 0);
}

void run_indirect(const Convolution& convolution, const BytePiece& piece, int threads) {
  const Windows<uint8_t> windows(convolution, piece.requantizer.x_zero() ^ flip_of(convolution.x.dtype));
  const Index outputs = convolution.group_outputs();
  const Index row_bytes = windows.segments() * sizeof(uint8_t*) +
                          windows.edge_elements(1, windows.segments()) + kBlockWidth * 4 + sizeof(RowTerms);
  const Convolution::Band band{row_bytes, 0, piece.tiles.indirect.rows, kLowestBand, kTallestBand};
  const Tasks tasks(convolution.bands_of(convolution.y.pixels(), band, threads),
                    {outputs, kBlockWidth, outputs}, threads);
  tasks.run([&](Index top, Index rows, Index left, Index columns) {
    const Band band(convolution, piece, windows, top, rows);
    for (Index group = 0; group < convolution.groups; ++group) band.run(group, left, left + columns);
  });
}

}  // namespace kp::conv
