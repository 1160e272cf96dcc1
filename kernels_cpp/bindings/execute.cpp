#include "bindings/execute.h"

#include <algorithm>
#include <chrono>

#include "bindings/invoke.h"

namespace kp::bindings {
namespace {

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool is_plainly_right(const Plan& plan, PyObject* out) {
  if (!PyArray_Check(out)) return false;
  PyArrayObject* array = as_array(out);
  const npy_intp* shape = PyArray_DIMS(array);
  return PyArray_ISWRITEABLE(array) && PyArray_DESCR(array) == plan.dtype &&
         std::equal(shape, shape + PyArray_NDIM(array), plan.shape.begin(), plan.shape.end());
}

// Compares the bounds alone, so arrays that only interleave count too.
bool may_overlap(PyArrayObject* array, PyArrayObject* contiguous) {
  intptr_t low = reinterpret_cast<intptr_t>(PyArray_DATA(array)), high = low + PyArray_ITEMSIZE(array);
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    const intptr_t reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
    (reach < 0 ? low : high) += reach;
  }
  const intptr_t start = reinterpret_cast<intptr_t>(PyArray_DATA(contiguous));
  return low < start + PyArray_NBYTES(contiguous) && start < high;
}

// A copy of `array` as a C++ kernel must have it, or null if it is fine as it is.
py::object conform(PyArrayObject* array, PyArray_Descr* cast, bool strided) {
  const int flags = NPY_ARRAY_ALIGNED | (strided ? 0 : NPY_ARRAY_C_CONTIGUOUS);
  if (!cast && PyArray_CHKFLAGS(array, flags) && PyArray_ISNOTSWAPPED(array)) return {};
  PyArray_Descr* type = PyArray_DescrNewByteorder(cast ? cast : PyArray_DESCR(array), NPY_NATIVE);
  if (!type) throw py::error_already_set();
  return own(or_sleep_at_exit(PyArray_FromArray, array, type, flags | NPY_ARRAY_FORCECAST));
}

// Without `strides`, in C order.
py::object allocate(const Plan& plan, const npy_intp* strides) {
  Py_INCREF(plan.dtype);
  return own(PyArray_NewFromDescr(&PyArray_Type, plan.dtype, static_cast<int>(plan.shape.size()),
                                  plan.shape.data(), strides, nullptr, 0, nullptr));
}

bool can_write_into(PyArrayObject* out, const npy_intp* strides) {
  if (!strides) return PyArray_ISCARRAY(out);
  for (int axis = 0; axis < PyArray_NDIM(out); ++axis) {
    if (PyArray_DIM(out, axis) > 1 && PyArray_STRIDE(out, axis) != strides[axis]) return false;
  }
  return PyArray_ISBEHAVED(out);
}

// Returns the array that holds the result, which need not be `out`, or null if the kernel declined.
py::object run_native(const Plan& plan, const Plan::Step& step, const Values& values, py::handle out) {
  const kp_kernel& kernel = *step.native;
  const npy_intp* strides = kernel.built_in && !plan.strides.empty() ? plan.strides.data() : nullptr;
  bool into_out = out && can_write_into(as_array(out), strides);
  Values copies(values.size());
  kp_value arguments[kMaxParameters], output;
  for (size_t slot = 0; slot < values.size(); ++slot) {
    PyObject* value = plan.spelt_out[slot] ? plan.spelt_out[slot] : values[slot];
    const bool packed = plan.packed_slots >> slot & 1;
    if (value != Py_None && PyArray_Check(value) && !packed) {
      if (const py::object copy = conform(as_array(value), plan.casts[slot], kernel.strided)) {
        copies.set(slot, copy);
        value = copy.ptr();
      }
      into_out = into_out && !may_overlap(as_array(value), as_array(out));
    }
    describe(value, arguments[slot]);
    if (packed) arguments[slot].data = nullptr;
  }
  py::object result = into_out ? py::reinterpret_borrow<py::object>(out) : allocate(plan, strides);
  describe(result.ptr(), output);
  const kp_call call{sizeof call, arguments, &output, plan.packed, plan.threads, step.used.data()};
  return invoke(kernel.run, kernel.name, kernel.built_in, call, plan.spin, plan.release_gil) ? result
                                                                                             : py::object();
}

py::object run_python(const Plan& plan, size_t step, const Values& values) {
  py::object result = call_python(borrow(plan.steps[step].python), values.to_tuple(), plan.source);
  return result.ptr() == Py_NotImplemented ? py::object() : result;
}

}  // namespace

py::object execute(const Plan& plan, Values& values, PyObject* given_out, py::handle traces) {
  py::object out;
  if (given_out != Py_None) {
    out = is_plainly_right(plan, given_out)
              ? borrow(given_out)
              : call_python(plan.source.attr("check_out"), py::handle(given_out));
  }
  const double start = traces.is_none() ? 0 : now();
  if (plan.unpack) values.assign(call_python(borrow(plan.unpack), values.to_tuple()));

  for (size_t step = 0; step < plan.steps.size(); ++step) {
    const kp_kernel* native = plan.steps[step].native;
    py::object result =
        native ? run_native(plan, plan.steps[step], values, out) : run_python(plan, step, values);
    if (!result) {
      call_python(plan.source.attr("note_decline"), step);
      continue;
    }
    // Only built-in C++ kernels write in another order than C's.
    if (!out && !plan.strides.empty() && !(native && native->built_in))
      out = allocate(plan, plan.strides.data());
    if (out && !result.is(out)) {
      if (or_sleep_at_exit(PyArray_CopyInto, as_array(out), as_array(result)) < 0)
        throw py::error_already_set();
      result = out;
    }
    if (!traces.is_none()) {
      const double seconds = now() - start;
      call_python(plan.source.attr("record"), traces, step, start, seconds, values.to_tuple());
    }
    return result;
  }
  return call_python(plan.source.attr("give_up"));
}

}  // namespace kp::bindings
