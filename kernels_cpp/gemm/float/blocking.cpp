#include "gemm/float/blocking.h"

#include <cstdlib>

namespace kp::gemm::floats {
namespace {

constexpr Index kWidestTask = 4096;

// The streaming path's accumulators, in floats. Letting them spill from L1 into L2 costs less than reading
// `b` in shorter runs.
constexpr Index kStreamedSums = 16384;

// Up to this depth, a tile follows all the rows of `b` at once, and its sums need not pass through memory.
constexpr Index kShallow = 16;

// Tiles convert half-precision weights as they load them. For more rows than this, converting once is
// cheaper.
constexpr Index kRowsWorthWidening = 128;

// How many rows or columns of `kc` floats fit `bytes`, rounded down to a multiple of `unit`.
Index count_fitting(size_t bytes, Index kc, Index unit) {
  return std::max<Index>(bytes / sizeof(float) / std::max<Index>(kc, 64) / unit, 1) * unit;
}

// Adding up the k blocks is itself a float32 sum, so a very large k needs a larger KC to keep that sum short.
Index kc_at_least(Index kc, const Product& product) { return std::clamp(product.k / 256, kc, kMaxKc); }

// Each k block reads and writes all of `c`, so KC is large: KC by NR floats fill an eighth of L2.
Index large_kc(const Product& product, const Microkernels& microkernels) {
  return kc_at_least(std::min<Index>(host->l2_bytes / 8 / sizeof(float) / microkernels.nr, kMaxKc), product);
}

// Bounds the packed copy of one k block of `b`.
Index widest_copy(Index kc, const Microkernels& microkernels) {
  return std::min(count_fitting(4 << 20, kc, microkernels.nr), kWidestTask);
}

// Rows of `a` that are whole pages apart map to the same cache sets. If they are read often enough, a copy
// pays.
bool aliases_in_cache(const Product& product) {
  return product.m > 12 && product.n >= 256 && product.a.row_stride % 1024 == 0;
}

// For a prepacked `b`. An MC by KC block of `a` stays in L2 while the blocks of `b` stream past it.
Blocking for_packed(const Product& product, const Microkernels& microkernels) {
  const Index kc =
      even_part(product.k, product.m <= microkernels.mr ? kMaxKc : large_kc(product, microkernels), 16);
  const Index nc = count_fitting(host->l2_bytes / 8, kc, microkernels.nr);
  const bool wide_tiles = product.m <= microkernels.mr / 2;
  return {.multiply = microkernels.tiles,
          .kc = kc,
          .mc = count_fitting(host->l2_bytes / microkernels.l2_parts, kc, microkernels.mr),
          .nc = wide_tiles ? round_up(nc, 384) : nc,  // whole tiles of 6 or 8 vectors
          .widest_task = kWidestTask,
          .copies_a = aliases_in_cache(product),
          .copies_b = product.b.dtype != KP_FLOAT32 && product.m > kRowsWorthWidening};
}

// For a `b` that is packed during the call. A row-major one packs fastest with a small KC and a large NC.
// That matters less as more rows share the packed copy.
Blocking for_copies(const Product& product, const Microkernels& microkernels) {
  const bool by_rows = product.b.column_stride == 1;
  const Index kc = even_part(
      product.k,
      by_rows ? std::clamp<Index>(2 * product.m, kc_at_least(128, product), large_kc(product, microkernels))
              : large_kc(product, microkernels),
      16);
  // Then no packed `b` need be kept for later row blocks.
  const bool one_row_block = product.m <= count_fitting(host->l2_bytes, kc, 1);
  return {.multiply = microkernels.tiles,
          .kc = kc,
          .mc = one_row_block ? product.m : count_fitting(host->l2_bytes / 2, kc, microkernels.mr),
          .nc = count_fitting(host->l2_bytes / (by_rows && product.m >= 64 ? 4 : 8), kc, microkernels.nr),
          .widest_task = widest_copy(kc, microkernels),
          .copies_a = aliases_in_cache(product),
          .copies_b = true};
}

// For micro-kernels that multiply pairs of bfloat16, whose blocks take the room of float32 ones half as deep.
Blocking for_pairs(Product product, const Microkernels& microkernels) {
  const Index k = std::exchange(product.k, std::min(divide_up(product.k, 2), kMaxKc / 2));
  if (product.packed) product.b.column_stride = 0;
  Blocking blocking = for_copies(product, microkernels);
  blocking.kc = even_part(k, std::max(2 * blocking.kc, std::min(k / 256, kMaxKc)), 32);
  return blocking;
}

Blocking for_small(const Product& product, const Microkernels& microkernels) {
  return {.multiply = microkernels.tiles,
          .kc = even_part(product.k, large_kc(product, microkernels), 16),
          .mc = 16 * microkernels.mr,
          .nc = 1024,
          .widest_task = 1024};
}

Blocking for_rows(const Product& product, const Microkernels& microkernels) {
  const Index row_bytes = std::abs(product.b.row_stride) * size_of(product.b.dtype);
  if (row_bytes <= 128 || product.k <= kShallow) return for_small(product, microkernels);
  if (product.m <= kFewRows) {
    const Index nc = kStreamedSums / product.m / microkernels.nr * microkernels.nr;
    return {.multiply = microkernels.stream,
            .kc = even_part(product.k, large_kc(product, microkernels), 16),
            .mc = product.m,
            .nc = nc,
            .widest_task = nc,
            .wide_tasks = true};
  }
  // Tiles read `b` in place. If its stride maps its rows to a few cache sets, a second row of tiles finds
  // them evicted. That costs more than a copy only where a tile reads one cache line of each row.
  if (row_bytes % 512 == 0 && product.m > microkernels.mr && microkernels.nr <= 16)
    return for_copies(product, microkernels);
  return {.multiply = microkernels.tiles,
          .kc = even_part(product.k, kc_at_least(48, product), 4),
          .mc = 16 * microkernels.mr,
          .nc = 1024,
          .widest_task = 1024,
          .by_panels = true,
          .wide_tasks = true};
}

// Each block of `b` stays in the cache while the rows of `a` stream past it. Tiles are 3 or 4 columns wide.
Blocking for_dots(const Product& product, const Microkernels& microkernels) {
  const Index kc = even_part(product.k, kMaxKc * 4, 64);
  const bool in_place = !product.packed && product.b.row_stride == 1;
  const Index nc =
      in_place && product.m <= kFewRows ? kWidestTask : count_fitting(host->l2_bytes / 8, kc, 12);
  return {.multiply = microkernels.dots,
          .kc = kc,
          .mc = count_fitting(host->l2_bytes / 2, kc, 4),
          .nc = product.packed ? round_up(nc, microkernels.nr) : nc,
          .widest_task = in_place ? kWidestTask : widest_copy(kc, microkernels),
          .copies_b = !in_place};
}

Blocking for_path(const Product& product, const Microkernels& microkernels, Path path) {
  if (microkernels.pair_a) return for_pairs(product, microkernels);
  // gemm's trans_b on a transposed view gives a row-major `b`. Transposing that for dot products pays only if
  // it is narrow.
  const bool by_rows = product.packed || product.b.row_stride != 1;
  if (path == Path::kDots && (!by_rows || product.n < microkernels.lanes))
    return for_dots(product, microkernels);
  if (product.packed)
    return path == Path::kSmall ? for_small(product, microkernels) : for_packed(product, microkernels);
  if (path == Path::kBlocked || product.b.column_stride != 1) return for_copies(product, microkernels);
  return path == Path::kSmall ? for_small(product, microkernels) : for_rows(product, microkernels);
}

}  // namespace

Blocking choose_blocking(const Product& product, const Microkernels& microkernels, Path path) {
  Blocking blocking = for_path(product, microkernels, path == Path::kNarrow ? Path::kSmall : path);
  if (blocking.multiply == microkernels.tiles) blocking.nc = std::max(blocking.nc, microkernels.min_nc);
  if (microkernels.pack_a) blocking.copies_a = false;
  if (product.stacked) blocking.copies_a = true;
  return blocking;
}

}  // namespace kp::gemm::floats
