// Winograd's F(2 x 2, 3 x 3) in integers. Where tiles multiply 16-bit numbers anyway, the transformed pixels
// and weights fit them, and the result is exact with 16 multiplications in place of 36.

#include "ops/conv/quantized_algorithms.h"
#include "ops/conv/tiling.h"

namespace kp::conv {
namespace {

using quantized::kPanel;
using quantized::kStep;
using quantized::RowTerms;

constexpr Index kPositions = ByteFilters::kPositions;

// Each band reads all the weights, so one under kFastBand waits for memory.
constexpr Index kLowestBand = 4, kFastBand = 15, kTallestBand = 50;

constexpr Index kBlockWidth = 32;

class Band {
 public:
  Band(const Convolution& convolution, const BytePiece& piece, const IntegerTransforms& transforms, Index top,
       Index rows)
      : of_(convolution),
        piece_(piece),
        tiles_(piece.tiles.halves),
        transforms_(transforms),
        tiling_(convolution, 2),
        top_(top),
        rows_(rows),
        depth_(piece.filters.padded_channels()),
        a_step_(round_up(rows * depth_, 64) + 32),
        c_step_(rows * kBlockWidth + 16),
        spread_(kPositions * a_step_ * sizeof(int16_t)),
        sums_(kPositions * c_step_ * sizeof(int32_t)),
        pixels_(4 * rows * kBlockWidth * sizeof(int32_t)),
        terms_(4 * rows * sizeof(RowTerms)) {}

  void run(const uint8_t* blanks, Index left, Index right) const {
    spread(blanks);
    if (!piece_.requantizer.symmetric()) {
      // The weights were made signed, so 128 of their zero points is off already.
      multiply(piece_.filters.ones(), kPanel, left);
      for (Index i = 0; i < 4 * rows_; ++i) {
        const int64_t sum = pixels_.as<int32_t>()[i * kBlockWidth];
        terms_.as<RowTerms>()[i] = {.sum = sum, .excess = -128 * sum};
      }
    }
    for (Index column = left; column < right; column += kBlockWidth) {
      const Index columns = std::min(kBlockWidth, right - column);
      multiply(column, round_up(columns, kPanel), column + kBlockWidth < right ? column + kBlockWidth : left);
      write(column, columns);
    }
  }

 private:
  void spread(const uint8_t* blanks) const {
    Tiling::Place place = tiling_.place_of(top_);
    for (Index row = 0; row < rows_; ++row, tiling_.advance(place)) {
      const uint8_t* pixels[kPositions];
      tiling_.find_input(place, blanks, pixels);
      const Index in_group = row % tiles_.rows, group_top = row - in_group;
      int16_t* const to = spread_.as<int16_t>() + group_top * depth_ + in_group * kStep;
      transforms_.to_positions({pixels, 0, of_.x.channels, to, a_step_},
                               std::min(tiles_.rows, rows_ - group_top) * kStep, flip_of(of_.x.dtype),
                               piece_.requantizer.x_zero());
    }
  }

  // Leaves the upper two pixels of every tile, and then the lower two.
  void multiply(Index column, Index width, Index next_column) const {
    for (Index position = 0; position < kPositions; ++position) {
      const bool last = position + 1 == kPositions;
      const auto next = piece_.filters.transformed(last ? 0 : position + 1, last ? next_column : column);
      tiles_.multiply({.rows = rows_,
                       .panels = width / kPanel,
                       .steps = depth_ / kStep,
                       .a = reinterpret_cast<char*>(spread_.as<int16_t>() + position * a_step_),
                       .b = {piece_.filters.transformed(position, column)},
                       .c = sums_.as<int32_t>() + position * c_step_,
                       .c_step = kBlockWidth,
                       .next = quantized::region_of(next, depth_ / 2, width)});
    }
    for (Index row = 0; row < rows_; ++row) {
      int32_t *const upper = pixels_.as<int32_t>() + 2 * row * kBlockWidth, *const lower =
                                                                                upper +
                                                                                2 * rows_ * kBlockWidth;
      int32_t* const pixels[] = {upper, upper + kBlockWidth, lower, lower + kBlockWidth};
      transforms_.to_pixels({pixels, 0, width, sums_.as<int32_t>() + row * kBlockWidth, c_step_});
    }
  }

  // A run of tiles within one of their rows at a time.
  void write(Index column, Index columns) const {
    const Images& y = of_.y;
    for (Index row = 0, pixels; row < rows_; row += divide_up(pixels, 2)) {
      const Tiling::Place place = tiling_.place_of(top_ + row);
      pixels = std::min(2 * (rows_ - row), y.width - place.left);
      for (Index half = 0; half < 2 && place.top + half < y.height; ++half) {
        const Index first = 2 * (half * rows_ + row);
        const Sums sums{pixels_.as<int32_t>() + first * kBlockWidth,
                        KP_INT32,
                        kBlockWidth,
                        pixels,
                        columns,
                        piece_.requantizer.symmetric() ? nullptr : terms_.as<RowTerms>() + first};
        piece_.requantizer.write(sums, piece_.first + column,
                                 y.at<uint8_t>(place.image, place.top + half, place.left) + column,
                                 y.pixel_step);
      }
    }
  }

  const Convolution& of_;
  const BytePiece& piece_;
  const quantized::Tiles& tiles_;
  const IntegerTransforms& transforms_;
  const Tiling tiling_;
  const Index top_, rows_, depth_;
  const Index a_step_, c_step_;  // between positions, with one more cache line to keep them in different sets
  const Scratch spread_, sums_, pixels_, terms_;
};

}  // namespace

void run_winograd(const Convolution& convolution, const BytePiece& piece, const IntegerTransforms& transforms,
                  int threads) {
  const Images &x = convolution.x, &y = convolution.y;
  const Scratch blanks(x.channels);
  std::fill_n(blanks.as<uint8_t>(), x.channels, piece.requantizer.x_zero() ^ flip_of(x.dtype));
  const Index tile_bytes =
      kPositions * piece.filters.padded_channels() * 2 + (kPositions + 4) * kBlockWidth * 4;
  const Index tallest = std::clamp<Index>(host->l2_bytes / 2 / tile_bytes, kFastBand, kTallestBand);
  const Convolution::Band band{tile_bytes, 0, piece.tiles.halves.rows, kLowestBand, tallest};
  const Tasks tasks(convolution.bands_of(Tiling(convolution, 2).count(), band, threads),
                    {y.channels, kPanel, y.channels}, threads);
  tasks.run([&](Index top, Index rows, Index left, Index columns) {
    Band(convolution, piece, transforms, top, rows).run(blanks.as<uint8_t>(), left, left + columns);
  });
}

}  // namespace kp::conv
