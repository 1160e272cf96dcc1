#define KP_OWNS_NUMPY_API
#include "bindings/python.h"

void kp::bindings::require_numpy() {
  if (!PyArray_API && _import_array() < 0) throw py::error_already_set();
}

PYBIND11_MODULE(_native, module) {
  kp::bindings::bind_probe(module);
  kp::bindings::bind_kernels(module);
  kp::bindings::bind_dispatcher(module);
}
