// Winograd's algorithm: a band of tiles goes to its positions, each position is a product on matmul's tiles,
// and a block of columns at a time comes back as pixels.

#include <cmath>

#include "ops/conv/algorithms.h"
#include "ops/conv/tiling.h"

namespace kp::conv {
namespace {

// Each band reads all the weights, so a lower one would wait for memory.
constexpr Index kLowestBand = 24, kTallestBand = 48;

// One more cache line keeps the positions in different sets of the cache.
Index padded(Index floats) { return round_up(floats, 32) + 16; }

void raise_to(std::atomic<int32_t>& largest, int32_t value) {
  for (int32_t known = largest; known < value && !largest.compare_exchange_weak(known, value);) {
  }
}

struct Job {
  const Convolution& of;
  const Filters& filters;
  Index size;
  const Epilogue& epilogue;
  const Micro& micro;
  const matmul::Micro& tiles;
  Magnitudes& magnitudes;
  const float* blanks;
};

// Some tiles, with a row for each.
class Band : Job {
 public:
  Band(const Job& job, Index top, Index rows)
      : Job(job),
        tiling_(of, size),
        transforms_(size == 2 ? micro.two : micro.four),
        top_(top),
        rows_(rows),
        line_(round_up(of.x.channels, kWidestVector)),
        a_step_(padded((tiles.arrange ? round_up(rows, tiles.panel) : rows) * line_)),
        spread_((tiling_.positions() + bool(tiles.arrange)) * a_step_ * sizeof(float)),
        a_(spread_.as<float>() + (tiles.arrange ? a_step_ : 0)) {}

  void spread(Index first, Index last) const {
    int32_t largest = 0;
    Tiling::Place place = tiling_.place_of(top_ + first);
    for (Index row = first; row < last; ++row, tiling_.advance(place)) {
      const float* pixels[Tiling::kMostPositions];
      tiling_.find_input(place, blanks, pixels);
      largest =
          std::max(largest, transforms_.to_positions({pixels, 0, of.x.channels, a_ + row * line_, a_step_}));
    }
    magnitudes.note(largest, 0);
  }

  // Each position moves to the place before its own.
  void arrange() const {
    for (Index position = 0; tiles.arrange && position < tiling_.positions(); ++position) {
      float* const from = a_ + position * a_step_;
      tiles.arrange({from, line_, rows_, of.x.channels, from - a_step_, line_ * tiles.panel});
    }
  }

  // The columns from `left` to `right`, `width` at a time.
  void multiply(Index left, Index right, Index width) const {
    const Index positions = tiling_.positions(), channels = of.x.channels, c_step = padded(rows_ * width);
    const Scratch sums(positions * c_step * sizeof(float));
    for (Index column = left; column < right; column += width) {
      const Index columns = std::min(width, right - column);
      for (Index position = 0; position < positions; ++position) {
        const Index next_column = position + 1 < positions ? column
                                  : column + width < right ? column + width
                                                           : left;
        const matmul::Panels next = filters.transformed((position + 1) % positions, next_column);
        tiles.tiles({.rows = rows_,
                     .columns = round_up(columns, kWidestVector),
                     .depth = channels,
                     .a = spread_.as<float>() + position * a_step_,
                     .a_step = tiles.arrange ? line_ * tiles.panel : line_,
                     .b = filters.transformed(position, column),
                     .c = sums.as<float>() + position * c_step,
                     .c_step = width,
                     .alpha = 1,
                     .next = {reinterpret_cast<uintptr_t>(next.data), channels * tiles.panel * 4,
                              next.panel_step * 4, width / tiles.panel}});
      }
      gather({nullptr, column, columns, sums.as<float>(), c_step}, width);
    }
  }

 private:
  // `tile` is the band's first, without its pixels. The others' sums follow, `width` apart.
  void gather(Tile<float, const float> tile, Index width) const {
    const Bounds bounds(epilogue.activation);
    float* pixels[Tiling::kMostPositions];
    tile.pixels = pixels;
    int32_t largest = 0;
    Tiling::Place place = tiling_.place_of(top_);
    for (Index row = 0; row < rows_; ++row, tiling_.advance(place), tile.positions += width) {
      tiling_.find_result(place, pixels);
      largest =
          std::max(largest, transforms_.to_pixels(tile, epilogue.adds ? nullptr : epilogue.bias, bounds));
      for (Index i = 0; bounds.rest != Activation::kNone && i < size * size && pixels[i]; i += size) {
        const matmul::Matrix run{pixels[i] + tile.first, KP_FLOAT32, of.y.pixel_step, 1};
        micro.floats.finish(run, std::min(size, of.y.width - place.left), tile.channels, bounds.rest, run);
      }
    }
    if (epilogue.last) magnitudes.note(0, largest);
  }

  const Tiling tiling_;
  const Transforms& transforms_;
  const Index top_, rows_, line_, a_step_;
  const Scratch spread_;
  float* const a_;
};

}  // namespace

void Magnitudes::note(int32_t input, int32_t output) { raise_to(input_, input), raise_to(output_, output); }

bool Magnitudes::are_safe(float largest_norm, Index size) const {
  const double input = std::bit_cast<float>(input_.load()), output = std::bit_cast<float>(output_.load());
  // At these, its error on inputs with a large offset is within the bound, and close to a direct sum's.
  const double most_cancellation = size == 4 ? 16 : 32;
  return std::isfinite(input) && std::isfinite(output) && input * largest_norm <= most_cancellation * output;
}

Index winograd_bytes_per_channel(const Convolution& convolution, Index size) {
  const Tiling tiling(convolution, size);
  return std::min(tiling.count(), kLowestBand) * tiling.positions() * sizeof(float);
}

void run_winograd(const Convolution& convolution, const Filters& filters, Index size,
                  const Epilogue& epilogue, const Micro& micro, const matmul::Micro& tiles,
                  Magnitudes& magnitudes, int threads) {
  const Tiling tiling(convolution, size);
  const Index channels = convolution.x.channels, outputs = convolution.y.channels;
  const Scratch blanks(channels * sizeof(float));
  std::fill_n(blanks.as<float>(), channels, 0);
  const Job job{convolution, filters, size, epilogue, micro, tiles, magnitudes, blanks.as<float>()};

  const Index tile_bytes =
      tiling.positions() * (round_up(channels, kWidestVector) + kWinogradSums) * sizeof(float);
  const auto tasks_for = [&](int own_bands) {
    const Index fitting = std::min<Index>(convolution.rows_within_budget(tile_bytes, own_bands),
                                          host->l2_bytes / 2 / tile_bytes);
    const Index tallest = round_up(std::clamp(fitting, kLowestBand, kTallestBand), tiles.rows);
    return Tasks({tiling.count(), tiles.rows, tallest}, {outputs, filters.column_unit(), outputs}, own_bands);
  };
  // Threads that have no room for a band each share one.
  const Tasks own = tasks_for(threads);
  const bool shared = own.height() > convolution.rows_within_budget(tile_bytes, threads) &&
                      outputs >= threads * kWinogradSums / 2;
  const int sharers = shared ? threads : 1;
  (shared ? tasks_for(1) : own).run([&](Index top, Index rows, Index left, Index count) {
    const Band band(job, top, rows);
    parallel_for(sharers, sharers,
                 [&](Index i) { band.spread(rows * i / sharers, rows * (i + 1) / sharers); });
    band.arrange();
    const Index part = round_up(divide_up(count, sharers), filters.column_unit());
    const Index width = round_up(std::min(kWinogradSums / std::min(sharers, 2), part), filters.column_unit());
    parallel_for(divide_up(count, part), sharers, [&](Index i) {
      band.multiply(left + i * part, left + std::min(count, (i + 1) * part), width);
    });
  });
}

}  // namespace kp::conv
