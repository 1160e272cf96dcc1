#include "ops/matmul/driver.h"
#include <cstdlib>

namespace kp::matmul {
namespace {

#define TUNE(name, fallback) ({ const char* v = getenv(name); v ? atol(v) : (fallback); })

// Rows go through conversion, product and activation in bands, while they are in the cache.
constexpr Index kBand = 48;

// Bounds the float32 sums that a half-precision result needs.
constexpr Index kTallestTask = 32 * kBand;

Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
Index round_up(Index value, Index multiple) { return divide_up(value, multiple) * multiple; }

// The size of the fewest equal parts of at most about `limit`, as a multiple of `unit`.
Index even_part(Index size, Index limit, Index unit) {
  return size <= limit ? size : round_up(divide_up(size, divide_up(size, limit)), unit);
}

// `depth` sets the order of the sums, so it must not depend on the number of threads.
struct Blocking {
  Index depth, width;
  bool copies_b;
};

Blocking choose_blocking(const Product& product, const Micro& micro, Path path) {
  const Index k = product.k, l2_floats = host->l2_bytes / sizeof(float);
  const bool in_place = product.packed || product.b.column_step == 1;
  if (path == Path::kDots) {
    const Index depth = even_part(k, TUNE("DK", 4096), 64);
    return {depth, std::max(l2_floats / 4 / std::max<Index>(depth, 64) / 12, Index{1}) * 12, product.packed || product.b.row_step != 1};
  }
  if (path == Path::kSmall && in_place) return {even_part(k, 1024, 16), 1024, false};
  if (path == Path::kRows && product.packed) {
    return {even_part(k, TUNE("PK", 1024), 16), TUNE("PN", 128), false};
  }
  if (path == Path::kRows && in_place) return {even_part(k, TUNE("RK", 8), 8), TUNE("RN", 2048), false};
  const Index depth = even_part(k, TUNE("KC", 512), 16);
  const Index width = std::clamp<Index>(TUNE("BS", l2_floats / 2) / std::max<Index>(depth, 1), micro.panel, 1024) / micro.panel * micro.panel;
  return {depth, width, !product.packed || product.b.dtype != KP_FLOAT32};
}

// Computes a rectangle of one product's result.
class Task {
 public:
  Task(const Product& product, const Micro& micro, Path path, const Blocking& blocking, Index rows, Index columns)
      : product_(product),
        micro_(micro),
        dots_(path == Path::kDots),
        blocking_(blocking),
        rows_(rows),
        columns_(columns),
        width_(even_part(columns, blocking.width, micro.panel)),
        padded_depth_(round_up(blocking.depth, 16) + 16),
        b_floats_(padded_depth_ * (blocking.copies_b ? round_up(width_, micro.panel) : micro.panel)),
        a_floats_(product.a.dtype == KP_FLOAT32 && product.a.column_step == 1 ? 0 : padded_depth_ * kBand),
        c_floats_(product.out.dtype == KP_FLOAT32 ? 0 : rows * width_),
        scratch_((b_floats_ + a_floats_ + c_floats_) * sizeof(float)) {}

  void run(Index row, Index column) const {
    for (Index done = 0; done < columns_; done += width_) {
      const Index columns = std::min(width_, columns_ - done);
      const Matrix out = product_.out.from(row, column + done);
      const Matrix sums = c_floats_ ? Matrix{scratch() + b_floats_ + a_floats_, KP_FLOAT32, width_, 1} : out;
      Matrix addend = first_addend(row, column + done, columns, sums);
      Index level = 0;
      do {
        const Index depth = std::min(blocking_.depth, product_.k - level);
        const Pieces b = read_b(level, column + done, depth, columns);
        const Matrix a = product_.a.from(row, level);
        level += depth;
        const bool finishes = level == product_.k && (c_floats_ || product_.activation != Activation::kNone);
        const Index band = a_floats_ || finishes || b.edge_columns ? kBand : rows_;
        for (Index top = 0; top < rows_; top += band) {
          const Index rows = std::min(band, rows_ - top);
          multiply(a.from(top, 0), b, rows, depth, addend.data ? addend.from(top, 0) : addend, sums.from(top, 0));
          if (finishes) micro_.finish(sums.from(top, 0), rows, columns, product_.activation, out.from(top, 0));
        }
        addend = sums;
      } while (level < product_.k);
    }
  }

 private:
  // A block of `b`. Columns at its edge that cannot be read with the others stand apart.
  struct Pieces {
    Panels body, edge;
    Index body_columns, edge_columns;
  };

  float* scratch() const { return scratch_.as<float>(); }

  // The addend as tiles can read it. One that is scaled or strided is first written into the sums.
  Matrix first_addend(Index row, Index column, Index columns, const Matrix& sums) const {
    if (!product_.addend.data) return product_.addend;
    const Matrix addend = product_.addend.from(row, column);
    if (product_.beta == 1 && addend.column_step == 1) return addend;
    for (Index r = 0; r < rows_; ++r) {
      const float* from = static_cast<const float*>(addend.from(r, 0).data);
      float* to = static_cast<float*>(sums.from(r, 0).data);
      for (Index c = 0; c < columns; ++c) to[c] = product_.beta * from[c * addend.column_step];
    }
    return sums;
  }

  // `b` from (level, column), as far as its memory is one strided matrix: if packed, within the panel.
  Matrix b_from(Index level, Index column) const {
    if (!product_.packed) return product_.b.from(level, column);
    const Index start = column / micro_.panel * micro_.panel, width = std::min(micro_.panel, product_.n - start);
    return Matrix{product_.b.data, product_.b.dtype, width, 1}.offset(start * product_.k).from(level, column - start);
  }

  Pieces read_b(Index level, Index column, Index depth, Index columns) const {
    const Index panel = micro_.panel;
    if (blocking_.copies_b) {
      Panels copy{scratch(), KP_FLOAT32, dots_ ? padded_depth_ : panel, dots_ ? panel : depth * panel};
      const Index piece = product_.packed ? panel : columns;
      for (Index done = 0; done < columns; done += piece) {
        const Matrix from = b_from(level, column + done);
        const Index count = std::min(piece, columns - done);
        Panels to = copy;
        to.data = scratch() + done * (dots_ ? padded_depth_ : depth);
        dots_ ? micro_.widen(from.transposed(), count, depth, to) : micro_.widen(from, depth, count, to);
      }
      return {.body = copy, .body_columns = columns};
    }
    const Matrix b = b_from(level, column);
    if (dots_) return {.body = {b.data, b.dtype, b.column_step}, .body_columns = columns};

    const Index edge_columns = columns & ((product_.packed ? panel : micro_.lanes) - 1);
    Pieces pieces{{b.data, b.dtype, b.row_step, product_.packed ? panel * product_.k : panel}, {}, columns - edge_columns, edge_columns};
    if (edge_columns) {
      const Matrix edge = b_from(level, column + pieces.body_columns);
      pieces.edge = {edge.data, edge.dtype, edge.row_step, panel};
      if (edge_columns & (micro_.lanes - 1)) {
        pieces.edge = {scratch(), KP_FLOAT32, panel, 0};
        micro_.widen(edge, depth, edge_columns, pieces.edge);
      }
    }
    return pieces;
  }

  void multiply(Matrix a, const Pieces& b, Index rows, Index depth, const Matrix& addend, const Matrix& sums) const {
    if (a_floats_) {
      const Panels copy{scratch() + b_floats_, KP_FLOAT32, padded_depth_, micro_.panel};
      micro_.widen(a, rows, depth, copy);
      a = {copy.data, KP_FLOAT32, copy.row_step, 1};
    }
    Block block{rows, b.body_columns, depth, static_cast<const float*>(a.data), a.row_step, b.body,
                static_cast<float*>(sums.data), sums.row_step, static_cast<const float*>(addend.data), addend.row_step, product_.alpha};
    if (b.body_columns) (dots_ ? micro_.dots : micro_.multiply)(block);
    if (!b.edge_columns) return;
    block.columns = b.edge_columns;
    block.b = b.edge;
    block.c += b.body_columns;
    if (block.addend) block.addend += b.body_columns;
    micro_.multiply(block);
  }

  const Product& product_;
  const Micro& micro_;
  const bool dots_;
  const Blocking blocking_;
  const Index rows_, columns_, width_, padded_depth_, b_floats_, a_floats_, c_floats_;
  const Scratch scratch_;
};

}  // namespace

void run(const Batch& batch, const Micro& micro, Path path, int threads) {
  const Product& first = batch.first();
  if (first.m == 0 || first.n == 0) return;
  const Blocking blocking = choose_blocking(first, micro, path);
  const double work = double(batch.count()) * std::max<Index>(first.m, 4) * first.n * first.k;
  threads = static_cast<int>(std::clamp<double>(work / (1 << 18), 1, threads));
  Index height = even_part(first.m, kTallestTask, kBand), width = first.n;
  if (threads > 1) {
    const Index wanted = divide_up(threads * TUNE("TT", 4), batch.count());
    width = round_up(divide_up(first.n, wanted), micro.panel);
  }
  const Index down = divide_up(first.m, height), across = divide_up(first.n, width);
  KP_LOG_DEBUG("%td products of %td x %td x %td in blocks of depth %td, as %td tasks on %d threads", batch.count(), first.m, first.k, first.n, blocking.depth, batch.count() * down * across, threads);
  parallel_for(batch.count() * down * across, threads, [&](Index task) {
    const Product product = batch[task / (down * across)];
    const Index row = task / across % down * height, column = task % across * width;
    Task(product, micro, path, blocking, std::min(height, product.m - row), std::min(width, product.n - column)).run(row, column);
  });
}

}  // namespace kp::matmul
