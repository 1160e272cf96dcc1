// Quantises float weights to a few bits. It is baseline code, so that every CPU of one architecture gives the
// same bytes.
//
// Each block starts from plain rounding to nearest over its whole range. A few other scales are then tried,
// and one is kept only if it lowers the block's squared error without raising its mean or its largest
// absolute error. For scales of float16, only those that it can hold are tried.

#include "ops/quantize/rounding.h"

#include <cmath>
#include <limits>

#include "gemm/float/microkernels.h"
#include "gemm/quantized/transpose.h"

namespace kp::quantize {
namespace {

#include "simd/portable-inl.h"

#include "simd/math-inl.h"

enum Parameter { kW, kB, kScales, kZeroPoints, kBits, kInHalf };

constexpr Index kLargestBlock = 512, kRowsPerTask = 8;

// The other scales. Each maps the largest weight this many integers further from zero than the plain scale
// does.
constexpr float kShifts[] = {-1, -0.6f, -0.3f, 0.25f};

// The nearest float16. It is infinite if there is none.
float rounded_to_half(float value) {
  Float16 halves[kLanes];
  Simd::store(halves, Simd::broadcast(value));
  return Simd::load(halves)[0];
}

// The least float16 that is at least as large, so that the block's range still fits.
float raised_to_half(float value) {
  Float16 halves[kLanes];
  Simd::store(halves, Simd::broadcast(value));
  if (std::abs(Simd::load(halves)[0]) < std::abs(value)) halves[0] = Float16(uint16_t(halves[0]) + 1);
  return Simd::load(halves)[0];
}

// A block's weights in units of the plain scale, and the integers that they may become.
struct Block {
  const float* values;
  Index size;
  float lowest, highest;

  KP_INLINE Float shifted_integers(Index at, float inverse) const {
    return at_most(highest, at_least(lowest, Simd::load(values + at) * inverse)) + kRounding;
  }
};

struct Fit {
  float scale, squared_error, summed_error, largest_error;
  float refined;  // the least-squares scale for the same integers
};

Fit fit(const Block& block, float scale) {
  const float inverse = 1 / scale;
  Float squares{}, sum{}, largest{}, products{}, norms{};
  for (Index at = 0; at < block.size; at += kLanes) {
    const Float value = Simd::load(block.values + at),
                integers = block.shifted_integers(at, inverse) - kRounding;
    const Float error = absolute(value - integers * scale);
    squares += error * error;
    sum += error;
    largest = combine<Fold::kMax>(largest, error);
    products += value * integers;
    norms += integers * integers;
  }
  return {scale, Simd::sum(squares), Simd::sum(sum), fold<Fold::kMax>(largest)[0],
          Simd::sum(products) / Simd::sum(norms)};
}

// `half_unit` is the plain scale if the result times it must be a float16, and otherwise 0.
float best_scale(const Block& block, float half_unit) {
  const Fit plain = fit(block, 1);
  Fit best = plain;
  const auto consider = [&](float scale) {
    const Fit other = fit(block, half_unit ? rounded_to_half(scale * half_unit) / half_unit : scale);
    if (other.squared_error < best.squared_error && other.summed_error <= plain.summed_error &&
        other.largest_error <= plain.largest_error)
      best = other;
  };
  const float reach = std::max(-block.lowest, block.highest);
  for (const float shift : kShifts) consider(reach / (reach + shift));
  if (best.squared_error > 0) consider(best.refined);
  return best.scale;
}

template <int kWidth>
void store_fields(const Block& block, float scale, int zero, uint8_t* to) {
  const float inverse = 1 / scale;
  int32_t integers[kLargestBlock];
  for (Index at = 0; at < block.size; at += kLanes) {
    const Int four = integer_in(block.shifted_integers(at, inverse)) + zero;
    std::memcpy(integers + at, &four, sizeof four);
  }
  for (Index at = 0; at < block.size; at += 8, to += kWidth) {
    uint64_t fields = 0;
    KP_UNROLLED_FOR (int i = 0; i < 8; ++i) fields |= uint64_t(integers[at + i]) << i * kWidth;
    std::memcpy(to, &fields, kWidth);
  }
}

struct Rounded {
  float scale;  // not finite if a weight is not, or if it is too large for its type
  int zero;
};

// Overwrites `values`.
Rounded round_block(float* values, Index size, int bits, bool symmetric, bool in_half, uint8_t* to) {
  Float lows{}, highs{}, probe{};
  for (Index at = 0; at < size; at += kLanes) {
    const Float value = Simd::load(values + at);
    lows = lows < value ? lows : value;
    highs = combine<Fold::kMax>(highs, value);
    probe += value - value;
  }
  if (Simd::sum(probe) != 0) return {std::numeric_limits<float>::quiet_NaN()};
  const double low = -fold<Fold::kMax>(-lows)[0], high = fold<Fold::kMax>(highs)[0];

  // A symmetric range has one more integer below zero than above. A negative scale gives that side to the
  // positive weights.
  const int top = (1 << bits) - 1, middle = 1 << (bits - 1);
  const float exact =
      static_cast<float>(symmetric ? (high > -low ? high : low) / -middle : (high - low) / top);
  const float plain = in_half ? raised_to_half(exact) : exact;
  if (std::isinf(plain)) return {plain};
  const float unit = plain == 0 ? 1 : plain;
  const int zero = symmetric ? middle : static_cast<int>(std::min<double>(0.5 - low / unit, top));
  for (Index at = 0; at < size; at += kLanes) Simd::store(values + at, Simd::load(values + at) / unit);

  const Block block{values, size, static_cast<float>(-zero), static_cast<float>(top - zero)};
  using Limits = std::numeric_limits<float>;
  const bool searches = std::abs(plain) >= Limits::min() && std::abs(plain) * top < Limits::max() / 4;
  const float scale = searches ? best_scale(block, in_half ? plain : 0) : 1;
  constexpr decltype(&store_fields<2>) kStores[] = {
      store_fields<2>, nullptr, store_fields<4>, store_fields<5>, store_fields<6>, nullptr, store_fields<8>};
  kStores[bits - 2](block, scale, zero, to);
  return {in_half ? rounded_to_half(plain * scale) : plain * scale, zero};
}

kp_status round_rows(const kp_call& call) {
  const kp_value &w = argument(call, kW), &b = argument(call, kB), &zero_points = argument(call, kZeroPoints);
  const int bits = static_cast<int>(argument(call, kBits).integer);
  const Index n = w.shape[0], k = w.shape[1], blocks = b.shape[1], size = b.shape[2] * 8 / bits;
  const Index depth = blocks * size;
  const bool symmetric = zero_points.kind == KP_NONE, in_half = argument(call, kInHalf).integer;
  std::atomic<bool> finite = true;
  parallel_for((n + kRowsPerTask - 1) / kRowsPerTask, n * k < (1 << 16) ? 1 : call.threads, [&](Index task) {
    const Index top = task * kRowsPerTask, rows = std::min(kRowsPerTask, n - top);
    const Scratch scratch(rows * depth * sizeof(float));
    gemm::floats::kPortable.widen(gemm::matrix_of(w).from(top, 0), rows, k,
                                  {scratch.as<float>(), KP_FLOAT32, depth, gemm::floats::kPortable.nr});
    for (Index row = top; row < top + rows; ++row) {
      float* values = scratch.as<float>() + (row - top) * depth;
      std::fill(values + k, values + depth, 0);
      for (Index block = 0, index = row * blocks; block < blocks; ++block, ++index) {
        const auto [scale, zero] = round_block(values + block * size, size, bits, symmetric, in_half,
                                               data<uint8_t>(b) + index * b.shape[2]);
        if (!std::isfinite(scale)) finite = false;
        data<float>(argument(call, kScales))[index] = scale;
        if (symmetric) continue;
        const Index bytes = zero_points.shape[1];
        gemm::quantized::add_field(data<uint8_t>(zero_points) + row * bytes, bytes, block * bits, zero);
      }
    }
  });
  return finite ? KP_DONE : KP_DECLINED;
}

}  // namespace

kp_status round_weights(const kp_call* call) { return entry<round_rows>(call); }

}  // namespace kp::quantize
