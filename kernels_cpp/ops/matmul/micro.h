// What the driver asks of an instruction set. No vector type crosses this line, and nothing behind it
// allocates, logs or starts threads.
#pragma once

#include "kernelpick/kernel.h"
#include "ops/activation.h"
#include "ops/matmul/lookahead.h"
#include "simd/types.h"

namespace kp::matmul {

inline Index size_of(kp_dtype dtype) { return dtype == KP_FLOAT32 ? 4 : 2; }

// float32, float16 or bfloat16, with any steps. Steps count elements, here and below.
struct Matrix {
  void* data;
  kp_dtype dtype;
  Index row_step, column_step;

  Matrix offset(Index elements) const {
    return {static_cast<char*>(data) + elements * size_of(dtype), dtype, row_step, column_step};
  }
  Matrix from(Index row, Index column) const { return offset(row * row_step + column * column_step); }
  Matrix transposed() const { return {data, dtype, column_step, row_step}; }
};

// Columns in groups of Micro::panel: element (row, column) is at
//   column / panel * panel_step + row * row_step + column % panel.
// A row-major matrix is the case where panel_step == panel.
struct Panels {
  void* data;
  kp_dtype dtype;
  Index row_step, panel_step;
};

// An `a` that is reached through a table: row r is made of `count` segments, and segment s of it starts at
// table[s * step + r] + offset.
struct Segments {
  const float* const* table;
  Index step, count, offset;
};

// c = alpha * a @ b + addend, over `rows` by `columns` by `depth`.
struct Block {
  Index rows, columns, depth;
  const float* a;
  Index a_step;
  Panels b;
  float* c;
  Index c_step;
  const float* addend;  // null, a row with a step of 0, or `c` itself
  Index addend_step;
  float alpha;
  bool by_panels;     // go down each panel in turn, rather than along each strip of rows
  float* workspace;   // for `stream`: as large as `c`, with its rows filled up to whole vectors
  Region next;        // what to prefetch meanwhile
  Segments segments;  // for `indirect`, in place of `a`; `depth` is then that of each
};

// Float32 rows of `a`, and where they go as panels: as `b` would be, if it were their transpose.
struct Arrangement {
  const float* a;
  Index a_step, rows, depth;
  float* to;
  Index panel_step;
  Segments segments;  // if there is a table, it stands for `a`, as in Block
};

// The rows that `stream` and `dots` serve in one pass over `b`.
constexpr int kFewRows = 4;

// An element's sum does not depend on the size of its block or on its place there. That is why the
// number of threads changes no bit of a result.
struct Micro {
  Index lanes, rows, panel;  // floats in a vector; rows and columns of the full tile

  // Three ways to compute a block. `tiles` reads `b` up to the next multiple of `lanes` columns.
  void (*tiles)(const Block&);
  void (*stream)(const Block&);  // for a row-major `b`, and at most kFewRows rows
  void (*dots)(const Block&);    // `b` is row-major, and holds a column of the product in each row

  void (*indirect)(const Block&);  // `tiles` for segments and a float32 `b`, unless there is `arrange`

  // Copies to float32, and fills with zeros up to the next multiple of `lanes` columns. Rows of less than a
  // vector are written in order, so they may lie closer together than that.
  void (*widen)(const Matrix& from, Index rows, Index columns, const Panels& to);

  // Applies the activation to float32 rows, and rounds them to `to`, which may be the same rows.
  void (*finish)(const Matrix& from, Index rows, Index columns, Activation activation, const Matrix& to);

  // If there is one, `tiles` reads `a` as this leaves it, and Block::a_step goes from panel to panel.
  void (*arrange)(const Arrangement&) = nullptr;

  Index least_width = 0;  // of a block, for tiles that are costly to call
};

// For other ops to build on. Only a kernel that needs the same features may call their functions.
extern const Micro kPortable, kAvx2, kAvx512, kNeon, kSme1, kSme2;

}  // namespace kp::matmul
