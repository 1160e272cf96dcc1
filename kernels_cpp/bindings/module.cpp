#include "bindings/python.h"

// threadpoolctl tells this library from others named _native by a symbol. Nothing calls it.
extern "C" PYBIND11_EXPORT void kernelpick_thread_pool() {}

namespace {

// The plans, the types and NumPy's table belong to the process, and so can serve only one interpreter.
bool refuse_sub_interpreter() {
  if (PyInterpreterState_Get() == PyInterpreterState_Main()) return false;
  PyErr_SetString(
      PyExc_ImportError,
      "kernelpick runs only in Python's main interpreter, not in a sub-interpreter; under mod_wsgi, "
      "set 'WSGIApplicationGroup %{GLOBAL}'");
  return true;
}

}  // namespace

PYBIND11_MODULE(unguarded_native, module) {
#if defined(__clang__)
  module.attr("COMPILER") =
      "Clang " PYBIND11_TOSTRING(__clang_major__) "." PYBIND11_TOSTRING(__clang_minor__);
#else
  module.attr("COMPILER") = "GCC " __VERSION__;
#endif
  kp::bindings::bind_probe(module);
  kp::bindings::bind_kernels(module);
  kp::bindings::bind_ops(module);
  kp::bindings::bind_dispatcher(module);
  kp::bindings::bind_onnxruntime(module);
}

// In a sub-interpreter of Python 3.11, pybind11's own entry waits for ever for the GIL. From 3.13 on, Python
// calls the entry in the main interpreter, so the step that creates the module must check as well.
PyMODINIT_FUNC PyInit__native() {
  if (refuse_sub_interpreter()) return nullptr;
  auto* const definition = reinterpret_cast<PyModuleDef*>(PyInit_unguarded_native());
  if (!definition) return nullptr;
  static PyObject* (*create)(PyObject*, PyModuleDef*) = nullptr;
  for (PyModuleDef_Slot* slot = definition->m_slots; slot->slot && !create; ++slot) {
    if (slot->slot != Py_mod_create) continue;
    create = reinterpret_cast<decltype(create)>(slot->value);
    slot->value = reinterpret_cast<void*>(+[](PyObject* spec, PyModuleDef* its_definition) {
      return refuse_sub_interpreter() ? nullptr : create(spec, its_definition);
    });
  }
  return reinterpret_cast<PyObject*>(definition);
}
