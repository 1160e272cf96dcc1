// What the float GEMM computes.
#pragma once

#include "gemm/float/microkernels.h"

namespace kp::gemm::floats {

// A `b` that is not stored as floats. It is converted a block at a time, in place of being packed.
class Decoder {
 public:
  // As Microkernels::widen, but it may write up to the next multiple of 16 rows. `k0` is such a multiple.
  virtual void write(Index k0, Index column, Index depth, Index columns, const Panels& to) const = 0;

  // The memory that `write` will read.
  virtual Region source_of(Index k0, Index column, Index depth, Index columns) const = 0;
};

class Batch;

// out = activation(alpha * a @ b + beta * addend), for `a` of m by k and `b` of k by n.
struct Product {
  Index m, n, k;
  Matrix a, b, out;
  Matrix addend;  // float32; no data if there is none
  float alpha, beta;
  Activation activation;
  bool packed;             // `b` is in the layout of packing.h, and its strides hold only if it is one panel
  const Decoder* decoder;  // if there is one, it replaces `b`, and the path must be kBlocked
  const Batch* stacked;    // if there is one, the rows of `a` are those of each of its products in turn
};

// Products that differ only in where their matrices start.
class Batch {
 public:
  struct Axis {
    Index size, a_stride, b_stride, out_stride;
  };

  // Clearing `axes_`, or copying a product in, would show in the time of a small call. So one may also start
  // with nothing set, and fill in `first()`.
  Batch() {}
  explicit Batch(const Product& first) : first_(first) {}

  // Adds a batch axis outside those that were added before. It may merge into the first product's rows
  // instead.
  void add_axis(Index size, Index a_stride, Index b_stride);

  // Removes an axis that is worth a loop of its own. There must be one.
  Axis take_longest_axis();

  // Makes a row times a matrix into the transposed matrix times a column, or the reverse. The results stay
  // the same.
  void transpose();

  // Whether the products along the innermost axis have the same `b`.
  bool shares_b() const { return axis_count_ && axes_[0].b_stride == 0; }

  // Makes those one product of more rows, although its rows are not evenly spaced. It then refers to
  // `stacked`.
  void stack_rows(Batch& stacked);

  Product& first() { return first_; }
  const Product& first() const { return first_; }
  Index count() const { return count_; }
  Product operator[](Index index) const;
  Index a_offset(Index index) const { return offsets_of(index).a_stride; }

 private:
  Axis take_axis(int index);
  Axis offsets_of(Index index) const;  // of one product from the first, in the fields of the strides

  Product first_;
  Index count_ = 1;
  int axis_count_ = 0;
  Axis axes_[64];  // innermost first; NumPy allows no more
};

}  // namespace kp::gemm::floats
