#include "gemm/float/task.h"

namespace kp::gemm::floats {
namespace {

// Whole cache lines, and one more, since rows that are a power of two apart would map to one cache set.
Index padded(Index floats) { return round_up(floats, 16) + 16; }

// A block of `b`, as the micro-kernels read it. Trailing columns that cannot be read with the body are in
// `edge`.
struct Pieces {
  Panels body, edge;
  Index edge_columns;
};

class Task {
 public:
  Task(const Product& product, const Microkernels& microkernels, const Blocking& blocking,
       const Rectangle& area)
      : product_(product),
        microkernels_(microkernels),
        blocking_(blocking),
        area_(area),
        mc_(even_part(area.rows, blocking.mc, microkernels.mr)),
        nc_(std::min(area.columns, blocking.nc)),
        line_(padded(microkernels.pair_a ? divide_up(blocking.kc, 2) : blocking.kc)),
        keeps_b_(blocking.copies_b && mc_ < area.rows),
        a_floats_(product.a.dtype == KP_FLOAT32 && product.a.column_stride == 1 && !blocking.copies_a
                      ? 0
                      : line_ * mc_),
        b_floats_(blocking.multiply == microkernels.stream
                      ? area.rows * padded(nc_)
                      : line_ * (microkernels.nr + (keeps_b_            ? area.columns
                                                    : blocking.copies_b ? nc_
                                                                        : 0))),
        c_floats_(product.out.dtype == KP_FLOAT32 ? 0 : area.rows * padded(area.columns)),
        packed_a_floats_(microkernels.pack_a && blocking.multiply == microkernels.tiles
                             ? line_ * round_up(mc_, microkernels.nr)
                             : 0),
        scratch_((a_floats_ + b_floats_ + c_floats_ + packed_a_floats_) * sizeof(float)) {}

  void run() const {
    const Matrix out = product_.out.from(area_.row, area_.column);
    const Matrix sums =
        c_floats_ ? Matrix{b_scratch() + b_floats_, KP_FLOAT32, padded(area_.columns), 1} : out;
    const bool needs_finish = c_floats_ || product_.activation != Activation::kNone;
    Matrix addend = first_addend(sums);
    Index k0 = 0;
    do {
      const Index depth = depth_at(k0);
      for (Index top = 0; top < area_.rows; top += mc_) {
        const Index rows = std::min(mc_, area_.rows - top);
        const Matrix a = packed_a(read_a(top, k0, rows, depth), rows, depth);
        for (Index left = 0; left < area_.columns; left += nc_) {
          const Index columns = width_at(left);
          const Matrix c = sums.from(top, left);
          const Pieces b = blocking_.copies_b ? copy_b(k0, top, left) : view_b(k0, left);
          Block block{
              .rows = rows,
              .columns = columns - b.edge_columns,
              .depth = depth,
              .a = static_cast<const float*>(a.data),
              .a_stride = a.row_stride,
              .b = b.body,
              .c = static_cast<float*>(c.data),
              .c_stride = c.row_stride,
              .addend = addend.data ? static_cast<const float*>(addend.from(top, left).data) : nullptr,
              .addend_stride = addend.row_stride,
              .alpha = product_.alpha,
              .by_panels = blocking_.by_panels,
              .workspace = b_scratch(),
              .next = block_after(k0, top, left)};
          multiply(block, b);
          if (needs_finish && k0 + depth == product_.k)
            microkernels_.finish(c, rows, columns, product_.activation, out.from(top, left));
        }
      }
      addend = sums;
      k0 += depth;
    } while (k0 < product_.k);
  }

 private:
  bool dots() const { return blocking_.multiply == microkernels_.dots; }
  Index depth_at(Index k0) const { return std::min(blocking_.kc, product_.k - k0); }
  Index width_at(Index left) const { return std::min(nc_, area_.columns - left); }
  float* b_scratch() const { return scratch_.as<float>() + a_floats_; }

  // The addend, as the micro-kernels read it. One that is scaled or strided is first materialised in `sums`.
  Matrix first_addend(const Matrix& sums) const {
    if (!product_.addend.data) return product_.addend;
    const Matrix addend = product_.addend.from(area_.row, area_.column);
    if (product_.beta == 1 && addend.column_stride == 1) return addend;
    const float beta = product_.beta;
    for (Index row = 0; row < area_.rows; ++row) {
      const float* from = static_cast<const float*>(addend.from(row, 0).data);
      float* to = static_cast<float*>(sums.from(row, 0).data);
      for (Index column = 0; column < area_.columns; ++column)
        to[column] = beta * from[column * addend.column_stride];
    }
    return sums;
  }

  void copy_a(const Matrix& from, Index top, Index rows, Index depth) const {
    float* const to = scratch_.as<float>() + top * line_;
    if (!microkernels_.pair_a)
      return microkernels_.widen(from, rows, depth, {to, KP_FLOAT32, line_, microkernels_.nr});
    if (!microkernels_.pair_a(from, rows, depth, to, line_)) throw TooSmallForPairs();
  }

  // Copies the rows from `first` on, from each of the stacked products that has some of them.
  void copy_stacked_a(Index first, Index k0, Index rows, Index depth) const {
    const Index each = product_.stacked->first().m;
    for (Index done = 0, count; done < rows; done += count) {
      const Index row = first + done;
      count = std::min(rows - done, each - row % each);
      copy_a(product_.a.offset(product_.stacked->a_offset(row / each)).from(row % each, k0), done, count,
             depth);
    }
  }

  // Float32 rows are read in place, unless the blocking asks for a copy.
  Matrix read_a(Index top, Index k0, Index rows, Index depth) const {
    if (product_.stacked) {
      copy_stacked_a(area_.row + top, k0, rows, depth);
    } else {
      const Matrix a = product_.a.from(area_.row + top, k0);
      if (!a_floats_) return a;
      copy_a(a, 0, rows, depth);
    }
    return {scratch_.as<float>(), KP_FLOAT32, line_, 1};
  }

  Matrix packed_a(const Matrix& a, Index rows, Index depth) const {
    if (!packed_a_floats_) return a;
    float* const to = b_scratch() + b_floats_ + c_floats_;
    microkernels_.pack_a(
        {static_cast<const float*>(a.data), a.row_stride, rows, depth, to, line_ * microkernels_.nr});
    return {to, KP_FLOAT32, line_ * microkernels_.nr, 1};
  }

  // The part of `b` from (k0, left) on that is one strided matrix. If `b` is prepacked, that ends with the
  // panel.
  Matrix b_from(Index k0, Index left) const {
    const Index column = area_.column + left;
    if (!product_.packed) return product_.b.from(k0, column);
    const Matrix panel{product_.b.data, product_.b.dtype, std::min(microkernels_.nr, product_.n - column), 1};
    return panel.offset(column * product_.k).from(k0, 0);
  }

  // The first row block packs `b`, and later ones reuse that copy.
  Pieces copy_b(Index k0, Index top, Index left) const {
    const Index depth = depth_at(k0), columns = width_at(left), panel = microkernels_.nr;
    float* const start = b_scratch() + (keeps_b_ ? left * line_ : 0);
    const Panels copy =
        dots() ? Panels{start, KP_FLOAT32, line_, panel} : Panels{start, KP_FLOAT32, panel, line_ * panel};
    if (product_.decoder) {
      if (top == 0) product_.decoder->write(k0, area_.column + left, depth, columns, copy);
      return {.body = copy};
    }
    const Index piece = product_.packed ? panel : columns;
    for (Index done = 0; top == 0 && done < columns; done += piece) {
      const Matrix from = b_from(k0, left + done);
      const Panels to{start + done * line_, KP_FLOAT32, copy.row_stride, copy.panel_stride};
      const Index count = std::min(piece, columns - done);
      if (microkernels_.pair_b) {
        if (!microkernels_.pair_b(from, depth, count, to)) throw TooSmallForPairs();
      } else {
        dots() ? microkernels_.widen(from.transposed(), count, depth, to)
               : microkernels_.widen(from, depth, count, to);
      }
    }
    return {.body = copy};
  }

  // Reads `b` in place. Tiles load whole vectors, so a partial last vector is copied and padded.
  Pieces view_b(Index k0, Index left) const {
    const Matrix b = b_from(k0, left);
    if (blocking_.multiply != microkernels_.tiles)
      return {.body = {b.data, b.dtype, dots() ? b.column_stride : b.row_stride}};
    const Index columns = width_at(left), panel = microkernels_.nr;
    Pieces pieces{.body = {b.data, b.dtype, b.row_stride, product_.packed ? panel * product_.k : panel},
                  .edge_columns = columns & ((product_.packed ? panel : microkernels_.lanes) - 1)};
    if (pieces.edge_columns == 0) return pieces;
    const Matrix edge = b_from(k0, left + columns - pieces.edge_columns);
    pieces.edge = {edge.data, edge.dtype, edge.row_stride, panel};
    if (pieces.edge_columns & (microkernels_.lanes - 1)) {
      pieces.edge = {b_scratch(), KP_FLOAT32, panel, 0};
      microkernels_.widen(edge, depth_at(k0), pieces.edge_columns, pieces.edge);
    }
    return pieces;
  }

  // The memory that the next block of `b` will be read from, to prefetch.
  Region block_after(Index k0, Index top, Index left) const {
    if ((left += nc_) >= area_.columns) {
      left = 0;
      if ((top += mc_) >= area_.rows) top = 0, k0 += blocking_.kc;
      if (k0 >= product_.k) return {};
    }
    const Index depth = depth_at(k0), columns = width_at(left);
    if (keeps_b_ && top > 0)
      return {reinterpret_cast<uintptr_t>(b_scratch() + left * line_), columns * line_ * 4, 0, 1};
    if (product_.decoder) return product_.decoder->source_of(k0, area_.column + left, depth, columns);
    const Matrix b = b_from(k0, left);
    const Index size = size_of(b.dtype), panel_bytes = microkernels_.nr * size;
    const uintptr_t start = reinterpret_cast<uintptr_t>(b.data);
    if (product_.packed)
      return {start, depth * panel_bytes, product_.k * panel_bytes, divide_up(columns, microkernels_.nr)};
    if (b.column_stride == 1) return {start, columns * size, b.row_stride * size, depth};
    if (b.row_stride == 1) return {start, depth * size, b.column_stride * size, columns};
    return {};
  }

  // `block` is that of the body, and is then changed into that of the edge.
  void multiply(Block& block, const Pieces& b) const {
    if (block.columns) blocking_.multiply(block);
    if (b.edge_columns == 0) return;
    block.c += block.columns;
    if (block.addend) block.addend += block.columns;
    block.columns = b.edge_columns;
    block.b = b.edge;
    block.next = {};
    microkernels_.tiles(block);
  }

  const Product& product_;
  const Microkernels& microkernels_;
  const Blocking& blocking_;
  const Rectangle area_;
  const Index mc_, nc_;
  // The row stride of a copy of `a`, and the floats that a copy of `b` has for each column.
  const Index line_;
  const bool keeps_b_;  // whether the packed `b` of a whole k block is kept, for later row blocks
  const Index a_floats_, b_floats_, c_floats_, packed_a_floats_;
  const Scratch scratch_;
};

}  // namespace

void compute(const Product& product, const Microkernels& microkernels, const Blocking& blocking,
             const Rectangle& area) {
  Task(product, microkernels, blocking, area).run();
}

}  // namespace kp::gemm::floats
