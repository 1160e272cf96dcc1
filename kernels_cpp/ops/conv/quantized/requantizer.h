// Holds a qlinear_conv2d call's scales, zero points and bias, and turns its sums into its result.
#pragma once

#include "ops/conv/quantized/filters.h"

namespace kp::conv::quantized {

// A block of raw sums of products. The value that is scaled is a sum, plus the bias, minus the offset given
// to `subtract_offsets`, and minus
//   w_zero * terms.sum + terms.excess.
struct Sums {
  const void* data;
  kp_dtype dtype;  // int32, which counts modulo 2^32; int64; or float32
  Index stride, rows, columns;
  const gemm::quantized::RowTerms* terms = nullptr;
};

class Requantizer {
 public:
  // Throws std::invalid_argument for a scale that gives no finite multiplier.
  Requantizer(const kp_call& call, const Microkernels& microkernels);

  // The zero points, made unsigned as their arrays are.
  uint8_t x_zero() const { return x_zero_; }
  const uint32_t* w_zeros() const { return zeros_; }
  Index bytes() const { return padded_ * (2 * sizeof(int64_t) + 3 * 4); }  // of its scratch memory
  bool symmetric() const { return symmetric_; }                            // whether all `w_zeros` are 128
  bool overflows() const { return overflows_; }  // whether a sum plus its bias may overflow 32 bits

  const int64_t* bias() const { return bias_; }

  // The per-column and scalar fields for some outputs. The caller fills in the sums and the result.
  Requantization job(Index first, Index columns) const;

  // For `count` outputs from `first` on, sets the offset to subtract from every sum: (column_sum - base) *
  // factor.
  void subtract_offsets(Index first, Index count, const int64_t* column_sums, int64_t base,
                        int32_t factor) const;

  // Writes a row of `out` for each of `sums`, whose columns are the outputs from `first` on.
  void write(const Sums& sums, Index first, uint8_t* out, Index out_stride) const;

 private:
  void write_in_64_bits(const Sums& sums, Index column, Index output, uint8_t* out, Index out_stride) const;

  const Microkernels& microkernels_;
  const Index padded_;
  const Scratch scratch_;
  int64_t *const bias_, *const subtracted_;
  uint32_t *const starts_, *const zeros_;
  float* const multipliers_;
  Requantization job_{};
  uint8_t x_zero_;
  bool symmetric_ = true;
  double safe_bias_;  // the largest with which no sum can overflow
  bool overflows_;
};

// The largest k at which a sum of 255 * 255 fits 32 bits. Beyond it, the k blocks are added up in 64.
constexpr Index kMaxKIn32Bits = 32768;

}  // namespace kp::conv::quantized
