// The float GEMM's cache blocking. docs/kernels.md has the loop nest.
#pragma once

#include "base/multiples.h"
#include "gemm/float/product.h"

namespace kp::gemm::floats {

// Rounding errors can all have one sign, and a float32 sum of more terms than this then errs by over 2e-5.
constexpr Index kMaxKc = 1024;

// Every path gives the right result for every call. They differ in how they read `b`.
enum class Path {
  kBlocked,  // packs it block by block into panels, unless it is prepacked: for many rows
  kRows,     // streams it once, in memory order: for one row or a few
  kDots,     // streams its columns, where those are contiguous: for one row or a few
  kSmall,    // reads it in place, with a large KC: for a `b` that fits the L1 cache
  kNarrow,   // reads it in place, in a driver of its own: for few columns, and for batches of tiny products
};

// A task is a rectangle of the result. It loops over k in blocks of KC, within that over rows in blocks of
// MC, and within that over columns in blocks of NC.
struct Blocking {
  void (*multiply)(const Block&);  // the micro-kernel: `tiles`, `stream` or `dots`
  Index kc, mc, nc;
  Index widest_task;        // in columns; a multiple of NR
  bool copies_a = false;    // whether blocks of `a` are copied even if they are float32 rows
  bool copies_b = false;    // whether blocks of `b` are packed before they are used
  bool by_panels = false;   // as in Block
  bool wide_tasks = false;  // whether long runs along the rows of `b` matter more than balanced threads
};

// KC fixes the order of the additions. Nothing here depends on the thread count, so that cannot change the
// rounding.
Blocking choose_blocking(const Product& product, const Microkernels& microkernels, Path path);

}  // namespace kp::gemm::floats
