// The driver of the tiles for shallow quantised convolutions, which write the result themselves.

#include "ops/conv/indirection.h"
#include "ops/conv/quantized/algorithms.h"

namespace kp::conv::quantized {
namespace {

// Each block of pixels rearranges the weights again, and must stay in the cache while the panels pass over
// it.
constexpr Index kMinMc = 48, kMaxMc = 384, kNc = 64;

}  // namespace

bool suits_shallow(const Convolution& convolution, const BytePiece& piece) {
  if (convolution.x.dtype != KP_UINT8 || !piece.requantizer.symmetric()) return false;
  const Indirection<uint8_t> indirection(convolution, 0);
  return indirection.depth() >= 4 &&
         indirection.segments() * divide_up(indirection.depth(), 4) <= ShallowBytes::kMostLines;
}

void run_shallow(const Convolution& convolution, const BytePiece& piece, ShallowBytes::Run tiles,
                 int threads) {
  const Indirection<uint8_t> indirection(convolution, piece.requantizer.x_zero());
  const Images& y = convolution.y;
  const Index segments = indirection.segments();
  const Index row_bytes = segments * sizeof(uint8_t*) + indirection.edge_elements(1, segments);
  const Convolution::RowBlock row_block{row_bytes, 0, ShallowBytes::kRows, kMinMc, kMaxMc};
  const Tasks tasks(convolution.row_blocks_of(y.pixels(), row_block, threads), {y.channels, kNc, y.channels},
                    threads);
  tasks.run([&](Index top, Index rows, Index left, Index columns) {
    const Index padded = round_up(rows, ShallowBytes::kRows);
    const Scratch scratch(segments * padded * sizeof(uint8_t*)),
        edges(indirection.edge_elements(rows, segments));
    const uint8_t** const table = scratch.as<const uint8_t*>();
    indirection.fill(top, rows, 0, segments, table, padded, edges.as<uint8_t>());
    for (Index segment = 0; segment < segments; ++segment)
      std::fill_n(table + segment * padded + rows, padded - rows, indirection.padding());
    Requantization job = piece.requantizer.job(piece.first + left, columns);
    job.rows = rows, job.out = y.at<uint8_t>(0, 0, top) + left, job.out_stride = y.pixel_stride;
    tiles({table, padded, segments, indirection.depth(), piece.filters.matrix(0).words.from(0, left),
           piece.requantizer.overflows() ? piece.requantizer.bias() + piece.first + left : nullptr},
          job);
  });
}

}  // namespace kp::conv::quantized
