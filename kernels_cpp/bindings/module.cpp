#include "bindings/python.h"

PYBIND11_MODULE(_native, module) {
  kp::bindings::bind_probe(module);
  kp::bindings::bind_kernels(module);
  kp::bindings::bind_dispatcher(module);
}
