// A quantised convolution on dynamic_quantize_matmul's tiles. They read activations in an order of their own,
// so one layer of one band at a time goes from the table into that order.

#include "ops/conv/quantized_algorithms.h"
#include "ops/conv/windows.h"

namespace kp::conv {
namespace {

using quantized::kPanel;
using quantized::kStep;
using quantized::RowTerms;

// A band's layer and sums stay in L2. Each band unpacks all the weights again.
constexpr Index kLowestBand = 10, kTallestBand = 100, kDeepestLayer = 512, kWidestTask = 512;

constexpr Index kRowsAtOnce = 16;

class Band {
 public:
  Band(const Convolution& convolution, const BytePiece& piece, const Windows<uint8_t>& windows, Index top,
       Index rows, Index width)
      : of_(convolution),
        piece_(piece),
        tiles_(piece.tiles.many),
        windows_(windows),
        top_(top),
        rows_(rows),
        depth_(round_up(piece.filters.depth(), kStep)),
        layer_(even_part(depth_, kDeepestLayer, kStep)),
        segments_(windows.depth() ? std::min(windows.segments(), layer_ / windows.depth() + 2) : 0),
        table_(segments_ * rows * sizeof(uint8_t*)),
        edges_(windows.edge_elements(rows, segments_)),
        values_(rows * layer_ * piece.tiles.element_bytes),
        terms_(rows * sizeof(RowTerms)),
        workspace_(tiles_.columns * (layer_ + kStep) * piece.tiles.element_bytes),
        sums_(rows * width * sizeof(int32_t)),
        totals_(depth_ > kDeepestIn32Bits ? rows * width * sizeof(int64_t) : 0) {}

  // Computes some columns of one group.
  void run(Index group, Index left, Index columns) {
    const Index width = round_up(columns, kPanel);
    const bool deep = depth_ > kDeepestIn32Bits;
    const ByteFilters::Matrix matrix = piece_.filters.matrix(group);
    const quantized::Lines<uint32_t>& words = matrix.words;
    std::fill_n(terms_.as<RowTerms>(), rows_, RowTerms{.zero = piece_.requantizer.x_zero() - 128});
    if (deep) std::fill_n(totals_.as<int64_t>(), rows_ * width, 0);
    const Index output = group * of_.group_outputs() + left;
    uint8_t* const out = of_.y.at<uint8_t>(0, 0, top_) + output;
    Index level = 0;
    do {
      const Index depth = std::min(layer_, depth_ - level);
      arrange(group, level, depth);
      tiles_.multiply(
          {.rows = rows_,
           .panels = width / kPanel,
           .steps = depth / kStep,
           .a = values_.as<char>(),
           .b = {.words = words.from(level / 4, left), .middle = float(matrix.lowest)},
           .c = sums_.as<void>(),
           .c_step = width,
           .addend = deep || level == 0 ? nullptr : sums_.as<void>(),
           .addend_step = width,
           .workspace = workspace_.as<void>(),
           .next = level + depth < depth_
                       ? quantized::region_of(words.from((level + depth) / 4, left), layer_ / 4, columns)
                       : matmul::Region{reinterpret_cast<uintptr_t>(out), columns, of_.y.pixel_step, rows_}});
      for (Index i = 0; deep && i < rows_ * width; ++i) totals_.as<int64_t>()[i] += sums_.as<int32_t>()[i];
      level += depth;
    } while (level < depth_);

    for (Index row = 0; piece_.seven_bits && row < rows_; ++row)
      terms_.as<RowTerms>()[row].excess =
          excess_of(terms_.as<RowTerms>()[row], piece_.filters.depth(), matrix.lowest);
    const Sums sums{deep ? totals_.as<void>() : sums_.as<void>(),
                    deep ? KP_INT64 : KP_INT32,
                    width,
                    rows_,
                    columns,
                    terms_.as<RowTerms>()};
    piece_.requantizer.write(sums, piece_.first + output, out, of_.y.pixel_step);
  }

 private:
  void arrange(Index group, Index level, Index depth) {
    if (depth == 0) return;
    const Index length = windows_.depth(), real = std::min(depth, piece_.filters.depth() - level);
    const Index first = level / length, skipped = level % length, count = divide_up(skipped + real, length);
    if (std::exchange(tabled_, level) != level)
      windows_.fill(top_, rows_, first, count, table_.as<const uint8_t*>(), rows_, edges_.as<uint8_t>());

    // A few rows are joined before any is read, since a load waits for the small stores that it spans.
    alignas(64) uint8_t joined[kRowsAtOnce][kDeepestLayer];
    const bool in_place = count == 1 && real == depth;
    const uint8_t flip = flip_of(of_.x.dtype);
    const uint8_t* const* const table = table_.as<const uint8_t*>();
    const Index offset = group * of_.group_channels(), bytes = piece_.tiles.element_bytes;
    // Past the weights' end stands the zero point, which adds nothing to a row's sum.
    for (Index i = 0; real < depth && i < kRowsAtOnce; ++i)
      std::fill(joined[i] + real, joined[i] + depth, piece_.requantizer.x_zero() ^ flip);
    for (Index top = 0, in_group = 0; top < rows_; top += kRowsAtOnce) {
      const Index rows = std::min(kRowsAtOnce, rows_ - top);
      for (Index segment = 0, done = 0; !in_place && segment < count; ++segment) {
        const Index from = segment ? 0 : skipped, part = std::min(length - from, real - done);
        for (Index i = 0; i < rows; ++i)
          copy_few(table[segment * rows_ + top + i] + offset + from, part, joined[i] + done);
        done += part;
      }
      for (Index row = top; row < top + rows;
           ++row, in_group = in_group + 1 < tiles_.rows ? in_group + 1 : 0) {
        const Index group_top = row - in_group;
        const quantized::Row place{nullptr, depth / kStep,
                                   values_.as<char>() + (group_top * depth + in_group * kStep) * bytes,
                                   std::min(tiles_.rows, rows_ - group_top), in_group};
        piece_.tiles.arrange(in_place ? table[row] + offset + skipped : joined[row - top], flip ^ 0x80, place,
                             terms_.as<RowTerms>()[row]);
      }
    }
  }

  const Convolution& of_;
  const BytePiece& piece_;
  const quantized::Tiles& tiles_;
  const Windows<uint8_t>& windows_;
  const Index top_, rows_;
  const Index depth_, layer_;  // in whole steps
  const Index segments_;       // the most that a layer touches
  const Scratch table_, edges_, values_, terms_, workspace_, sums_, totals_;
  Index tabled_ = -1;  // the level for which the table is filled
};

}  // namespace

void start_arranged(const Convolution& convolution, const BytePiece& piece) {
  piece.take_off(convolution, piece.requantizer.x_zero() - 128 + piece.tiles.offset, 0);
}

void run_arranged(const Convolution& convolution, const BytePiece& piece, int threads) {
  const Windows<uint8_t> windows(convolution, piece.requantizer.x_zero() ^ flip_of(convolution.x.dtype));
  const quantized::Tiles& tiles = piece.tiles.many;
  const Index outputs = convolution.group_outputs();
  const Index layer = std::min(piece.filters.depth() + kStep, kDeepestLayer) * piece.tiles.element_bytes;
  const Index row_bytes = layer + std::min(outputs, kWidestTask) * 4 + sizeof(RowTerms) + 4 * sizeof(void*);
  const Convolution::Band band{row_bytes, tiles.columns * layer, tiles.rows, kLowestBand, kTallestBand};
  const Tasks tasks(convolution.bands_of(convolution.y.pixels(), band, threads),
                    {outputs, tiles.columns, kWidestTask}, threads);
  tasks.run([&](Index top, Index rows, Index left, Index columns) {
    Band band(convolution, piece, windows, top, rows, round_up(columns, kPanel));
    for (Index group = 0; group < convolution.groups; ++group) band.run(group, left, columns);
  });
}

}  // namespace kp::conv
