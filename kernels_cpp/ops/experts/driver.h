// The driver of moe and qmoe, once for all instruction sets. Their products are matmul's and matmul_nbits's.
#pragma once

#include "base/targets.h"
#include "ops/experts/layout.h"

namespace kp::experts {

struct Microkernels;

void moe(const kp_call& call, const Microkernels& microkernels);
void qmoe(const kp_call& call, const Microkernels& microkernels);

// Static, or GCC 14 lets the linker merge the instances for different files' own kMicrokernels.
template <void (*kDriver)(const kp_call&, const Microkernels&), const Microkernels& kMicrokernels>
static kp_status run(const kp_call& call) {
  kDriver(call, kMicrokernels);
  return KP_DONE;
}

}  // namespace kp::experts

#define KP_EXPERTS_KEYWORDS "bias1 bias2 top_k normalize activation alpha beta limit"

// Declares a kernel of both ops, over the file's kMicrokernels and a set of the float GEMM's. `only` is "",
// or ".name" to use only the kernel of that name for the products.
#define KP_EXPERTS_KERNEL(its_name, target, set, only)                                                  \
  KP_KERNEL(.op = "moe", .name = its_name, .needs = KP_NEEDS(target), .priority = KP_PRIORITY(target),  \
            .takes = KP_EXPERTS_KEYWORDS, .strided = true, .layout = &kFloatLayout,                     \
            KP_RUN_ON(target, run<moe, kMicrokernels<set>>), .uses = "matmul" only);                    \
  KP_KERNEL(.op = "qmoe", .name = its_name, .needs = KP_NEEDS(target), .priority = KP_PRIORITY(target), \
            .takes = "zero_points1 zero_points2 bits block_size compute " KP_EXPERTS_KEYWORDS,          \
            .layout = &kQuantizedLayout, KP_RUN_ON(target, run<qmoe, kMicrokernels<set>>),              \
            .uses = "matmul_nbits" only)
