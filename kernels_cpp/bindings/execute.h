#pragma once

#include "bindings/arguments.h"
#include "bindings/plan.h"

namespace kp::bindings {

// Tries the plan's kernels in turn, and returns the result: `out`, unless that is None. `traces` is
// None, or what the call is to be recorded in.
py::object execute(const Plan& plan, Values& values, PyObject* out, py::handle traces);

}  // namespace kp::bindings
