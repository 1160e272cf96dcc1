// How a product is cut up for the caches.
#pragma once

#include "ops/matmul/product.h"
#include "ops/multiples.h"

namespace kp::matmul {

// Every path gives the right result for every call. They differ in how they read `b`.
enum class Path {
  kBlocked,  // copies it block by block into panels, unless it is prepacked: for many rows
  kRows,     // streams it once, in the order of its memory: for one row or a few
  kDots,     // streams its columns, where those are contiguous: for one row or a few
  kSmall,    // reads it in place, all the way down: for a `b` that fits the L1 cache
};

// A task is a rectangle of the result. It is cut into layers of `depth`, a layer into bands of `height`
// rows, and a band into blocks of `width` columns.
struct Blocking {
  void (*multiply)(const Block&);  // one of Micro's
  Index depth, height, width;
  Index widest_task;        // a multiple of the panel
  bool copies_a = false;    // whether bands of `a` are copied, even if they are float32 rows
  bool copies_b = false;    // whether blocks of `b` are copied before they are used
  bool by_panels = false;   // as in Block
  bool wide_tasks = false;  // whether short runs along the rows of `b` cost more than uneven threads
};

// `depth` sets the order of the sums, so nothing here may depend on the number of threads.
Blocking choose_blocking(const Product& product, const Micro& micro, Path path);

using kp::divide_up, kp::round_up;

// The size of the fewest equal parts of about `limit` at most. If there are several, a multiple of `unit`.
inline Index even_part(Index size, Index limit, Index unit) {
  return size <= limit ? size : round_up(divide_up(size, divide_up(size, limit)), unit);
}

}  // namespace kp::matmul
