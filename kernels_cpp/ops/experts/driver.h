// The driver of moe and qmoe, once for all instruction sets. Their products are matmul's and matmul_nbits's.
#pragma once

#include "ops/experts/float_matrices.h"
#include "ops/experts/layout.h"
#include "ops/experts/quantized_matrices.h"

namespace kp::experts {

struct Micro;

// `keywords` is the position of the first parameter that both ops end with.
void run(const kp_call& call, int keywords, const Matrices& first, const Matrices& second,
         const Micro& micro);

template <class Kind, const Micro& kMicro>
kp_status run(const kp_call& call) {
  run(call, Kind::kKeywords, Kind(call, kFirst), Kind(call, kSecond), kMicro);
  return KP_DONE;
}

}  // namespace kp::experts

#define KP_EXPERTS_KEYWORDS "bias1 bias2 top_k normalize activation alpha beta limit"

// Declares a kernel of both ops: its Micro, one of the KP_RUN macros, "" or ".name" to use only that kernel
// for the products, and then the fields of kp_kernel from `name` to `priority`.
#define KP_EXPERTS_KERNEL(micro, run_on, only, ...)                                             \
  KP_KERNEL(.op = "moe", __VA_ARGS__, .takes = KP_EXPERTS_KEYWORDS, .strided = true,            \
            .layout = &kFloatLayout, run_on(run<FloatMatrices, micro>), .uses = "matmul" only); \
  KP_KERNEL(.op = "qmoe", __VA_ARGS__,                                                          \
            .takes = "zero_points1 zero_points2 bits block_size compute " KP_EXPERTS_KEYWORDS,  \
            .layout = &kQuantizedLayout, run_on(run<QuantizedMatrices, micro>), .uses = "matmul_nbits" only)
