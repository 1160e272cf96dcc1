#include <pybind11/pybind11.h>

namespace kp::bindings {
void bind_probe(pybind11::module_& module);
}  // namespace kp::bindings

PYBIND11_MODULE(_native, module) { kp::bindings::bind_probe(module); }
