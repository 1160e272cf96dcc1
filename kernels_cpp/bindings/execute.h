#pragma once

#include "bindings/plan.h"
#include "runtime/openmp.h"

namespace kp::bindings {

// PyTorch's, which is set before any plan asks for it.
inline runtime::OpenMp openmp;

// Tries the plan's candidates in turn, and returns what the op does: an array, a tuple of them, or None.
// `traces` is None, or what the call is to be recorded in.
py::object execute(const Plan& plan, Index more_rows, Values& values, PyObject* out, py::handle traces);

}  // namespace kp::bindings
