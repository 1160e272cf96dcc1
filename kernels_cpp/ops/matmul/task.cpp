#include "ops/matmul/task.h"

namespace kp::matmul {
namespace {

// Whole cache lines, and one more: rows that are a power of two apart would compete for one set of the cache.
Index padded(Index floats) { return round_up(floats, 16) + 16; }

// A block of `b`, as tiles can read it. Columns at its edge that cannot be read with the rest stand apart.
struct Pieces {
  Panels body, edge;
  Index edge_columns;
};

class Task {
 public:
  Task(const Product& product, const Micro& micro, const Blocking& blocking, const Rectangle& area)
      : product_(product),
        micro_(micro),
        blocking_(blocking),
        area_(area),
        height_(even_part(area.rows, blocking.height, micro.rows)),
        width_(std::min(area.columns, blocking.width)),
        line_(padded(blocking.depth)),
        keeps_b_(blocking.copies_b && height_ < area.rows),
        a_floats_(product.a.dtype == KP_FLOAT32 && product.a.column_step == 1 && !blocking.copies_a
                      ? 0
                      : line_ * height_),
        b_floats_(blocking.multiply == micro.stream ? area.rows * padded(width_)
                                                    : line_ * (micro.panel + (keeps_b_ ? area.columns
                                                                              : blocking.copies_b ? width_
                                                                                                  : 0))),
        c_floats_(product.out.dtype == KP_FLOAT32 ? 0 : area.rows * padded(area.columns)),
        arranged_floats_(
            micro.arrange && blocking.multiply == micro.tiles ? line_ * round_up(height_, micro.panel) : 0),
        scratch_((a_floats_ + b_floats_ + c_floats_ + arranged_floats_) * sizeof(float)) {}

  void run() const {
    const Matrix out = product_.out.from(area_.row, area_.column);
    const Matrix sums =
        c_floats_ ? Matrix{b_scratch() + b_floats_, KP_FLOAT32, padded(area_.columns), 1} : out;
    const bool needs_finish = c_floats_ || product_.activation != Activation::kNone;
    Matrix addend = first_addend(sums);
    Index level = 0;
    do {
      const Index depth = depth_at(level);
      for (Index top = 0; top < area_.rows; top += height_) {
        const Index rows = std::min(height_, area_.rows - top);
        const Matrix a = arranged(read_a(top, level, rows, depth), rows, depth);
        for (Index left = 0; left < area_.columns; left += width_) {
          const Index columns = width_at(left);
          const Matrix c = sums.from(top, left);
          const Block block{
              .rows = rows,
              .columns = columns,
              .depth = depth,
              .a = static_cast<const float*>(a.data),
              .a_step = a.row_step,
              .c = static_cast<float*>(c.data),
              .c_step = c.row_step,
              .addend = addend.data ? static_cast<const float*>(addend.from(top, left).data) : nullptr,
              .addend_step = addend.row_step,
              .alpha = product_.alpha,
              .by_panels = blocking_.by_panels,
              .workspace = b_scratch(),
              .next = block_after(level, top, left)};
          multiply(block, blocking_.copies_b ? copy_b(level, top, left) : view_b(level, left));
          if (needs_finish && level + depth == product_.k)
            micro_.finish(c, rows, columns, product_.activation, out.from(top, left));
        }
      }
      addend = sums;
      level += depth;
    } while (level < product_.k);
  }

 private:
  bool dots() const { return blocking_.multiply == micro_.dots; }
  Index depth_at(Index level) const { return std::min(blocking_.depth, product_.k - level); }
  Index width_at(Index left) const { return std::min(width_, area_.columns - left); }
  float* b_scratch() const { return scratch_.as<float>() + a_floats_; }

  // The addend as tiles can read it. One that is scaled or strided is first written into the sums.
  Matrix first_addend(const Matrix& sums) const {
    if (!product_.addend.data) return product_.addend;
    const Matrix addend = product_.addend.from(area_.row, area_.column);
    if (product_.beta == 1 && addend.column_step == 1) return addend;
    const float beta = product_.beta;
    for (Index row = 0; row < area_.rows; ++row) {
      const float* from = static_cast<const float*>(addend.from(row, 0).data);
      float* to = static_cast<float*>(sums.from(row, 0).data);
      for (Index column = 0; column < area_.columns; ++column)
        to[column] = beta * from[column * addend.column_step];
    }
    return sums;
  }

  // Float32 rows are read where they lie.
  Matrix read_a(Index top, Index level, Index rows, Index depth) const {
    const Matrix a = product_.a.from(area_.row + top, level);
    if (!a_floats_) return a;
    micro_.widen(a, rows, depth, {scratch_.as<float>(), KP_FLOAT32, line_, micro_.panel});
    return {scratch_.as<float>(), KP_FLOAT32, line_, 1};
  }

  Matrix arranged(const Matrix& a, Index rows, Index depth) const {
    if (!arranged_floats_) return a;
    float* const to = b_scratch() + b_floats_ + c_floats_;
    micro_.arrange({static_cast<const float*>(a.data), a.row_step, rows, depth, to, line_ * micro_.panel});
    return {to, KP_FLOAT32, line_ * micro_.panel, 1};
  }

  // `b` from there on, as far as it is one strided matrix: if it is packed, to the end of the panel.
  Matrix b_from(Index level, Index left) const {
    const Index column = area_.column + left;
    if (!product_.packed) return product_.b.from(level, column);
    const Matrix panel{product_.b.data, product_.b.dtype, std::min(micro_.panel, product_.n - column), 1};
    return panel.offset(column * product_.k).from(level, 0);
  }

  // The first band makes the copies, and later bands find them in place.
  Pieces copy_b(Index level, Index top, Index left) const {
    const Index depth = depth_at(level), columns = width_at(left), panel = micro_.panel;
    float* const start = b_scratch() + (keeps_b_ ? left * line_ : 0);
    const Panels copy =
        dots() ? Panels{start, KP_FLOAT32, line_, panel} : Panels{start, KP_FLOAT32, panel, line_ * panel};
    if (product_.decoder) {
      if (top == 0) product_.decoder->write(level, area_.column + left, depth, columns, copy);
      return {.body = copy};
    }
    const Index piece = product_.packed ? panel : columns;
    for (Index done = 0; top == 0 && done < columns; done += piece) {
      const Matrix from = b_from(level, left + done);
      const Panels to{start + done * line_, KP_FLOAT32, copy.row_step, copy.panel_step};
      const Index count = std::min(piece, columns - done);
      dots() ? micro_.widen(from.transposed(), count, depth, to) : micro_.widen(from, depth, count, to);
    }
    return {.body = copy};
  }

  // Tiles read whole vectors, so a last vector that is not whole is copied.
  Pieces view_b(Index level, Index left) const {
    const Matrix b = b_from(level, left);
    if (blocking_.multiply != micro_.tiles)
      return {.body = {b.data, b.dtype, dots() ? b.column_step : b.row_step}};
    const Index columns = width_at(left), panel = micro_.panel;
    Pieces pieces{.body = {b.data, b.dtype, b.row_step, product_.packed ? panel * product_.k : panel},
                  .edge_columns = columns & ((product_.packed ? panel : micro_.lanes) - 1)};
    if (pieces.edge_columns == 0) return pieces;
    const Matrix edge = b_from(level, left + columns - pieces.edge_columns);
    pieces.edge = {edge.data, edge.dtype, edge.row_step, panel};
    if (pieces.edge_columns & (micro_.lanes - 1)) {
      pieces.edge = {b_scratch(), KP_FLOAT32, panel, 0};
      micro_.widen(edge, depth_at(level), pieces.edge_columns, pieces.edge);
    }
    return pieces;
  }

  // The memory that the next block's `b` comes from.
  Region block_after(Index level, Index top, Index left) const {
    if ((left += width_) >= area_.columns) {
      left = 0;
      if ((top += height_) >= area_.rows) top = 0, level += blocking_.depth;
      if (level >= product_.k) return {};
    }
    const Index depth = depth_at(level), columns = width_at(left);
    if (keeps_b_ && top > 0)
      return {reinterpret_cast<uintptr_t>(b_scratch() + left * line_), columns * line_ * 4, 0, 1};
    if (product_.decoder) return product_.decoder->source_of(level, area_.column + left, depth, columns);
    const Matrix b = b_from(level, left);
    const Index size = size_of(b.dtype), panel_bytes = micro_.panel * size;
    const uintptr_t start = reinterpret_cast<uintptr_t>(b.data);
    if (product_.packed)
      return {start, depth * panel_bytes, product_.k * panel_bytes, divide_up(columns, micro_.panel)};
    if (b.column_step == 1) return {start, columns * size, b.row_step * size, depth};
    if (b.row_step == 1) return {start, depth * size, b.column_step * size, columns};
    return {};
  }

  void multiply(Block block, const Pieces& b) const {
    block.columns -= b.edge_columns;
    block.b = b.body;
    if (block.columns) blocking_.multiply(block);
    if (b.edge_columns == 0) return;
    block.c += block.columns;
    if (block.addend) block.addend += block.columns;
    block.columns = b.edge_columns;
    block.b = b.edge;
    block.next = {};
    micro_.tiles(block);
  }

  const Product& product_;
  const Micro& micro_;
  const Blocking& blocking_;
  const Rectangle area_;
  const Index height_, width_;
  const Index line_;    // floats from one row of a copy of `a`, or column of a copy of `b`, to the next
  const bool keeps_b_;  // whether the copies of a whole layer of `b` are kept, for later bands
  const Index a_floats_, b_floats_, c_floats_, arranged_floats_;
  const Scratch scratch_;
};

}  // namespace

void compute(const Product& product, const Micro& micro, const Blocking& blocking, const Rectangle& area) {
  Task(product, micro, blocking, area).run();
}

}  // namespace kp::matmul
