// The micro-kernels of attention and rotary: all that their drivers need from a target. No vector type
// crosses this interface, and no micro-kernel allocates, logs or starts threads.
//
// A softmax is taken over one block of keys after another. A query's weights are exp(score - maximum), for
// its largest score so far, and its total is their sum. When the maximum rises, what was summed before is
// scaled down by a factor. A maximum starts at the lowest finite float, so a score of -inf has no weight.
#pragma once

#include "base/multiples.h"
#include "simd/types.h"

namespace kp::attention {

constexpr float kNoMaximum = -__FLT_MAX__;

// How the elements of a row lie. A boolean reads as a mask's addend: 0 for true, and -inf for false.
struct Format {
  kp_dtype dtype;
  Index stride;  // in bytes

  bool is_dense_float32() const { return dtype == KP_FLOAT32 && stride == 4; }
};

// A block of keys or values is packed in panels: 16 of its rows or columns side by side, all along the axis
// that is summed over.
constexpr Index kPanel = 16;

// c = a.T @ b + c * factors. `b` and `c` have a column for each query of a tile, and no gaps.
struct Product {
  const float* a;  // in panels, of `depth` by `rows`
  Index panel_stride, rows, depth;
  const float* b;
  float* c;              // with room for whole panels of rows
  Index width;           // a multiple of the lanes
  const float* factors;  // for each column. If null, `c` is not read.
};

// The running softmax of a tile's queries.
struct Softmax {
  float *maxima, *totals, *factors;
};

// Rows of keys or values, each of contiguous elements. The queries and the sums are padded to whole vectors.
struct Cache {
  const char* data;
  kp_dtype dtype;
  Index stride;  // in bytes
  Index rows, size;
};

// The most keys that a token's micro-kernels take at once, and the stride of their scores.
constexpr Index kChunk = 256;

// The most rows in any target's tile.
constexpr Index kWidestTile = 48;

struct Microkernels {
  Index lanes;

  // `read` pads its floats with zeros to a whole vector.
  void (*read)(const char* from, Format format, Index count, float* to);
  void (*write)(const float* from, Index count, char* to, Format format);

  // Replaces each score s by cap * tanh(s / cap), up to a whole vector.
  void (*cap)(float* scores, Index count, float cap);

  // For many queries, which lie along the lanes. So a softmax needs no sum across lanes.
  struct Tiles {
    Index width, key_block;  // the most queries in a tile, and keys in a block

    // to[i * stride + r] = rows[r][i] * factor, for each i below `count` and r below `width`. The lines of
    // `to` are padded to a multiple of the lanes. `add_transposed` adds to them instead.
    void (*transpose)(const float* const* rows, Index width, Index count, float factor, float* to,
                      Index stride);
    void (*add_transposed)(const float* const* rows, Index width, Index count, float* to);

    // The same as `add_transposed`, if all rows are one.
    void (*add_to_all)(const float* row, Index width, Index count, float* to);

    // Writes each row as one line of some panels.
    void (*spread)(const float* const* rows, Index row_count, Index count, float* to, Index panel_stride);
    void (*multiply)(const Product& product);

    // Sets the scores to -inf where the key is outside a query's range. `scores` starts with the key `key`.
    void (*hide)(float* scores, Index width, int32_t key, Index count, const int32_t* firsts,
                 const int32_t* ends);

    // Turns scores into weights.
    void (*weigh)(float* scores, Index width, Index count, const Softmax& softmax);

    // rows[r][i] = sums[i * width + r] / totals[r], or 0 for a total of 0. False if any is NaN.
    bool (*finish)(const float* sums, const float* totals, Index width, Index count, float* const* rows);
  } tiles;

  // For one token, whose heads share each row of the cache. The lanes lie along a head.
  struct Token {
    void (*score)(const float* queries, Index heads, const Cache& keys, float* scores);

    // Adds the mask, if there is one, and turns one head's scores into weights.
    void (*weigh)(float* scores, Index count, const float* mask, float& maximum, float& total);
    void (*blend)(const float* weights, Index heads, const Cache& values, float* sums, Index sums_stride);
  } token;

  // For rotary. `y` may be `x`. Pairs are half a row apart, or neighbours, whose tables then have each value
  // twice, and the first sine negated.
  void (*rotate_halves)(const float* x, const float* cos, const float* sin, Index pairs, float* y);
  void (*rotate_neighbours)(const float* x, const float* cos, const float* sin, Index pairs, float* y);
};

// Each may be called only by a kernel that needs its target's features, and exists only in a build that has
// the target.
extern const Microkernels kPortable, kAvx2, kAvx512, kNeon, kSme1, kSme2;

}  // namespace kp::attention
