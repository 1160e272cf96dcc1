// matmul and gemm for any CPU.

#include "ops/matmul/driver.h"

namespace kp::matmul {
namespace {

#include "simd/portable.h"

// A tile of 4 by 8 leaves SSE2, which has no fused multiply-add, registers for the products.
constexpr int kRows = 4, kVectors = 2, kAccumulators = 8;

#include "ops/matmul/micro_from_simd.h"

// The last resort is a single kernel, so it picks its path itself.
Path choose_path(const Product& product) {
  const bool by_columns = !product.packed && product.b.column_step != 1;
  if (product.m <= 2 * kRows) return by_columns ? Path::kDots : Path::kRows;
  if (product.n == 1) return product.a.column_step == 1 ? Path::kDots : Path::kRows;
  return product.k * product.n <= 4096 ? Path::kSmall : Path::kBlocked;
}

}  // namespace

constexpr Micro kPortable = kMicro;

KP_PRODUCT_KERNEL(kMicro, choose_path, KP_RUN, .name = "portable", .when = kTypes, .priority = 0);

}  // namespace kp::matmul
