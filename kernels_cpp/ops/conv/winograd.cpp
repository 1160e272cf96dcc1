// Winograd's algorithm: a band of tiles goes to its positions, each position is a product on matmul's tiles,
// and a block of columns at a time comes back as pixels.

#include <cmath>

#include "ops/conv/algorithms.h"
#include "ops/conv/tiling.h"

namespace kp::conv {
namespace {

// Each band reads all the weights, so a lower one would wait for memory.
constexpr Index kLowestBand = 24, kTallestBand = 48;

constexpr Index kBlockWidth = 64;

// One more cache line keeps the positions in different sets of the cache.
Index padded(Index floats) { return round_up(floats, 32) + 16; }

void raise_to(std::atomic<int32_t>& largest, int32_t value) {
  for (int32_t known = largest; known < value && !largest.compare_exchange_weak(known, value);) {
  }
}

}  // namespace

void Magnitudes::note(int32_t input, int32_t output) { raise_to(input_, input), raise_to(output_, output); }

bool Magnitudes::are_safe(float largest_norm, Index size) const {
  const double input = std::bit_cast<float>(input_.load()), output = std::bit_cast<float>(output_.load());
  // At these, its error on inputs with a large offset is within the bound, and close to a direct sum's.
  const double most_cancellation = size == 4 ? 16 : 32;
  return std::isfinite(input) && std::isfinite(output) && input * largest_norm <= most_cancellation * output;
}

void run_winograd(const Convolution& convolution, const Filters& filters, Index size,
                  const Epilogue& epilogue, const Micro& micro, const matmul::Micro& tiles,
                  Magnitudes& magnitudes, int threads) {
  const Tiling tiling(convolution, size);
  const Transforms& transforms = size == 2 ? micro.two : micro.four;
  const Images& y = convolution.y;
  const Index channels = convolution.x.channels, line = round_up(channels, kWidestVector),
              positions = tiling.positions();
  const Bounds bounds(epilogue.activation);
  const Scratch blanks(channels * sizeof(float));
  std::fill_n(blanks.as<float>(), channels, 0);

  const Index tile_bytes = positions * (line + kBlockWidth) * sizeof(float);
  const Index fitting =
      std::min<Index>(convolution.rows_within_budget(tile_bytes, threads), host->l2_bytes / 2 / tile_bytes);
  const Index tallest = round_up(std::clamp(fitting, kLowestBand, kTallestBand), tiles.rows);
  const Tasks tasks({tiling.count(), tiles.rows, tallest}, {y.channels, filters.column_unit(), y.channels},
                    threads);
  tasks.run([&](Index top, Index rows, Index left, Index count) {
    const Index width = round_up(std::min(kBlockWidth, count), filters.column_unit()), right = left + count;
    const Index a_step = padded((tiles.arrange ? round_up(rows, tiles.panel) : rows) * line),
                c_step = padded(rows * width);
    const Scratch spread((positions + 1) * a_step * sizeof(float)), sums(positions * c_step * sizeof(float));
    // Arranged, each position moves to the place before its own.
    float* const a = spread.as<float>() + (tiles.arrange ? a_step : 0);
    int32_t largest_input = 0, largest_output = 0;

    Tiling::Place place = tiling.place_of(top);
    for (Index row = 0; row < rows; ++row, tiling.advance(place)) {
      const float* pixels[Tiling::kMostPositions];
      tiling.find_input(place, blanks.as<const float>(), pixels);
      largest_input =
          std::max(largest_input, transforms.to_positions({pixels, 0, channels, a + row * line, a_step}));
    }
    for (Index position = 0; tiles.arrange && position < positions; ++position)
      tiles.arrange(
          {a + position * a_step, line, rows, channels, a + (position - 1) * a_step, line * tiles.panel});

    for (Index column = left; column < right; column += width) {
      const Index columns = std::min(width, right - column);
      for (Index position = 0; position < positions; ++position) {
        const Index next_column = position + 1 < positions ? column
                                  : column + width < right ? column + width
                                                           : left;
        const matmul::Panels next = filters.transformed((position + 1) % positions, next_column);
        tiles.tiles({.rows = rows,
                     .columns = round_up(columns, kWidestVector),
                     .depth = channels,
                     .a = spread.as<float>() + position * a_step,
                     .a_step = tiles.arrange ? line * tiles.panel : line,
                     .b = filters.transformed(position, column),
                     .c = sums.as<float>() + position * c_step,
                     .c_step = width,
                     .alpha = 1,
                     .next = {reinterpret_cast<uintptr_t>(next.data), channels * tiles.panel * 4,
                              next.panel_step * 4, width / tiles.panel}});
      }
      place = tiling.place_of(top);
      for (Index row = 0; row < rows; ++row, tiling.advance(place)) {
        float* pixels[Tiling::kMostPositions];
        tiling.find_result(place, pixels);
        const Tile<float, const float> tile{pixels, column, columns, sums.as<float>() + row * width, c_step};
        largest_output = std::max(largest_output, transforms.to_pixels(tile, epilogue.bias, bounds));
        for (Index i = 0; bounds.rest != Activation::kNone && i < size * size && pixels[i]; i += size) {
          const matmul::Matrix run{pixels[i] + column, KP_FLOAT32, y.pixel_step, 1};
          micro.floats.finish(run, std::min(size, y.width - place.left), columns, bounds.rest, run);
        }
      }
    }
    magnitudes.note(largest_input, largest_output);
  });
}

}  // namespace kp::conv
