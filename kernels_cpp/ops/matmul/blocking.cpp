#include "ops/matmul/blocking.h"
#include <cstdlib>

namespace kp::matmul {
namespace {

inline long TUNE(const char* name, long fallback) { const char* v = getenv(name); return v ? atol(v) : fallback; }

// How many lines of `depth` floats fill `bytes`, as a multiple of `unit`.
Index lines_in(size_t bytes, Index depth, Index unit) {
  return std::max<Index>(bytes / sizeof(float) / std::max<Index>(depth, 64) / unit, 1) * unit;
}

Blocking for_dots(const Product& product, const Micro& micro) {
  const Index depth = even_part(product.k, TUNE("DK", 4096), 64);
  return {.depth = depth, .height = lines_in(host->l2_bytes / 2, depth, 4), .width = round_up(lines_in(TUNE("DB", host->l1_bytes), depth, 12), product.packed ? micro.panel : 1), .widest_task = 4096,
          .dots = true, .copies_b = product.packed || product.b.row_step != 1};
}

Blocking for_packed(const Product& product, const Micro& micro) {
  const Index depth = even_part(product.k, TUNE("KC", 1024), 16);
  const Index width = std::max(lines_in(TUNE("BS", host->l2_bytes / 8), depth, micro.panel), product.m <= 3 ? TUNE("PN", 384) : 0);
  return {.depth = depth, .height = lines_in(TUNE("AS", host->l2_bytes / 2), depth, micro.rows), .width = width, .widest_task = 4096,
          .copies_b = product.b.dtype != KP_FLOAT32 && product.m > TUNE("HM", 48)};
}

Blocking for_copies(const Product& product, const Micro& micro) {
  const bool by_rows = product.b.column_step == 1;
  const Index depth = even_part(product.k, TUNE("KC", by_rows ? std::clamp<Index>(2 * product.m, 64, 1024) : 1024), 16);
  return {.depth = depth, .height = lines_in(TUNE("AS", host->l2_bytes / 2), depth, micro.rows),
          .width = lines_in(TUNE("BS", host->l2_bytes / (by_rows ? 4 : 8)), depth, micro.panel), .widest_task = TUNE("TW", 1024), .copies_b = true, .by_panels = bool(TUNE("BP", 0)), .sums_apart = bool(TUNE("SA", 0))};
}

Blocking for_rows(const Product& product, const Micro& micro) {
  if (product.m <= micro.rows) {
    const Index width = lines_in(TUNE("RN", host->l1_bytes / 2) * 64, product.m * 64, 128);
    return {.depth = even_part(product.k, TUNE("RK", 8), 4), .height = product.m, .width = width, .widest_task = width, .sums_apart = bool(TUNE("SA", 1))};
  }
  if (product.b.row_step * size_of(product.b.dtype) % 512 == 0) return for_copies(product, micro);
  return {.depth = even_part(product.k, TUNE("RK", 48), 4), .height = 96, .width = 1024, .widest_task = 1024, .by_panels = true, .sums_apart = bool(TUNE("SA", 0))};
}

}  // namespace

Blocking choose_blocking(const Product& product, const Micro& micro, Path path) {
  if (path == Path::kDots) return for_dots(product, micro);
  const bool in_place = product.packed || product.b.column_step == 1;
  if (path == Path::kSmall && in_place) return {.depth = even_part(product.k, 1024, 16), .height = 96, .width = 1024, .widest_task = 1024};
  if (product.packed) return for_packed(product, micro);
  return path == Path::kRows && in_place ? for_rows(product, micro) : for_copies(product, micro);
}

}  // namespace kp::matmul
