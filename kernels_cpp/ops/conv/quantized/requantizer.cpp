#include "ops/conv/quantized/requantizer.h"

#include <cmath>

#include "base/require.h"
#include "ops/parameters.h"

namespace kp::conv::quantized {
namespace {

// An output's element of a vector, or a scalar that applies to every output.
template <class T>
T element(const kp_value& array, Index output) {
  if (array.kind != KP_ARRAY) return static_cast<T>(array.integer);
  const bool varies = array.ndim == 1 && array.shape[0] > 1;
  return *reinterpret_cast<const T*>(data<char>(array) + (varies ? output * array.strides[0] : 0));
}

float finite(const char* name, float value) {
  require(std::isfinite(value), name, "finite in float32", value);
  return value;
}

}  // namespace

Requantizer::Requantizer(const kp_call& call, const Microkernels& microkernels)
    : microkernels_(microkernels),
      padded_(argument(call, QlinearConv2d::w).shape[0] + kWidestVector),
      scratch_(bytes()),
      bias_(scratch_.as<int64_t>()),
      subtracted_(bias_ + padded_),
      starts_(reinterpret_cast<uint32_t*>(subtracted_ + padded_)),
      zeros_(starts_ + padded_),
      multipliers_(reinterpret_cast<float*>(zeros_ + padded_)) {
  const kp_value &w = argument(call, QlinearConv2d::w), &w_scale = argument(call, QlinearConv2d::w_scale),
                 &w_zero = argument(call, QlinearConv2d::w_zero_point),
                 &bias = argument(call, QlinearConv2d::bias);
  const float x_scale = finite("x_scale", element<float>(argument(call, QlinearConv2d::x_scale), 0));
  const float y_scale = finite("y_scale", element<float>(argument(call, QlinearConv2d::y_scale), 0));
  require(y_scale > 0, "y_scale", "above zero in float32", y_scale);

  std::memset(bias_, 0, bytes());
  int64_t largest_bias = 0;
  for (Index output = 0; output < w.shape[0]; ++output) {
    const float scale = finite("w_scale", element<float>(w_scale, output));
    multipliers_[output] = finite("x_scale * w_scale / y_scale", x_scale * scale / y_scale);
    zeros_[output] = element<uint8_t>(w_zero, output) ^ flip_of(w.dtype);
    starts_[output] = bias_[output] = element<int32_t>(bias, output);
    symmetric_ &= zeros_[output] == 128;
    largest_bias = std::max(largest_bias, std::abs(bias_[output]));
  }
  safe_bias_ = INT32_MAX - 255.0 * 255 * w.shape[1] * w.shape[2] * w.shape[3];
  overflows_ = largest_bias > safe_bias_;

  const uint8_t flip = flip_of(call.out->dtype);
  x_zero_ = element<uint8_t>(argument(call, QlinearConv2d::x_zero_point), 0) ^ flip;
  job_.zero = (element<uint8_t>(argument(call, QlinearConv2d::y_zero_point), 0) ^ flip) - 128;
  job_.flip = flip ^ 0x80;
  const Bounds bounds(activation_of(argument(call, QlinearConv2d::activation)));
  job_.low = std::max<float>(-128 - job_.zero, bounds.low);
  job_.high = std::min<float>(127 - job_.zero, std::nearbyint(bounds.high / y_scale));
}

void Requantizer::subtract_offsets(Index first, Index count, const int64_t* column_sums, int64_t base,
                                   int32_t factor) const {
  for (Index output = first; output < first + count; ++output) {
    subtracted_[output] = (column_sums[output - first] - base) * factor;
    starts_[output] = static_cast<uint32_t>(bias_[output] - subtracted_[output]);
  }
}

Requantization Requantizer::job(Index first, Index columns) const {
  Requantization job = job_;
  job.columns = columns, job.starts = starts_ + first, job.multipliers = multipliers_ + first;
  job.zeros = symmetric_ ? nullptr : zeros_ + first;
  return job;
}

void Requantizer::write(const Sums& sums, Index first, uint8_t* out, Index out_stride) const {
  if (sums.dtype != KP_INT64) {
    Requantization its = job(first, sums.columns);
    its.sums = sums.data, its.dtype = sums.dtype, its.sums_stride = sums.stride, its.rows = sums.rows;
    its.terms = sums.terms, its.out = out, its.out_stride = out_stride;
    microkernels_.requantize(its);
  }
  // Quantisers give a dead channel tiny weights, and so a bias near the limit. It must not slow the others.
  for (Index column = 0; column < sums.columns && (overflows_ || sums.dtype == KP_INT64); ++column) {
    if (sums.dtype == KP_INT64 || std::abs(bias_[first + column]) > safe_bias_)
      write_in_64_bits(sums, column, first + column, out + column, out_stride);
  }
}

// Writes the results of one column that Microkernels::requantize could not compute.
void Requantizer::write_in_64_bits(const Sums& given, Index column, Index output, uint8_t* out,
                                   Index out_stride) const {
  const Sums sums = given;  // copies, or every store would force a reload
  const int64_t subtracted = subtracted_[output], zero = zeros_[output], bias = bias_[output];
  for (Index row = 0, at = column; row < sums.rows; ++row, at += sums.stride) {
    int64_t sum = sums.dtype == KP_FLOAT32 ? static_cast<int64_t>(static_cast<const float*>(sums.data)[at])
                  : sums.dtype == KP_INT32 ? static_cast<const int32_t*>(sums.data)[at]
                                           : static_cast<const int64_t*>(sums.data)[at];
    sum -= subtracted + (sums.terms ? zero * sums.terms[row].sum + sums.terms[row].excess : 0);
    const int64_t total = (sums.dtype == KP_INT32 ? static_cast<int32_t>(sum) : sum) + bias;
    if (sums.dtype != KP_INT64 && total == static_cast<int32_t>(total)) continue;
    const float scaled = static_cast<float>(total) * multipliers_[output];
    const int value = static_cast<int>(std::nearbyint(std::clamp(scaled, job_.low, job_.high)));
    out[row * out_stride] = static_cast<uint8_t>((value + job_.zero) ^ job_.flip);
  }
}

}  // namespace kp::conv::quantized
