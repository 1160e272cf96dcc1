// Reads the calls of layer_norm, rms_norm and group_norm.

#include "ops/arrays.h"
#include "ops/norms/drivers.h"
#include "ops/norms/normalize.h"
#include "ops/require.h"

namespace kp::norms {
namespace {

// Copies the axes from `axis` on into C order, and returns the end of the copy.
template <class Element>
Element* gather(const kp_value& array, int axis, const char* from, Element* to) {
  const Index size = array.shape[axis], stride = array.strides[axis];
  if (axis + 1 < array.ndim) {
    for (Index at = 0; at < size; ++at) to = gather(array, axis + 1, from + at * stride, to);
    return to;
  }
  for (Index at = 0; at < size; ++at) to[at] = *reinterpret_cast<const Element*>(from + at * stride);
  return to + size;
}

Array gathered(const kp_value& array, void* to) {
  if (array.dtype == KP_FLOAT32) {
    gather(array, 0, data<char>(array), static_cast<float*>(to));
  } else {
    gather(array, 0, data<char>(array), static_cast<uint16_t*>(to));
  }
  return {to, array.dtype};
}

// The array's own memory if it is contiguous in the result's order, and otherwise a copy in the result's.
Array in_order_of(const kp_value& out, kp_value x) {
  Index shape[64], strides[64];  // NumPy allows no more
  if (!is_contiguous(out)) {
    for (auto [from, to] : {std::pair{x.shape, shape}, {x.strides, strides}}) {
      to[0] = from[0];
      std::rotate_copy(from + 1, from + 2, from + x.ndim, to + 1);
    }
    x.shape = shape, x.strides = strides;
  }
  return is_contiguous(x) ? array_of(x) : gathered(x, out.data);
}

// A gamma, beta or bias as consecutive floats. Its data is null for None.
class Vector {
 public:
  Vector(const Micro& micro, const kp_value& value) : copies_(is_ready(value) ? 0 : 2 * value.shape[0]) {
    if (value.kind == KP_NONE) return;
    const Index size = value.shape[0];
    const Array array = is_contiguous(value) ? array_of(value) : gathered(value, copies_.data() + size);
    data_ = as_floats(micro, array, size, copies_.data());
  }
  const float* data() const { return data_; }

 private:
  static bool is_ready(const kp_value& value) {
    return value.kind == KP_NONE || (value.dtype == KP_FLOAT32 && is_contiguous(value));
  }

  Floats copies_;  // widened, and then gathered
  const float* data_ = nullptr;
};

double eps_of(const kp_value& eps) {
  require(eps.real >= 0 && std::isfinite(eps.real), "eps", "finite and at least 0", eps.real);
  return eps.real;
}

Normalization over_last_axis(const kp_call& call, const Micro& micro, const float* gamma, const float* beta,
                             double eps, bool centres) {
  const kp_value& x = argument(call, 0);
  const Index width = x.shape[x.ndim - 1];
  return {{micro, array_of(x), array_of(*call.out)},
          element_count(x) / width,
          width,
          {gamma, beta, width, 1},
          Moments(width, eps, centres)};
}

}  // namespace

void layer_norm(const kp_call& call, const Micro& micro) {
  enum { kGamma = 1, kBeta, kSkip, kBias, kEps };
  const double eps = eps_of(argument(call, kEps));
  if (element_count(*call.out) == 0) return;
  const Vector gamma(micro, argument(call, kGamma)), beta(micro, argument(call, kBeta));
  const Vector bias(micro, argument(call, kBias));
  Normalization job = over_last_axis(call, micro, gamma.data(), beta.data(), eps, true);
  job.bias = bias.data();
  if (const kp_value& skip = argument(call, kSkip); skip.kind != KP_NONE) {
    job.skip = array_of(skip);
    job.skip_count = element_count(skip) / job.size;
  }
  normalize_rows(job, call.threads);
}

void rms_norm(const kp_call& call, const Micro& micro) {
  enum { kGamma = 1, kEps };
  const double eps = eps_of(argument(call, kEps));
  if (element_count(*call.out) == 0) return;
  const Vector gamma(micro, argument(call, kGamma));
  normalize_rows(over_last_axis(call, micro, gamma.data(), nullptr, eps, false), call.threads);
}

void group_norm(const kp_call& call, const Micro& micro) {
  enum { kX, kGroups, kGamma, kBeta, kEps };
  const double eps = eps_of(argument(call, kEps));
  const kp_value &x = argument(call, kX), &out = *call.out;
  if (element_count(x) == 0) return;
  const Index samples = x.shape[0], channels = x.shape[1], pixels = element_count(x) / (samples * channels);
  const Index groups = argument(call, kGroups).integer, size = channels / groups * pixels;
  const Index gains = argument(call, kGamma).shape[0];
  const Vector gamma(micro, argument(call, kGamma)), beta(micro, argument(call, kBeta));

  const Normalization job{{micro, in_order_of(out, x), array_of(out)},
                          samples * groups,
                          size,
                          {gamma.data(), beta.data(), gains, channels / gains * pixels},
                          Moments(size, eps, true)};
  if (!is_contiguous(out)) return normalize_channels_last(job, pixels, channels, call.threads);
  normalize_rows(job, call.threads);
}

}  // namespace kp::norms
