// What the drivers ask of an instruction set. No vector type crosses this line, and nothing behind it
// allocates, logs or starts threads.
#pragma once

#include "ops/quantized/strip.h"

namespace kp::quantized {

// Rows of `a` stand in groups, as many as a tile has. A group holds a step of each of its rows in turn, and
// then the next step. Within a step, the order is the one in which its tiles unpack the weights.
struct Row {
  const float* values;
  Index steps;
  char* to;
  Index group_rows;
  Index in_group;  // which of them it is
};

// matmul_nbits: for one block of one row, in the same order as the steps.
struct BlockTerms {
  float scale;
  union {
    float minus_sum;  // of the integers, for the zero point to multiply
    int32_t start;    // or that product itself, which saves the tiles a step
  };
};

constexpr bool starts_from_middle(Index block_steps, bool symmetric) { return symmetric && block_steps == 2; }

// dynamic_quantize_matmul. Tiles multiply `a` less 128 by `b` as unsigned, and these terms correct the sum.
// That is done modulo 2^32, and so is exact whenever the true sum fits.
struct RowTerms {
  float scale;
  int32_t zero;    // less 128; for tiles, plus DynamicMicro::offset
  int64_t sum;     // of the integers less the zero point
  int64_t excess;  // what the tiles' way of multiplying adds to every sum of this row

  // For DynamicMicro::sifted: what it takes off the integers, whether it has chosen that, and whether it gave
  // up.
  int8_t centre;
  bool centred, crowded;
};

// What a row's sums over `k` levels gain when `lowest` is taken off all the weights.
inline int64_t excess_of(const RowTerms& terms, Index k, int lowest) {
  return -lowest * (terms.sum + int64_t{k} * terms.zero);
}

struct ColumnTerms {
  const float *scales, *bias;
  const uint32_t *zeros, *sums;
};

// Bytes that are reached through a table: row r is made of `count` segments, and segment s of it starts at
// table[s * step + r] + offset.
struct ByteSegments {
  const uint8_t* const* table;
  Index step, count, offset;
  Index length;      // of each: a multiple of 4
  bool is_unsigned;  // tiles then take 128 off the weights
};

// c = a @ b + addend. Both `c` and `addend` have whole panels of 32-bit elements.
struct Block {
  Index rows, panels, steps;
  const char* a;
  Strip b;
  void* c;
  Index c_step;
  const void* addend;  // null, a row with a step of 0, or `c` itself
  Index addend_step;
  void* workspace;  // for Tiles::columns columns of `b`, a step deeper, with elements as wide as those of `a`
  Region next;      // what to prefetch meanwhile

  // matmul_nbits, whose sums are floats.
  Index block_steps;
  const BlockTerms* block_terms;

  // dynamic_quantize_matmul, whose sums are integers. Given these, it stores the scaled result instead.
  const RowTerms* row_terms;
  ColumnTerms column_terms;

  ByteSegments segments;  // for DynamicMicro::indirect, in place of `a`; `steps` then counts their whole ones
};

// An element's sum does not depend on the size of its block or on its place there. That is why the
// number of threads changes no bit of a result.
struct Tiles {
  void (*multiply)(const Block&);
  Index rows, columns;  // of the full tile
};

// The rows that one pass over streamed weights serves.
constexpr int kFewRows = 4;

enum class Path {
  kRows,     // streams the weights once, and unpacks them in registers: for one row or a few
  kBlocked,  // unpacks a few panels into the cache, and runs all rows over them
};

// One way to multiply: for one width of weights, and one type of activations.
struct Method {
  Index element_bytes;  // of an activation
  Tiles few, many;

  const Tiles& tiles(Path path) const { return path == Path::kRows ? few : many; }
};

struct NbitsMethod : Method {
  void (*prepare)(const Row& row, Index block_steps, bool symmetric, BlockTerms* terms);

  // For float compute, whose blocked path is matmul's own. Writes `depth` rows of one panel's first
  // `columns` columns, from `skipped` weights into the strip's first block.
  void (*dequantize)(const Strip& b, Index block_size, Index skipped, Index depth, Index columns, float* to,
                     Index to_step);
};

struct NbitsMicro {
  const matmul::Micro& floats;
  NbitsMethod by_bits[3];  // 2, 4 and 8
};

struct Range {
  float low, high;  // `high` is NaN if any value is
};

struct DynamicMicro : Method {
  const matmul::Micro& floats;
  Range (*range_with_zero)(const float* values, Index steps);
  void (*quantize)(const Row& row, Path path, RowTerms& terms);  // adds to `sum` and `excess`

  // The same for bytes that are signed once `flip` is applied, in at most 128 steps, for the blocked path.
  void (*arrange)(const uint8_t* bytes, uint8_t flip, const Row& row, RowTerms& terms);

  int32_t offset = 0;  // what `quantize` adds to each integer as it stores it: 128 for unsigned tiles

  // Where tiles multiply bytes as they are: for segments, with no addend and no terms.
  Tiles indirect{};
  void (*sum_rows)(const ByteSegments& a, Index rows, RowTerms* terms) = nullptr;  // sets each `sum` alone

  // Where tiles widen both factors anyway: for signed 16-bit weights, two to a word, and activations alike.
  Tiles halves{};

  // Where it is faster, the blocked path for weights that lie within 128 of Strip::middle, and not below it.
  // Its tiles take that off them, and so a row has `excess_of` as its excess.
  const DynamicMicro* seven_bits = nullptr;

  // Where it is faster, both paths for activations that mostly lie near their row's mean.
  const DynamicMicro* sifted = nullptr;

  Index layer = 0;  // the most levels at a time on the blocked path; 0 leaves that to the caches
};

}  // namespace kp::quantized
