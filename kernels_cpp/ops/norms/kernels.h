// What an instruction set's file needs before its target region, and to declare its kernels.
#pragma once

#include "ops/activation.h"
#include "ops/norms/drivers.h"
#include "simd/types.h"

namespace kp::norms {

template <void (*kDriver)(const kp_call&, const Micro&), const Micro& kMicro>
kp_status run(const kp_call& call) {
  kDriver(call, kMicro);
  return KP_DONE;
}

}  // namespace kp::norms

#define KP_NORM_KERNEL(driver, parameters, any_strides, run_on, ...)                 \
  KP_KERNEL(.op = #driver, __VA_ARGS__, .takes = parameters, .strided = any_strides, \
            run_on(run<driver, kMicro>))

// Declares an instruction set's kernel of each op, from its kMicro. Takes one of the KP_RUN macros, and then
// the fields of kp_kernel from `name` to `priority`.
#define KP_NORM_KERNELS(...)                                            \
  KP_NORM_KERNEL(layer_norm, "beta skip bias eps", false, __VA_ARGS__); \
  KP_NORM_KERNEL(rms_norm, "eps", false, __VA_ARGS__);                  \
  KP_NORM_KERNEL(group_norm, "beta eps", true, __VA_ARGS__);            \
  KP_NORM_KERNEL(softmax, "axis", false, __VA_ARGS__);                  \
  KP_NORM_KERNEL(qlinear_softmax, "axis", false, __VA_ARGS__)
