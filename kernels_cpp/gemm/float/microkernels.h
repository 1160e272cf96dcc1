// The float GEMM's micro-kernels: all that its driver needs from a target. No vector type crosses this
// interface, and no micro-kernel allocates, logs or starts threads.
#pragma once

#include "base/activation.h"
#include "gemm/lookahead.h"
#include "gemm/matrix.h"

#include "simd/types.h"

namespace kp::gemm::floats {

// An indirect `a`, read through a table of pointers. Row r is `count` segments, and segment s of it starts at
//   table[s * stride + r] + offset.
struct Segments {
  const float* const* table;
  Index stride, count, offset;
};

// One call of a micro-kernel: c = alpha * a @ b + addend, for `a` of rows by depth and `b` of depth by
// columns.
struct Block {
  Index rows, columns, depth;
  const float* a;
  Index a_stride;
  Panels b;
  float* c;
  Index c_stride;
  const float* addend;  // null, one row with a stride of 0, or `c` itself
  Index addend_stride;
  float alpha;
  bool by_panels;     // loop over the panels outside the rows, in place of inside them
  float* workspace;   // for `stream`: as large as `c`, with rows padded to whole vectors
  Region next;        // what to prefetch meanwhile
  Segments segments;  // for `indirect`, in place of `a`; `depth` is then one segment's
};

// Matrices that lie `next` elements apart.
template <class T>
struct Stack {
  T* data;
  Index row_stride, next;

  void advance(Index elements) {
    if (data) data += elements;
  }
};

// One call of `narrow`: c = alpha * a @ b + addend, for each of `count` products. The depth is at least 1.
struct NarrowBlock {
  Index count, rows, columns, depth;
  Stack<const float> a, b, addend;  // the addend may have no data, or be `c` itself
  Index a_column_stride;
  Stack<float> c;
  float alpha;
};

// Up to this many columns, `narrow` lays the rows of a product along the lanes, if they are contiguous in
// `a`.
constexpr int kTallColumns = 8;

// Float32 rows of `a`, and where `pack_a` puts them: in the panels that their transpose would have as a `b`.
struct PackingOfA {
  const float* a;
  Index a_stride, rows, depth;
  float* to;
  Index panel_stride;
  Segments segments;  // replaces `a` if it has a table, as in Block
};

// The most rows that `stream` and `dots` compute in one pass over `b`.
constexpr int kFewRows = 4;

// The order of an element's additions depends neither on the size of its block nor on its place there. So the
// thread count cannot change the rounding.
struct Microkernels {
  Index lanes, mr, nr;  // the floats in a vector; the rows and columns of a full tile

  // Three ways to compute a block. `tiles` reads `b` up to the next multiple of `lanes` columns.
  void (*tiles)(const Block&);
  void (*stream)(const Block&);  // for a row-major `b`, and at most kFewRows rows
  void (*dots)(const Block&);    // `b` is transposed: each of its rows is a column of the product

  // `tiles` for an indirect `a` and a float32 `b`; unused if there is `pack_a`.
  void (*indirect)(const Block&);

  // Packs into float32 panels, padded with zeros to a multiple of `lanes` columns. Rows are written in order,
  // so rows shorter than a vector may be less than a vector apart.
  void (*widen)(const Matrix& from, Index rows, Index columns, const Panels& to);

  // The epilogue: applies the activation to float32 rows, and rounds them into `to`, which may be `from`.
  void (*finish)(const Matrix& from, Index rows, Index columns, Activation activation, const Matrix& to);

  // Its order of additions does depend on the block's shape, so its driver's blocks ignore the thread count.
  void (*narrow)(const NarrowBlock&);

  // Sets to[column][row] = from[row][column], and writes nothing else.
  void (*transpose)(const float* from, Index from_stride, Index rows, Index columns, float* to,
                    Index to_stride);

  // If there is one, `tiles` reads `a` only in this packed form, and Block::a_stride is then its panel
  // stride.
  void (*pack_a)(const PackingOfA&) = nullptr;

  Index min_nc = 0;    // the least NC, for micro-kernels that are costly to call
  Index l2_parts = 2;  // beside a prepacked `b`, an MC by KC block of `a` fills one of so many parts of L2

  // If there are these, `tiles` multiplies bfloat16 numbers, and the set has nothing else but `finish`. They
  // pack two along k into each float's place, from a matrix with a stride of 1. They return false if a number
  // is so small that `tiles` might flush it or a sum to zero.
  bool (*pair_a)(const Matrix& a, Index rows, Index depth, float* to, Index to_stride) = nullptr;
  bool (*pair_b)(const Matrix& b, Index depth, Index columns, const Panels& to) = nullptr;
};

// One set for each target. Only a kernel that needs the target's features may call its functions. A set that
// this build lacks is empty.
extern const Microkernels kPortable, kSimd128, kAvx2, kAvx512, kAvx512Bf16, kNeon, kSme1, kSme1OneRow, kSme2,
    kSme2OneRow;

// A set's `nr` as a constant, which the layout of prepacked weights needs in every build.
template <const Microkernels&>
inline constexpr Index kNrOf = 16;
template <>
inline constexpr Index kNrOf<kPortable> = 8;
template <>
inline constexpr Index kNrOf<kSimd128> = 8;
template <>
inline constexpr Index kNrOf<kAvx512> = 64;

constexpr Index kNeonMr = 6;  // which SME's set for one row shares

}  // namespace kp::gemm::floats
