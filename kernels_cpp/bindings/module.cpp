#include "bindings/python.h"

// threadpoolctl tells this library from others named _native by a symbol. Nothing calls it.
extern "C" PYBIND11_EXPORT void kernelpick_thread_pool() {}

PYBIND11_MODULE(_native, module) {
  kp::bindings::bind_probe(module);
  kp::bindings::bind_kernels(module);
  kp::bindings::bind_dispatcher(module);
}
