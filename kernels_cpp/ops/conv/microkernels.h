// The convolutions' own micro-kernels, beside those that they borrow from the GEMMs. No vector type crosses
// this interface, and no micro-kernel allocates, logs or starts threads.
#pragma once

#include <limits>

#include "gemm/quantized/microkernels.h"

namespace kp::conv {

// Rounding errors can all have one sign, and a float32 sum of many more terms than this then errs by over
// 1e-4.
constexpr Index kMaxKc = 1280;

// For runs that are often too short to repay a call of memcpy.
KP_INLINE void copy_few(const uint8_t* from, Index count, uint8_t* to) {
  if (count < 8 || count > 32) return void(std::memcpy(to, from, count));
  for (Index done = 0; done < count; done += 8) {
    const Index at = std::min(done, count - 8);
    std::memcpy(to + at, from + at, 8);
  }
}

// Splits an activation into a clamp, which is cheap to apply in registers, and the `rest`, which needs a pass
// of its own.
struct Bounds {
  float low = -std::numeric_limits<float>::infinity(), high = std::numeric_limits<float>::infinity();
  Activation rest;

  explicit Bounds(Activation activation) : rest(activation) {
    if (activation == Activation::kRelu6) high = 6;
    if (activation == Activation::kRelu || activation == Activation::kRelu6)
      low = 0, rest = Activation::kNone;
  }
};

// Part of one row of a depthwise result, with its indirection table. Pixel p is the sum over `rows` and
// `taps` of
//   table[row * table_stride + p * stride + tap][channel] * weights[row * taps + tap][channel].
// The table is padded to a multiple of kDepthwisePixels pixels.
template <class T>
struct IndirectRow {
  const T* const* table;
  Index table_stride, rows, taps, stride, pixels, channels;
  T* out;
  Index out_stride;
};

struct DepthwiseRun : IndirectRow<float> {
  const float *weights, *bias;
  Index weights_stride;
  Bounds bounds;
};

constexpr Index kDepthwisePixels = 8;

// Whether there is a sliding tile for this row of taps: one in which neighbouring pixels share their loads.
// Any other window is treated as rows of one tap, with a stride of 1.
constexpr bool slides(Index taps, Index stride) {
  return (taps == 3 || taps == 5 || taps == 7) && stride <= (taps == 7 ? 1 : 2);
}

// Some outputs of a convolution on planes. Pixel p of output o is bias[o] plus the sum over k of
//   x[offsets[k] + p] * weights[k * weights_stride + o].
struct PlanesBlock {
  Index outputs, pixels, depth;
  const float* x;
  const Index* offsets;
  const float* weights;
  Index weights_stride;
  const float* bias;
  float* out;
  Index out_stride;  // from one output to the next
  bool streams;      // whether `x` comes from beyond the L2 cache
};

constexpr int kSlidingRows = 8, kMostSlidingTaps = 7;

// Taps of a window that read consecutive rows of one plane.
struct TapColumn {
  Index taps;
  Index offset, weight;  // of the first, in SlidingBlock's `x` and `weights`
};

// One output of a convolution on planes. It reads `x` for whole tiles.
struct SlidingBlock {
  Index rows, columns;
  const float* x;
  Index pitch;
  const TapColumn* taps;  // sorted by falling height, and ended by one of no taps
  const float* weights;
  Index weights_stride;  // within a column
  float bias;
  float* out;
  Index out_stride;
};

// Winograd's F(n x n, 3 x 3) transforms a tile of (n + 2)^2 input pixels into as many values, called
// positions. It multiplies by the weights at each position, and transforms the sums into n^2 output pixels.
// Pixels and positions are in row-major order.
template <class Pixel, class Position>
struct Tile {
  Pixel* const* pixels;   // for an output tile, null past the image's edge
  Index first, channels;  // the range of channels
  Position* positions;
  Index position_stride;
};

// The interpolation points of F(4 x 4) are 0, infinity, and plus and minus these. They give under half the
// rounding error of the usual 1 and 2. F(2 x 2) has 0, infinity, and plus and minus 1.
constexpr float kNearPoint = 0.625f, kFarPoint = 1.5f;

constexpr Index kMostTilePixels = 16;

// `to_positions` is the input transform. It writes whole vectors, and returns the largest magnitude that it
// read: see float/magnitudes.h.
//
// `to_pixels` is the output transform. It raises each of the kMostTilePixels entries of `largest` to its
// pixel's magnitude without the bias or the clamp. With `adds`, it adds to what the pixels hold, which
// includes the bias.
struct Transforms {
  int32_t (*to_positions)(const Tile<const float, float>&);
  void (*to_pixels)(const Tile<float, const float>&, const float* bias, bool adds, const Bounds&,
                    int32_t* largest);
};

// Takes a quantised convolution's sums to its result. The value that is scaled is, modulo 2^32,
//   sum + starts[column] - zeros[column] * terms[row].sum - terms[row].excess.
struct Requantization {
  const void* sums;  // int32_t, or float32 that holds integers
  kp_dtype dtype;
  Index sums_stride, rows, columns;
  const gemm::quantized::RowTerms* terms;  // or null
  const uint32_t* starts;
  const uint32_t* zeros;  // the weights' zero points, or null if all are 128
  const float* multipliers;
  float low, high;  // bounds on the scaled value
  int32_t zero;     // the result's zero point, as a signed byte
  uint8_t flip;     // 0x80 if the result is unsigned
  uint8_t* out;
  Index out_stride;
};

struct Microkernels {
  const gemm::floats::Microkernels& floats;
  void (*depthwise)(const DepthwiseRun&);
  Transforms two, four;
  void (*add)(const float* addend, Index count, const Bounds&, float* sums);  // and then clamps

  // Writes (byte ^ flip) - zero as floats, for `count` contiguous bytes.
  void (*dequantize)(const uint8_t* from, Index count, uint8_t flip, float zero, float* to);
  void (*requantize)(const Requantization&);

  void (*planes)(const PlanesBlock&);
  void (*slide)(const SlidingBlock&);
  // Copies float32 of any strides into rows, and writes nothing else.
  void (*sample_plane)(const gemm::Matrix& from, Index rows, Index columns, float* to, Index to_stride);
};

// For the VNNI depthwise kernel, which needs at least the same features.
extern const Microkernels kAvx512;

// Depthwise micro-kernels that multiply bytes, and requantise from their registers. They read only the
// per-column and scalar fields of a Requantization. The result has the input's type.
struct ByteDepthwise {
  struct Filters {
    const uint8_t* weights;  // a row of all the channels for each tap
    Index rows, taps;
    uint8_t flip;    // makes the weights unsigned
    uint8_t x_zero;  // the zero point of the input, made unsigned
  };

  // `pack` writes one block for every this many channels.
  static constexpr Index kChannels = 64;
  static Index block_bytes(Index rows, Index taps, bool symmetric) {
    return (2 + (symmetric ? 1 : 2) * divide_up(rows, 4) * taps) * kChannels * 4;
  }

  void (*pack)(const Filters&, const Requantization&, void* packed);
  void (*run)(const IndirectRow<uint8_t>&, const Requantization&, const void* packed);
};

// Some pixels of a convolution of unsigned bytes, by weights whose zero points are all 128. The tiles
// subtract that.
struct ShallowBytes {
  static constexpr Index kRows = 6;        // of a tile; the table is padded to whole ones
  static constexpr Index kMostLines = 64;  // of four weights, with each segment rounded up

  // It reads all of a Requantization but the sums and the terms.
  using Run = void (*)(const ShallowBytes&, const Requantization&);

  const uint8_t* const* table;
  Index table_stride, segments;
  Index length;  // of a segment: 4 or more
  gemm::quantized::Lines<uint32_t> words;
  const int64_t* large_bias;  // of each output, if one of them may take its sum past 32 bits; or null
};

// The transforms of F(2 x 2, 3 x 3) in integers, which is exact. They take channels a k-unroll at a time, and
// the last k-unroll overlaps the one before it.
struct IntegerTransforms {
  // Transforms (byte ^ flip) - zero. A position's k-unrolls are `unroll_stride` apart.
  void (*to_positions)(const Tile<const uint8_t, int16_t>&, Index unroll_stride, uint8_t flip, int16_t zero);
  // Also divides by 4, the transformed weights' scale.
  void (*to_pixels)(const Tile<int32_t, const int32_t>&);
};

}  // namespace kp::conv
