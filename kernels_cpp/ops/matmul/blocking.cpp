#include "ops/matmul/blocking.h"

#include <cstdlib>

namespace kp::matmul {
namespace {

constexpr Index kWidestTask = 4096;

// Rounding errors can all fall one way, and over more float32 terms than this they pass 2e-5.
constexpr Index kLongestRun = 1024;

// Sums that spill from L1 into L2 cost less than cutting the rows of a streamed `b` short.
constexpr Index kStreamedSums = 16384;

// Tiles convert half-precision weights as they load them. For more rows than this, one copy is cheaper.
constexpr Index kRowsWorthWidening = 128;

// How many lines of `depth` floats fill `bytes`, as a multiple of `unit`.
Index lines_in(size_t bytes, Index depth, Index unit) {
  return std::max<Index>(bytes / sizeof(float) / std::max<Index>(depth, 64) / unit, 1) * unit;
}

// The layers' sums are a run too, so a very deep product cannot have shallow layers.
Index at_least(Index depth, const Product& product) {
  return std::clamp(product.k / 256, depth, kLongestRun);
}

// Each layer reads and writes all the sums, so layers are deep: a panel's share fills an eighth of L2.
Index deep(const Product& product, const Micro& micro) {
  return at_least(std::min<Index>(host->l2_bytes / 8 / sizeof(float) / micro.panel, kLongestRun), product);
}

// Bounds the copy of one layer of `b`.
Index widest_copy(Index depth, const Micro& micro) {
  return std::min(lines_in(4 << 20, depth, micro.panel), kWidestTask);
}

// Rows of `a` that are whole pages apart fall into the same cache sets. With enough use, a copy pays.
bool crowds_the_cache(const Product& product) {
  return product.m > 12 && product.n >= 256 && product.a.row_step % 1024 == 0;
}

// A band of `a` stays in L2 while the blocks of `b` pass by.
Blocking for_packed(const Product& product, const Micro& micro) {
  const Index depth = even_part(product.k, product.m <= micro.rows ? kLongestRun : deep(product, micro), 16);
  const Index width = lines_in(host->l2_bytes / 8, depth, micro.panel);
  const bool wide_tiles = product.m <= micro.rows / 2;
  return {.multiply = micro.tiles,
          .depth = depth,
          .height = lines_in(host->l2_bytes / 2, depth, micro.rows),
          .width = wide_tiles ? round_up(width, 384) : width,  // whole tiles of 6 or 8 vectors
          .widest_task = kWidestTask,
          .copies_a = crowds_the_cache(product),
          .copies_b = product.b.dtype != KP_FLOAT32 && product.m > kRowsWorthWidening};
}

// A row-major `b` is quickest to copy in shallow, wide blocks. That matters less, the more rows use a copy.
Blocking for_copies(const Product& product, const Micro& micro) {
  const bool by_rows = product.b.column_step == 1;
  const Index depth =
      even_part(product.k,
                by_rows ? std::clamp<Index>(2 * product.m, at_least(128, product), deep(product, micro))
                        : deep(product, micro),
                16);
  const bool one_band = product.m <= lines_in(host->l2_bytes, depth, 1);  // then no copy need be kept
  return {.multiply = micro.tiles,
          .depth = depth,
          .height = one_band ? product.m : lines_in(host->l2_bytes / 2, depth, micro.rows),
          .width = lines_in(host->l2_bytes / (by_rows && product.m >= 64 ? 4 : 8), depth, micro.panel),
          .widest_task = widest_copy(depth, micro),
          .copies_a = crowds_the_cache(product),
          .copies_b = true};
}

Blocking for_small(const Product& product, const Micro& micro) {
  return {.multiply = micro.tiles,
          .depth = even_part(product.k, deep(product, micro), 16),
          .height = 16 * micro.rows,
          .width = 1024,
          .widest_task = 1024};
}

Blocking for_rows(const Product& product, const Micro& micro) {
  const Index row_bytes = std::abs(product.b.row_step) * size_of(product.b.dtype);
  if (row_bytes <= 128) return for_small(product, micro);
  if (product.m <= kFewRows) {
    const Index width = kStreamedSums / product.m / micro.panel * micro.panel;
    return {.multiply = micro.stream,
            .depth = even_part(product.k, deep(product, micro), 16),
            .height = product.m,
            .width = width,
            .widest_task = width,
            .wide_tasks = true};
  }
  // Tiles walk down `b` where it lies, unless its rows would fall into a few sets of the cache.
  if (row_bytes % 512 == 0) return for_copies(product, micro);
  return {.multiply = micro.tiles,
          .depth = even_part(product.k, at_least(48, product), 4),
          .height = 16 * micro.rows,
          .width = 1024,
          .widest_task = 1024,
          .by_panels = true,
          .wide_tasks = true};
}

// Each block of `b` stays near while the rows of `a` pass by. Tiles are 3 or 4 columns wide.
Blocking for_dots(const Product& product, const Micro& micro) {
  const Index depth = even_part(product.k, kLongestRun * 4, 64);
  const bool in_place = !product.packed && product.b.row_step == 1;
  const Index width =
      in_place && product.m <= kFewRows ? kWidestTask : lines_in(host->l2_bytes / 8, depth, 12);
  return {.multiply = micro.dots,
          .depth = depth,
          .height = lines_in(host->l2_bytes / 2, depth, 4),
          .width = product.packed ? round_up(width, micro.panel) : width,
          .widest_task = in_place ? kWidestTask : widest_copy(depth, micro),
          .copies_b = !in_place};
}

Blocking for_path(const Product& product, const Micro& micro, Path path) {
  // gemm's trans_b on a transposed view leaves `b` row-major, and not worth transposing unless it is narrow.
  const bool by_rows = product.packed || product.b.row_step != 1;
  if (path == Path::kDots && (!by_rows || product.n < micro.lanes)) return for_dots(product, micro);
  if (product.packed) return path == Path::kSmall ? for_small(product, micro) : for_packed(product, micro);
  if (path == Path::kBlocked || product.b.column_step != 1) return for_copies(product, micro);
  return path == Path::kSmall ? for_small(product, micro) : for_rows(product, micro);
}

}  // namespace

Blocking choose_blocking(const Product& product, const Micro& micro, Path path) {
  Blocking blocking = for_path(product, micro, path);
  if (blocking.multiply == micro.tiles) blocking.width = std::max(blocking.width, micro.least_width);
  if (micro.arrange) blocking.copies_a = false;
  return blocking;
}

}  // namespace kp::matmul
