// The drivers of matmul_nbits and dynamic_quantize_matmul, once for all instruction sets.
#pragma once

#include "ops/quantized/dynamic_weights.h"
#include "ops/quantized/micro.h"
#include "ops/quantized/nbits_weights.h"

namespace kp::quantized {

kp_status run(const kp_call& call, const NbitsMicro& micro, Path path);
kp_status run(const kp_call& call, const DynamicMicro& micro, Path path);

template <const auto& kMicro, Path kPath>
kp_status run(const kp_call& call) {
  return run(call, kMicro, kPath);
}

// Stands for the kDynamic of an instruction set that this build lacks.
struct NotBuilt {};

}  // namespace kp::quantized

// Each takes one of the KP_RUN macros with its function, and then the fields of kp_kernel from `name` to
// `priority`. `lent` is the DynamicMicro that it lends to other ops, or null.
#define KP_NBITS_KERNEL(function, ...)                                                                 \
  KP_KERNEL(.op = "matmul_nbits", __VA_ARGS__,                                                         \
            .takes = "zero_points bits block_size k bias activation compute", .layout = &kNbitsLayout, \
            function)
#define KP_DYNAMIC_KERNEL(function, lent, ...)                                                           \
  KP_KERNEL(.op = "dynamic_quantize_matmul", __VA_ARGS__, .takes = "zero_point bias activation per_row", \
            .strided = true, .layout = &kDynamicLayout, function, .tiles = lent)

// An instruction set's kernels for integer activations, from its kInt8s and kDynamic.
#define KP_INT8_KERNELS(run_on, prefix, features, rank)                                                     \
  KP_NBITS_KERNEL(run_on(run<kInt8s, Path::kBlocked>), .name = prefix, .needs = features,                   \
                  .when = "compute == 'int8'", .priority = rank);                                           \
  KP_NBITS_KERNEL(run_on(run<kInt8s, Path::kRows>), .name = prefix "_rows", .needs = features,              \
                  .when = "compute == 'int8'", .prefer = "rows <= 12", .priority = rank + 1);               \
  KP_DYNAMIC_KERNEL(run_on(run<kDynamic, Path::kBlocked>), &kDynamic, .name = prefix, .needs = features,    \
                    .priority = rank);                                                                      \
  KP_DYNAMIC_KERNEL(run_on(run<kDynamic, Path::kRows>), nullptr, .name = prefix "_rows", .needs = features, \
                    .prefer = "rows <= 12", .priority = rank + 1)

// Its kernels for float activations, from its kFloats.
#define KP_FLOAT_KERNELS(run_on, prefix, features, rank)                                              \
  KP_NBITS_KERNEL(run_on(run<kFloats, Path::kBlocked>), .name = prefix "_float", .needs = features,   \
                  .when = "compute == 'float'", .priority = rank);                                    \
  KP_NBITS_KERNEL(run_on(run<kFloats, Path::kRows>), .name = prefix "_float_rows", .needs = features, \
                  .when = "compute == 'float'", .prefer = "rows <= 8", .priority = rank + 1)
