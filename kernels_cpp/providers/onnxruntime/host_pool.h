// Runs a kernel's tasks on ONNX Runtime's own threads.
#pragma once

#include "bindings/bound.h"
#include "providers/onnxruntime/api.h"
#include "runtime/context.h"

namespace kp::ort {

struct HostPool {
  const Api& api;
  const KernelContext* context;

  // It lasts as long as this.
  runtime::Environment environment(const bindings::Bound& bound, runtime::Sink* sink);
};

}  // namespace kp::ort
