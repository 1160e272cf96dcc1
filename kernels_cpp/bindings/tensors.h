// A quick way to read PyTorch's tensors, through DLPack's C interface. registry/ops/tensors.py has the full
// one.
#pragma once

#include "bindings/arguments.h"

namespace kp::bindings {

bool has_tensor(const Values& values);

// An array on the tensor's memory, or null for any value that the full way must read or refuse. The array
// does not keep that memory, so it must not outlive the call, and Python code must never see it.
py::object borrow_tensor(PyObject* value);

void bind_tensors(py::module_& module);

}  // namespace kp::bindings
