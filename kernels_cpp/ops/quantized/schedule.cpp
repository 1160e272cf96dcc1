#include "ops/quantized/schedule.h"

namespace kp::quantized {
namespace {

// Each band unpacks all the weights again, so bands are tall, unless their activations outgrow the caches.
constexpr Index kTallestBand = 256, kLowestBand = 24, kBandBytes = 2 << 20;

// Multiply-adds that pay for one more thread, and for one more task. A product of few rows waits for memory,
// and counts as taller.
constexpr double kWorkPerThread = 1 << 19, kWorkPerTask = 1 << 22;

// Tasks go to threads as they come free, so a slow core holds up only a small one.
constexpr Index kTasksPerThread = 8;

// Activations that pay for a task of their own.
constexpr Index kValuesPerTask = 1 << 13;

// The start of one of `parts` nearly equal runs of whole units.
Index start_of(Index part, Index parts, Index size, Index unit) {
  return std::min(size, divide_up(size, unit) * part / parts * unit);
}

}  // namespace

Index Job::run(int threads, Index first_row) const {
  const Index m = sizes_.m, n = sizes_.n;
  if (m == 0 || n == 0) return m;
  const double work = double(std::max<Index>(m, kFewRows)) * n * sizes_.depth;
  threads = static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, threads));

  const Index value_bytes = sizes_.depth * element_bytes_, row_bytes = value_bytes + sizes_.term_bytes;
  const Index strips = divide_up(n, tiles_.columns);
  Index height = std::clamp(kBandBytes / std::max<Index>(row_bytes, 1), kLowestBand, kTallestBand);
  if (strips < 2 * threads) height = std::min(height, round_up(divide_up(m, threads), tiles_.rows));
  height = even_part(m, height, tiles_.rows);
  const Index band_bytes = round_up(height * row_bytes, 64);
  const Index bands_at_once = std::min<Index>(divide_up(m, height), threads);
  KP_LOG_DEBUG("%td x %td x %td in bands of %td and layers of %td; threads: %d", m, sizes_.depth, n, height,
               sizes_.layer, threads);

  const Scratch scratch(bands_at_once * band_bytes);
  for (Index top = first_row; top < m; top += bands_at_once * height) {
    const Index bands = std::min(bands_at_once, divide_up(m - top, height));
    const auto band = [&](Index index) {
      char* values = scratch.as<char>() + index * band_bytes;
      const Index first = top + index * height;
      return Band{first, std::min(height, m - first), values, values + height * value_bytes};
    };
    if (threads == 1) {
      prepare(band(0), 0, band(0).rows);
      if (gave_up()) return top;
      multiply(band(0), 0, n);
      continue;
    }
    const Index pieces =
        std::clamp<Index>(height * sizes_.depth / kValuesPerTask, 1, divide_up(threads, bands));
    parallel_for(bands * pieces, threads, [&](Index task) {
      const Band own = band(task / pieces);
      prepare(own, start_of(task % pieces, pieces, own.rows, tiles_.rows),
              start_of(task % pieces + 1, pieces, own.rows, tiles_.rows));
    });
    if (gave_up()) return top;
    const double share = work * std::min(bands * height, m) / m / threads;
    const Index tasks_each = static_cast<Index>(std::clamp<double>(share / kWorkPerTask, 1, kTasksPerThread));
    const Index parts = std::min(strips, divide_up(threads * tasks_each, bands));
    parallel_for(bands * parts, threads, [&](Index task) {
      multiply(band(task % bands), start_of(task / bands, parts, n, tiles_.columns),
               start_of(task / bands + 1, parts, n, tiles_.columns));
    });
  }
  return m;
}

}  // namespace kp::quantized
