// A qlinear_conv2d call's scales, zero points and bias, and the way from its sums to its result.
#pragma once

#include "ops/conv/quantized_filters.h"

namespace kp::conv {

// Sums of products. An accumulator is one of them, plus the bias, less what `take_off` was given, and less
//   w_zero * terms.sum + terms.excess.
struct Sums {
  const void* data;
  kp_dtype dtype;  // int32, which counts modulo 2^32; int64; or float32
  Index step, rows, columns;
  const quantized::RowTerms* terms = nullptr;
};

class Requantizer {
 public:
  // Throws std::invalid_argument for a scale that gives no finite multiplier.
  Requantizer(const kp_call& call, const Micro& micro);

  // Zero points, as they are once their arrays are unsigned.
  uint8_t x_zero() const { return x_zero_; }
  const uint32_t* w_zeros() const { return zeros_; }
  Index bytes() const { return padded_ * (2 * sizeof(int64_t) + 3 * 4); }  // of its scratch memory
  bool symmetric() const { return symmetric_; }                            // whether the weights' are all 128
  bool overflows() const { return overflows_; }  // whether a sum and its bias together may pass 32 bits

  // For some outputs, with no sums and no result yet.
  Requantization job(Index first, Index columns) const;

  // Takes `factor` times each of `column_sums` less `base` off all the sums of the outputs from `first` on.
  void take_off(Index first, Index count, const int64_t* column_sums, int64_t base, int32_t factor) const;

  // Writes a row of `out` for each of `sums`, whose columns are the outputs from `first` on.
  void write(const Sums& sums, Index first, uint8_t* out, Index out_step) const;

 private:
  void write_slowly(const Sums& sums, Index first, uint8_t* out, Index out_step) const;

  const Micro& micro_;
  const Index padded_;
  const Scratch scratch_;
  int64_t *const bias_, *const taken_;
  uint32_t *const starts_, *const zeros_;
  float* const multipliers_;
  Requantization job_{};
  uint8_t x_zero_;
  bool symmetric_ = true;
  bool overflows_;
};

// 255 * 255 times this fits 32 bits. Deeper sums are added up in 64.
constexpr Index kDeepestIn32Bits = 32768;

}  // namespace kp::conv
