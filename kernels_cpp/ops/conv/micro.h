// What the convolutions ask of an instruction set, beside the tiles that they borrow from the matrix
// products. No vector type crosses this line, and nothing behind it allocates, logs or starts threads.
#pragma once

#include <limits>

#include "ops/quantized/micro.h"

namespace kp::conv {

// For runs that are often too short to repay a call of memcpy.
KP_INLINE void copy_few(const uint8_t* from, Index count, uint8_t* to) {
  if (count < 8 || count > 32) return void(std::memcpy(to, from, count));
  for (Index done = 0; done < count; done += 8) {
    const Index at = std::min(done, count - 8);
    std::memcpy(to + at, from + at, 8);
  }
}

// An activation as bounds, which cost little in registers, and what is left for a pass of its own.
struct Bounds {
  float low = -std::numeric_limits<float>::infinity(), high = std::numeric_limits<float>::infinity();
  Activation rest;

  explicit Bounds(Activation activation) : rest(activation) {
    if (activation == Activation::kRelu6) high = 6;
    if (activation == Activation::kRelu || activation == Activation::kRelu6)
      low = 0, rest = Activation::kNone;
  }
};

// Part of one row of a depthwise result. Pixel p has the sum over `rows` rows and `taps` taps of
//   table[row * table_step + p * stride + tap][channel] * weights[row * taps + tap][channel].
// The table goes on to a multiple of kDepthwisePixels pixels.
template <class T>
struct TabledRow {
  const T* const* table;
  Index table_step, rows, taps, stride, pixels, channels;
  T* out;
  Index out_step;
};

struct DepthwiseRun : TabledRow<float> {
  const float *weights, *bias;
  Index weights_step;
  Bounds bounds;
};

constexpr Index kDepthwisePixels = 8;

// Where neighbouring pixels share their loads. Any other window counts as rows of one tap and stride 1.
constexpr bool slides(Index taps, Index stride) {
  return (taps == 3 || taps == 5 || taps == 7) && stride <= (taps == 7 ? 1 : 2);
}

// Winograd's F(n x n, 3 x 3) takes a tile of (n + 2)^2 pixels to as many positions, multiplies at each, and
// takes those to n^2 pixels. Pixels and positions are in row-major order.
template <class Pixel, class Position>
struct Tile {
  Pixel* const* pixels;   // of a result, null past its edge
  Index first, channels;  // within each pixel
  Position* positions;
  Index position_step;
};

// The interpolation points are 0 and infinity, and plus and minus these. Beside the usual 1 and 2, they
// leave under half the rounding error. F(2 x 2) has only 1.
constexpr float kNearPoint = 0.625f, kFarPoint = 1.5f;

// Each returns the largest magnitude among its pixels, before the bounds, as bits: NaN is above all.
// Without a bias, `to_pixels` adds to what the pixels hold.
struct Transforms {
  int32_t (*to_positions)(const Tile<const float, float>&);  // writes whole vectors
  int32_t (*to_pixels)(const Tile<float, const float>&, const float* bias, const Bounds&);
};

// From a quantised convolution's sums to its result. Modulo 2^32, an accumulator is
//   sum + starts[column] - zeros[column] * terms[row].sum - terms[row].excess.
struct Requantization {
  const void* sums;  // int32_t, or float32 that holds integers
  kp_dtype dtype;
  Index sums_step, rows, columns;
  const quantized::RowTerms* terms;  // or null
  const uint32_t* starts;
  const uint32_t* zeros;  // or null, if all are 128
  const float* multipliers;
  float low, high;  // of the scaled accumulator
  int32_t zero;     // the result's zero point, as if it were signed
  uint8_t flip;     // makes it unsigned
  uint8_t* out;
  Index out_step;
};

struct Micro {
  const matmul::Micro& floats;
  void (*depthwise)(const DepthwiseRun&);
  Transforms two, four;

  // (byte ^ flip) - zero as floats, for `count` adjacent bytes.
  void (*dequantize)(const uint8_t* from, Index count, uint8_t flip, float zero, float* to);
  void (*requantize)(const Requantization&);
};

// For other kernels to build on, if they need the same features.
extern const Micro kAvx512;

// Depthwise tiles that multiply bytes, and requantise from their registers. Of a Requantization they read
// what concerns columns, and its result has the type of their input.
struct ByteDepthwise {
  struct Filters {
    const uint8_t* weights;  // a row of all the channels for each tap
    Index rows, taps;
    uint8_t flip;    // makes the weights unsigned
    uint8_t x_zero;  // as it is once the input is unsigned
  };

  // `pack` writes a block for each so many channels.
  static constexpr Index kChannels = 64;
  static Index block_bytes(Index rows, Index taps, bool symmetric) {
    return (2 + (symmetric ? 1 : 2) * matmul::divide_up(rows, 4) * taps) * kChannels * 4;
  }

  void (*pack)(const Filters&, const Requantization&, void* packed);
  void (*run)(const TabledRow<uint8_t>&, const Requantization&, const void* packed);
};

// F(2 x 2, 3 x 3) in integers, which is exact. Channels go in the quantised tiles' steps, and the last step
// overlaps the one before it.
struct IntegerTransforms {
  // Of (byte ^ flip) - zero. A position's steps are `step_step` apart.
  void (*to_positions)(const Tile<const uint8_t, int16_t>&, Index step_step, uint8_t flip, int16_t zero);
  void (*to_pixels)(const Tile<int32_t, const int32_t>&);  // the weights were transformed times 4
};

}  // namespace kp::conv
