#include <pybind11/pybind11.h>

namespace kp::bindings {
void bind_probe(pybind11::module_&) {}
}  // namespace kp::bindings
