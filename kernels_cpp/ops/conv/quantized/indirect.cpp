// Quantised indirect GEMM: the micro-kernels read the input in place, through the indirection table. There is
// one k block, so a tile's accumulators stay in registers to the end.

#include "ops/conv/indirection.h"
#include "ops/conv/quantized/algorithms.h"

namespace kp::conv::quantized {
namespace {

using gemm::quantized::kPanel;
using gemm::quantized::kUnroll;
using gemm::quantized::RowTerms;

// The MC by NC sums stay in L1. Each row block reads all the weights.
constexpr Index kMinMc = 12, kMaxMc = 96, kNc = 64;

class RowBlock {
 public:
  RowBlock(const Convolution& convolution, const BytePiece& piece, const Indirection<uint8_t>& indirection,
           Index top, Index rows)
      : convolution_(convolution),
        piece_(piece),
        top_(top),
        rows_(rows),
        has_terms_(convolution.x.dtype == KP_INT8 || !piece.requantizer.symmetric()),
        table_(indirection.segments() * rows * sizeof(uint8_t*)),
        edges_(indirection.edge_elements(rows, indirection.segments())),
        terms_(has_terms_ ? rows * sizeof(RowTerms) : 0),
        sums_(rows * kNc * sizeof(int32_t)),
        segments_{table_.as<const uint8_t*>(),    rows, indirection.segments(), 0, indirection.depth(),
                  convolution.x.dtype == KP_UINT8} {
    indirection.fill(top, rows, 0, indirection.segments(), table_.as<const uint8_t*>(), rows,
                     edges_.as<uint8_t>());
  }

  // Computes some columns of one group.
  void run(Index group, Index left, Index right) const {
    gemm::quantized::ByteSegments a = segments_;
    a.offset = group * convolution_.group_channels();
    if (has_terms_) find_terms(a);
    const gemm::quantized::Lines<uint32_t> words = piece_.filters.matrix(group).words;
    for (Index column = left; column < right; column += kNc) {
      const Index columns = std::min(kNc, right - column), width = round_up(columns, kPanel);
      const Index output = group * convolution_.group_outputs() + column;
      const Index next = column + columns < right ? column + columns : left;
      piece_.tiles.indirect.multiply(
          {.rows = rows_,
           .panels = width / kPanel,
           .unrolls = a.count * (a.length / kUnroll),
           .b = {words.from(0, column)},
           .c = sums_.as<void>(),
           .c_stride = width,
           .next = gemm::quantized::region_of(words.from(0, next), piece_.filters.depth() / 4,
                                              next == column ? 0 : std::min(kNc, right - next)),
           .segments = a});
      piece_.requantizer.write(
          {sums_.as<void>(), KP_INT32, width, rows_, columns, has_terms_ ? terms_.as<RowTerms>() : nullptr},
          piece_.first + output, convolution_.y.at<uint8_t>(0, 0, top_) + output,
          convolution_.y.pixel_stride);
    }
  }

 private:
  void find_terms(const gemm::quantized::ByteSegments& a) const {
    RowTerms* const terms = terms_.as<RowTerms>();
    piece_.tiles.sum_rows(a, rows_, terms);
    const Index zeros = piece_.filters.depth() * (piece_.requantizer.x_zero() - (a.is_unsigned ? 0 : 128));
    for (Index row = 0; row < rows_; ++row) {
      terms[row].sum -= zeros;
      terms[row].excess = a.is_unsigned ? -128 * terms[row].sum : 0;
    }
  }

  const Convolution& convolution_;
  const BytePiece& piece_;
  const Index top_, rows_;
  // False if the tiles subtract exactly the weights' zero point, which leaves nothing to correct.
  const bool has_terms_;
  const Scratch table_, edges_, terms_, sums_;
  const gemm::quantized::ByteSegments segments_;
};

}  // namespace

bool suits_indirect(const Convolution& convolution, const BytePiece& piece) {
  const Index depth = piece.filters.depth();
  return piece.tiles.indirect.multiply && convolution.group_channels() % 4 == 0 && depth > 0 &&
         depth <= kMaxKIn32Bits;
}

void start_indirect(const Convolution& convolution, const BytePiece& piece) {
  const bool is_unsigned = convolution.x.dtype == KP_UINT8;
  piece.subtract_offsets(convolution, piece.requantizer.x_zero() - (is_unsigned ? 0 : 128),
                         is_unsigned ? 128 : 0);
}

void run_indirect(const Convolution& convolution, const BytePiece& piece, int threads) {
  const Indirection<uint8_t> indirection(convolution,
                                         piece.requantizer.x_zero() ^ flip_of(convolution.x.dtype));
  const Index outputs = convolution.group_outputs();
  const Index row_bytes = indirection.segments() * sizeof(uint8_t*) +
                          indirection.edge_elements(1, indirection.segments()) + kNc * 4 + sizeof(RowTerms);
  const Convolution::RowBlock row_block{row_bytes, 0, piece.tiles.indirect.mr, kMinMc, kMaxMc};
  const Tasks tasks(convolution.row_blocks_of(convolution.y.pixels(), row_block, threads),
                    {outputs, kNc, outputs}, threads);
  tasks.run([&](Index top, Index rows, Index left, Index columns) {
    const RowBlock row_block(convolution, piece, indirection, top, rows);
    for (Index group = 0; group < convolution.groups; ++group) row_block.run(group, left, left + columns);
  });
}

}  // namespace kp::conv::quantized
