#include "ops/experts/float_matrices.h"

#include <array>

namespace kp::experts {
namespace {

// matmul's arguments. With no bias and no activation, the plainest kernel is eligible.
std::array<kp_value, 4> arguments(const kp_value& a, const View& b) {
  return {a, b.value(), kNoValue, kNoValue};
}

}  // namespace

View FloatMatrices::transposed(Index expert) const {
  const Index size = bytes_of(weights_.dtype);
  return {share_of(weights_, expert),
          weights_.dtype,
          {k(), n()},
          {weights_.strides[2] / size, weights_.strides[1] / size}};
}

void FloatMatrices::multiply(const Used& used, Index expert, const kp_value& a, const kp_value& out,
                             const char* packed, int threads) const {
  if (weights_.dtype != KP_FLOAT64) return used.run(arguments(a, transposed(expert)), out, packed, threads);

  // Rounded here, so that experts which get no token cost nothing.
  const Scratch rounded(n() * k() * sizeof(float));
  const Index step = weights_.strides[2] / Index{sizeof(double)}, depth = k();
  parallel_for(n(), threads, [&](Index row) {
    const double* from = reinterpret_cast<double*>(share_of(weights_, expert) + row * weights_.strides[1]);
    float* to = rounded.as<float>() + row * depth;
    for (Index level = 0; level < depth; ++level) to[level] = static_cast<float>(from[level * step]);
  });
  used.run(arguments(a, {rounded.as<float>(), KP_FLOAT32, {k(), n()}, {1, k()}}), out, nullptr, threads);
}

size_t FloatMatrices::packed_bytes(const Used& used) const {
  return used.packed_bytes(arguments(kNoValue, transposed(0)));
}

void FloatMatrices::pack(const Used& used, Index expert, char* packed) const {
  used.pack(arguments(kNoValue, transposed(expert)), packed, /*threads=*/1);
}

void FloatMatrices::unpack(const Used& used, Index expert, const char* packed) const {
  used.unpack(arguments(kNoValue, transposed(expert)), packed, /*threads=*/1);
}

}  // namespace kp::experts
