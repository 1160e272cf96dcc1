// Reads the calls of softmax and qlinear_softmax, and picks their path.

#include <cmath>

#include "ops/norms/drivers.h"
#include "ops/norms/sharing.h"
#include "ops/norms/softmax_paths.h"
#include "ops/require.h"

namespace kp::norms {
namespace {

// The most elements that are widened at once, to spare widening and exponentiating them again.
constexpr Index kLargestStage = 1 << 18;

void softmax_long_strip(const Operands& operands, const Region& strip, int threads) {
  if (strip.step == 1) return softmax_long_row(operands, strip.start, strip.rows, threads);
  softmax_long_columns(operands, strip, threads);
}

void softmax_strip(const Operands& operands, const Region& strip, int threads) {
  const bool is_short = strip.rows <= kMostRows;
  if (!is_short && (!operands.staged() || strip.size() > kLargestStage))
    return softmax_long_strip(operands, strip, threads);
  const Stage stage(operands, strip.size());
  const Block block = stage.read(strip);
  if (is_short) {
    softmax_short_columns(operands.micro, block);
  } else {
    const Array floats{block.to, KP_FLOAT32};
    softmax_long_strip({operands.micro, floats, floats}, {0, block.rows, block.width, block.step}, threads);
  }
  stage.write(strip);
}

// Whether vectors would be mostly empty, or the work for each row or slab would outweigh its elements'.
bool is_small(Index length, Index columns) {
  if (columns == 1) return length < 16;
  return length <= kMostRows && (columns < 8 || length * columns < 128);
}

void softmax_along(const Operands& operands, const kp_value& x, int64_t axis, int threads) {
  if (element_count(x) == 0) return;
  if (axis < 0) axis += x.ndim;
  Index columns = 1;
  for (int later = static_cast<int>(axis) + 1; later < x.ndim; ++later) columns *= x.shape[later];
  const Index length = x.shape[axis], slabs = element_count(x) / (length * columns);
  if (is_small(length, columns)) {
    return share_ranges(slabs, length * columns, threads, [&](Index first, Index end) {
      softmax_small_slabs(operands, length, columns, first, end);
    });
  }
  if (columns == 1 && length <= kLongestRow) {
    return share_ranges(slabs, length, threads,
                        [&](Index first, Index end) { softmax_short_rows(operands, length, first, end); });
  }
  const Index strips = divide_up(columns, kWidestStrip), width = std::min(columns, kWidestStrip);
  share_items(slabs * strips, length * width, threads, [&](Index item, int own) {
    const Index column = item % strips * width;
    const Region strip{item / strips * length * columns + column, length, std::min(width, columns - column),
                       columns};
    softmax_strip(operands, strip, own);
  });
}

float zero_point_of(const kp_value& value, const char* name, kp_dtype dtype) {
  const double lowest = dtype == KP_INT8 ? -128 : 0;
  require(value.real >= lowest && value.real <= lowest + 255 && value.real == std::floor(value.real), name,
          dtype == KP_INT8 ? "an integer from -128 to 127, since x is int8"
                           : "an integer from 0 to 255, since x is uint8",
          value.real);
  return static_cast<float>(value.real);
}

}  // namespace

void softmax(const kp_call& call, const Micro& micro) {
  enum { kX, kAxis };
  const kp_value& x = argument(call, kX);
  softmax_along({micro, array_of(x), array_of(*call.out)}, x, argument(call, kAxis).integer, call.threads);
}

void qlinear_softmax(const kp_call& call, const Micro& micro) {
  enum { kX, kXScale, kXZeroPoint, kYScale, kYZeroPoint, kAxis };
  const kp_value& x = argument(call, kX);
  const double x_scale = argument(call, kXScale).real, y_scale = argument(call, kYScale).real;
  require(std::isfinite(x_scale), "x_scale", "finite", x_scale);
  // Below this, one step is too fine for the exponentials, which are zero under 2^-110.
  require(y_scale >= 1e-30 && std::isfinite(y_scale), "y_scale", "finite and at least 1e-30", y_scale);
  // Past these limits no result changes, but float32 could overflow.
  const Array from{x.data, x.dtype, static_cast<float>(std::clamp(x_scale, -128.0, 128.0)),
                   zero_point_of(argument(call, kXZeroPoint), "x_zero_point", x.dtype)};
  const Array to{call.out->data, x.dtype, static_cast<float>(std::min(y_scale, 128.0)),
                 zero_point_of(argument(call, kYZeroPoint), "y_zero_point", x.dtype)};
  softmax_along({micro, from, to}, x, argument(call, kAxis).integer, call.threads);
}

}  // namespace kp::norms
