// A call to matmul or gemm, in one form.
#pragma once

#include "ops/matmul/micro.h"

namespace kp::matmul {

// A `b` that is not stored as floats, and is turned into them a block at a time.
class Decoder {
 public:
  // As Micro::widen, but it may write up to the next multiple of 16 rows. `level` is such a multiple.
  virtual void write(Index level, Index column, Index depth, Index columns, const Panels& to) const = 0;

  // The memory that `write` will read.
  virtual Region source_of(Index level, Index column, Index depth, Index columns) const = 0;
};

// out = activation(alpha * a @ b + beta * addend), for `a` of m by k and `b` of k by n.
struct Product {
  Index m, n, k;
  Matrix a, b, out;
  Matrix addend;  // float32; no data if there is none
  float alpha, beta;
  Activation activation;
  bool packed;             // `b` is in the layout of packing.h, and its steps mean nothing
  const Decoder* decoder;  // if there is one, it stands for `b`, and the path must be kBlocked
};

// Products that differ only in where their matrices start.
class Batch {
 public:
  explicit Batch(const Product& only) : first_(only) {}
  static Batch of_matmul(const kp_call& call);
  static Batch of_gemm(const kp_call& call);

  const Product& first() const { return first_; }
  Index count() const { return count_; }
  Product operator[](Index index) const;

 private:
  Batch() {}  // leaves `axes_` unset: clearing it would show in a small call
  void add_axis(Index size, Index a_step, Index b_step);

  struct Axis {
    Index size, a_step, b_step;
  };
  Product first_;
  Index count_ = 1;
  int axis_count_ = 0;
  Axis axes_[64];  // innermost first; NumPy allows no more
};

// The last two axes of an array. A vector counts as one column.
Matrix matrix_of(const kp_value& array);

// The positions of the ops' parameters.
enum MatmulParameter { kA, kB, kBias, kActivation };
enum GemmParameter { kC = 2, kAlpha, kBeta, kTransA, kTransB };

}  // namespace kp::matmul
