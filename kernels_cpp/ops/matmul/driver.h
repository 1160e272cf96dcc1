// Blocking and threads for matmul and gemm, once for all instruction sets.
#pragma once

#include "ops/matmul/blocking.h"
#include "ops/matmul/packing.h"

namespace kp::matmul {

void run(const Batch& batch, const Micro& micro, Path path, int threads);

using ChoosePath = Path (*)(const Product&);

template <Path kPath>
Path always(const Product&) {
  return kPath;
}

// Whether a kernel lends its Micro to the ops that use matmul: those for a few rows do not.
template <ChoosePath kChoose>
constexpr bool kLends = true;
template <>
inline constexpr bool kLends<always<Path::kRows>> = false;
template <>
inline constexpr bool kLends<always<Path::kDots>> = false;
template <>
inline constexpr bool kLends<always<Path::kSmall>> = false;

template <Batch (*kRead)(const kp_call&), const Micro& kMicro, ChoosePath kChoose>
kp_status run(const kp_call& call) {
  const Batch batch = kRead(call);
  run(batch, kMicro, kChoose(batch.first()), call.threads);
  return KP_DONE;
}

// The types that every kernel over this driver takes.
constexpr char kTypes[] = "b_dtype in ('float32', 'float16', 'bfloat16') and a_dtype in ('float32', b_dtype)";

// Where each path is the fastest.
constexpr char kPreferRows[] = "(rows <= 16 and not trans_b) or (n == 1 and trans_a)";
constexpr char kPreferDots[] =
    "(trans_b and not prepacked and rows <= 24 and k >= 16 * rows) or (n <= 6 and k >= 16 * n and not "
    "trans_a)";
constexpr char kPreferSmall[] = "k * n <= 4096 and not trans_b and (n > 6 or rows * k <= 256)";

}  // namespace kp::matmul

#define KP_PRODUCT_KERNEL_FOR(op_name, parameters, gemm, read, panel, micro, choose, run_on, ...) \
  KP_KERNEL(.op = op_name, __VA_ARGS__, .takes = parameters, .strided = true,                     \
            .layout = &kLayout<gemm, panel>, run_on(run<read, micro, choose>),                    \
            .tiles = kLends<choose> ? &micro : nullptr)

// Declares a kernel of both matmul and gemm: its Micro, its path, one of the KP_RUN macros, and then the
// fields of kp_kernel from `name` to `priority`.
#define KP_PRODUCT_KERNEL(micro, ...) KP_PRODUCT_KERNEL_WITH(micro.panel, micro, __VA_ARGS__)

// The same with the panel's width first, for a Micro that is no constant.
#define KP_PRODUCT_KERNEL_WITH(...)                                                         \
  KP_PRODUCT_KERNEL_FOR("matmul", "bias activation", false, Batch::of_matmul, __VA_ARGS__); \
  KP_PRODUCT_KERNEL_FOR("gemm", "c alpha beta trans_a trans_b", true, Batch::of_gemm, __VA_ARGS__)
