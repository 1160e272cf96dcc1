#include "bindings/invoke.h"

#include <bit>
#include <cstring>
#include <utility>

#include "runtime/context.h"
#include "runtime/memory.h"

namespace kp::bindings {
namespace {

kp_dtype dtype_of(PyArrayObject* array) {
  const int type = PyArray_TYPE(array);
  if (type == NPY_FLOAT) return KP_FLOAT32;
  if (type == NPY_HALF) return KP_FLOAT16;
  if (type == NPY_DOUBLE) return KP_FLOAT64;
  if (type == NPY_BOOL) return KP_BOOL;
  if (PyTypeNum_ISINTEGER(type)) {
    const int doublings = std::countr_zero(static_cast<unsigned>(PyArray_ITEMSIZE(array)));
    return static_cast<kp_dtype>(KP_INT8 + 2 * doublings + PyTypeNum_ISUNSIGNED(type));
  }
  const bool bfloat16 = std::strcmp(PyArray_DESCR(array)->typeobj->tp_name, "ml_dtypes.bfloat16") == 0;
  return bfloat16 ? KP_BFLOAT16 : KP_OTHER_DTYPE;
}

void describe_scalar(PyObject* object, kp_value& value) {
  if (PyFloat_Check(object) || PyArray_IsScalar(object, Floating)) {
    value.kind = KP_REAL;
    value.real = PyFloat_AsDouble(object);
  } else if (PyLong_Check(object) || PyArray_IsScalar(object, Integer) || PyArray_IsScalar(object, Bool)) {
    value.kind = KP_INTEGER;
    value.integer = PyArray_IsScalar(object, Bool) ? PyObject_IsTrue(object) : PyLong_AsLongLong(object);
    value.real = static_cast<double>(value.integer);
  } else if (PyUnicode_Check(object)) {
    value.kind = KP_TEXT;
    value.text = PyUnicode_AsUTF8(object);
  } else {
    value.kind = KP_OTHER_KIND;
  }
  if (PyErr_Occurred()) throw py::error_already_set();
}

py::object decode(std::string_view text) {
  return own(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace"));
}

void emit(const std::vector<runtime::LogRecord>& records) {
  const py::object emit_one = py::module_::import("kernelpick.registry.log").attr("emit");
  for (const runtime::LogRecord& record : records) {
    call_python(emit_one, static_cast<int>(record.level), decode(record.file), record.line,
                decode(record.message));
  }
}

}  // namespace

void describe(PyObject* object, kp_value& value) {
  value = {.size = sizeof value, .kind = KP_NONE};
  if (object == Py_None) return;
  if (!PyArray_Check(object)) return describe_scalar(object, value);
  static_assert(sizeof(npy_intp) == sizeof(ptrdiff_t));
  PyArrayObject* array = as_array(object);
  value.kind = KP_ARRAY;
  value.dtype = dtype_of(array);
  value.ndim = PyArray_NDIM(array);
  value.data = PyArray_DATA(array);
  value.shape = reinterpret_cast<const ptrdiff_t*>(PyArray_DIMS(array));
  value.strides = reinterpret_cast<const ptrdiff_t*>(PyArray_STRIDES(array));
}

bool invoke(kp_function function, const char* name, bool built_in, const kp_call& call, bool spin,
            bool release_gil) {
  runtime::prepare_thread();
  runtime::Context context{.threads = call.threads, .spin = spin};
  runtime::Context*& current = runtime::current_context;
  runtime::Context* outer = std::exchange(current, &context);
  PyThreadState* state = release_gil ? PyEval_SaveThread() : nullptr;
  const kp_status status = function(&call);
  current = outer;
  if (state) or_sleep_at_exit([&] { return PyEval_RestoreThread(state), true; });

  if (!context.log.empty()) emit(context.log);
  if (status == KP_DONE || status == KP_DECLINED) return status == KP_DONE;
  if (status == KP_OUT_OF_MEMORY) raise(PyExc_MemoryError, "'%s' ran out of memory", name);
  if (status == KP_BAD_VALUE && built_in) raise(PyExc_ValueError, "%s", context.failure.c_str());
  raise(PyExc_RuntimeError, "'%s' failed: %s", name, context.failure.c_str());
}

}  // namespace kp::bindings
