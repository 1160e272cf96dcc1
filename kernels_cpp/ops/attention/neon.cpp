// Attention and rotary with NEON, and with SME for the two products of many queries.

#include "base/activation.h"
#include "base/targets.h"
#include "gemm/float/microkernels.h"
#include "ops/attention/microkernels.h"

namespace kp::attention {

#if KP_AARCH64
namespace {

#include "simd/neon-inl.h"

#include "ops/attention/microkernels-inl.h"

constexpr Microkernels kOwn = kMicrokernels<24, 4, 128>;

// The float GEMM's outer products take `a` in just these panels.
template <const gemm::floats::Microkernels& kGemm>
void multiply_in_za(const Product& product) {
  for (Index row = 0; product.factors && row < product.rows; ++row) {
    float* const sums = product.c + row * product.width;
    for (Index at = 0; at < product.width; at += kLanes)
      Simd::store(sums + at, Simd::load(sums + at) * Simd::load(product.factors + at));
  }
  kGemm.tiles({.rows = product.rows,
               .columns = product.width,
               .depth = product.depth,
               .a = product.a,
               .a_stride = product.panel_stride,
               .b = {const_cast<float*>(product.b), KP_FLOAT32, product.width, kPanel},
               .c = product.c,
               .c_stride = product.width,
               .addend = product.factors ? product.c : nullptr,
               .addend_stride = product.width,
               .alpha = 1});
}

// A tile is two vectors wide at 512 bits. Each product enters and leaves streaming mode, so blocks are long.
template <const gemm::floats::Microkernels& kGemm>
constexpr Microkernels kWithSme = [] {
  Microkernels microkernels = kOwn;
  microkernels.tiles.width = 2 * kPanel, microkernels.tiles.key_block = 256;
  microkernels.tiles.multiply = multiply_in_za<kGemm>;
  return microkernels;
}();

}  // namespace

constexpr Microkernels kNeon = kOwn, kSme1 = kWithSme<gemm::floats::kSme1>,
                       kSme2 = kWithSme<gemm::floats::kSme2>;
#endif

}  // namespace kp::attention
