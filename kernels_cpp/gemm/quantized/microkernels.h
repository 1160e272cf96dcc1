// The quantised GEMMs' micro-kernels: all that their drivers need from a target. No vector type crosses this
// interface, and no micro-kernel allocates, logs or starts threads.
#pragma once

#include "gemm/quantized/panels.h"

namespace kp::gemm::quantized {

// A row of activations, and where it goes in the packed `a`.
//
// That is made of row groups of MR rows. A group holds the first k-unroll of each of its rows, then the
// second of each, and so on. Within a k-unroll, values are in the order in which the tiles unpack the
// weights.
struct Row {
  const float* values;
  Index unrolls;
  char* to;
  Index group_rows;
  Index in_group;  // this row's index in its group
};

// For matmul_nbits: the factors of one quantisation block of one row. They are interleaved by row group, as
// the k-unrolls are.
struct BlockTerms {
  float scale;
  union {
    float minus_sum;  // minus the sum of the quantised activations, to multiply by the zero point
    int32_t start;    // or that product itself, as the accumulator's initial value
  };
};

constexpr bool starts_from_zero_point(Index block_unrolls, bool symmetric) {
  return symmetric && block_unrolls == 2;
}

// For dynamic_quantize_matmul. Tiles multiply the quantised `a` minus 128 by the unsigned `b`, and these
// terms correct the sum for the zero points. That is done modulo 2^32, so it is exact whenever the true sum
// fits.
struct RowTerms {
  float scale;
  int32_t zero;    // the zero point minus 128; tiles get it plus DynamicMicrokernels::offset
  int64_t sum;     // of the row's integers, each minus the zero point
  int64_t excess;  // a known error that the tiles' method adds to every sum of this row

  // For the outlier split: what it subtracts from the integers, whether it has chosen that yet, whether
  // one of the row's lists overflowed, and their entries.
  int8_t centre;
  bool centred, overflowed;
  int32_t outliers;
};

// The change in each of a row's sums, over `k` terms, when `lowest` is subtracted from every weight.
inline int64_t excess_of(const RowTerms& terms, Index k, int lowest) {
  return -lowest * (terms.sum + int64_t{k} * terms.zero);
}

struct ColumnTerms {
  const float *scales, *bias;
  const uint32_t *zeros, *sums;
};

// An indirect `a` of bytes, read through a table of pointers. Row r is `count` segments, and segment s of it
// starts at
//   table[s * stride + r] + offset.
struct ByteSegments {
  const uint8_t* const* table;
  Index stride, count, offset;
  Index length;      // of a segment: a multiple of 4
  bool is_unsigned;  // the tiles then subtract 128 from the weights
};

// One call of a micro-kernel: c = a @ b + addend. Both `c` and `addend` have 32-bit elements, and a whole
// number of panels.
struct Block {
  Index rows, panels, unrolls;
  const char* a;
  WeightPanels b;
  void* c;
  Index c_stride;
  const void* addend;  // null, one row with a stride of 0, or `c` itself
  Index addend_stride;
  void*
      // For the unpacked `b`: NR columns by one k-unroll more than the block has, with elements as wide as
      // those of `a`.
      workspace;
  Region next;  // what to prefetch meanwhile

  // For matmul_nbits, whose `c` is float. `block_unrolls` is the k-unrolls in a quantisation block.
  Index block_unrolls;
  const BlockTerms* block_terms;

  // For dynamic_quantize_matmul, whose `c` is int32. Given these terms, the tiles store the scaled float
  // result instead.
  const RowTerms* row_terms;
  ColumnTerms column_terms;

  ByteSegments
      // For DynamicMicrokernels::indirect, in place of `a`; `unrolls` then counts the whole k-unrolls of all
      // segments.
      segments;
};

// The order of an element's additions depends neither on the size of its block nor on its place there. So the
// thread count cannot change the rounding.
struct Microkernel {
  void (*multiply)(const Block&);
  Index mr, nr;  // the rows and columns of a full tile
};

// The most rows that the streaming path computes in one pass over the weights.
constexpr int kFewRows = 4;

enum class Path {
  kRows,     // streams the weights once, and unpacks them in registers: for one row or a few
  kBlocked,  // unpacks a few panels into the cache, and runs all rows over them
};

// The micro-kernels of both paths, for one width of weights and one type of activations.
struct Method {
  Index element_bytes;  // of an activation
  Microkernel few, many;

  const Microkernel& tiles(Path path) const { return path == Path::kRows ? few : many; }
};

struct NbitsMethod : Method {
  void (*prepare)(const Row& row, Index block_unrolls, bool symmetric, BlockTerms* terms);

  // Only for float activations, whose blocked path is the float GEMM. It writes `depth` rows of the first
  // `columns` columns of one panel, and starts `skipped` weights into the first quantisation block of `b`.
  void (*dequantize)(const WeightPanels& b, Index block_size, Index skipped, Index depth, Index columns,
                     float* to, Index to_stride);
};

struct NbitsMicrokernels {
  const floats::Microkernels& floats;
  NbitsMethod by_bits[5];  // 2, 4, 5, 6 and 8

  const NbitsMethod& method(Index bits) const { return by_bits[bits == 2 ? 0 : bits == 8 ? 4 : bits - 3]; }
};

struct Range {
  float low, high;  // `high` is NaN if any value is
};

struct DynamicMicrokernels : Method {
  const floats::Microkernels& floats;
  Range (*range_with_zero)(const float* values, Index unrolls);
  void (*quantize)(const Row& row, Path path, RowTerms& terms);  // adds to `sum` and `excess`

  // As `quantize`, for the blocked path, but from bytes that are signed once `flip` is applied. It takes at
  // most 128 k-unrolls.
  void (*pack_a)(const uint8_t* bytes, uint8_t flip, const Row& row, RowTerms& terms);

  int32_t offset = 0;  // what `quantize` adds to each integer as it stores it: 128 for unsigned tiles

  // Only on targets that multiply bytes without reordering them. It takes an indirect `a`, no addend and no
  // terms.
  Microkernel indirect{};
  void (*sum_rows)(const ByteSegments& a, Index rows, RowTerms* terms) = nullptr;  // sets each `sum` alone

  // Only on targets that widen both factors anyway. Its weights are signed 16-bit integers, two to a word,
  // and so are its activations.
  Microkernel int16{};

  // Only on targets where it is faster: the blocked path for weights of a reduced range, from
  // WeightPanels::shared_zero to 128 above it. Its tiles subtract that from the weights, so a row's excess is
  // `excess_of`.
  const DynamicMicrokernels* seven_bits = nullptr;

  // Only on targets where it is faster: both paths for activations that mostly lie near their row's mean. See
  // x86/outlier_split-inl.h.
  const DynamicMicrokernels* outlier_split = nullptr;

  Index kc = 0;  // the largest KC on the blocked path; with 0, the caches decide
};

// Each may be called only by a kernel that needs its target's features. Those of matmul_nbits, for int8 and
// for float activations, exist only in a build that has the target.
extern const NbitsMicrokernels kPortableInt8, kAvx2Int8, kAvxVnniInt8, kAvx512bwInt8, kAvx512VnniInt8,
    kNeonInt8, kDotprodInt8, kI8mmInt8, kSme2Int8;
extern const NbitsMicrokernels kPortableFloat, kAvx2Float, kAvx512Float, kNeonFloat, kSme1Float, kSme2Float;
extern const DynamicMicrokernels kPortableDynamic, kAvx2Dynamic, kAvxVnniDynamic, kAvx512bwDynamic,
    kAvx512VnniDynamic, kNeonDynamic, kDotprodDynamic, kI8mmDynamic, kSme1Dynamic, kSme2Dynamic;

// Stands in for a set that this build lacks, since its kernel's declaration must still show that it lends
// one.
inline constexpr DynamicMicrokernels kNotBuilt{{}, floats::kPortable};

}  // namespace kp::gemm::quantized
