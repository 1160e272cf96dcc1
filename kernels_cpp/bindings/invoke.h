// Crossing from Python's objects into a C++ kernel and back.
#pragma once

#include "bindings/python.h"
#include "kernelpick/abi.h"

namespace kp::bindings {

// The result points into `object`.
void describe(PyObject* object, kp_value& value);

// Runs a kernel or a packer, emits what it logged, and raises if it failed. Returns false if it declined.
// Only built-in code checks the caller's values, so only its KP_BAD_VALUE is a ValueError.
bool invoke(kp_function function, const char* name, bool built_in, const kp_call& call, bool spin,
            bool release_gil);

}  // namespace kp::bindings
