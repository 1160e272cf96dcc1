#include "bindings/normalise.h"

namespace kp::bindings {
namespace {

bool is_byte(PyObject* value) {
  return Py_IS_TYPE(value, &PyUByteArrType_Type) || Py_IS_TYPE(value, &PyByteArrType_Type);
}

bool equals_default(PyObject* number, PyObject* fallback) {
  if (!fallback || fallback == Py_None) return false;
  if (PyFloat_CheckExact(number) && PyFloat_CheckExact(fallback))
    return number == fallback || PyFloat_AS_DOUBLE(number) == PyFloat_AS_DOUBLE(fallback);
  const int equal = PyObject_RichCompareBool(number, fallback, Py_EQ);
  if (equal < 0) throw py::error_already_set();
  return equal;
}

// Returns false if the value is not yet in the form that checks and kernels get.
bool add_to_key(Key& key, const Parameter& parameter, PyObject* value) {
  PyObject* const fallback = parameter.fallback.ptr();
  if (!parameter.is_data()) {
    if (PyArray_CheckExact(value))
      return key.add_array(as_array(value), parameter.free_axes(as_array(value)));
    return (parameter.role == Role::kAny || value == fallback) && key.add(value);
  }
  if (parameter.role == Role::kIndices) {
    if (PyLong_CheckExact(value))
      return key.add_data(&PyLong_Type, equals_default(value, fallback), /*is_zero=*/false), true;
    if (!PyArray_CheckExact(value)) return value == fallback && key.add(value);
    return PyArray_NDIM(as_array(value)) && PyArray_ISINTEGER(as_array(value)) && key.add(value);
  }
  if (PyFloat_CheckExact(value))
    return key.add_data(&PyFloat_Type, equals_default(value, fallback), PyFloat_AS_DOUBLE(value) == 0), true;
  if (parameter.role == Role::kNumber && (PyLong_CheckExact(value) || PyBool_Check(value)))
    return key.add_data(Py_TYPE(value), equals_default(value, fallback), !PyObject_IsTrue(value)), true;
  if (parameter.role == Role::kZeroPoint && is_byte(value))
    return key.add_data(Py_TYPE(value), false, false), true;
  return value == fallback && key.add(value);
}

// What Parameter.convert makes of the usual numbers, without the cost of calling it. Null for the others.
py::object plain_number(PyObject* value, Role role) {
  const bool is_whole =
      PyLong_CheckExact(value) || (PyArray_IsScalar(value, Integer) && !PyArray_IsScalar(value, Timedelta));
  if (is_whole && (role == Role::kNumber || role == Role::kIndices)) return own(PyNumber_Index(value));
  if (role == Role::kIndices) return {};
  if (!is_whole && !PyArray_IsScalar(value, Float) && !PyArray_IsScalar(value, Double)) return {};
  const double real = PyFloat_AsDouble(value);
  if (real == -1 && PyErr_Occurred()) return PyErr_Clear(), py::object();
  return py::float_(real);
}

}  // namespace

void normalise(PyObject* dispatcher, const Signature& signature, Values& values, Key& key) {
  for (size_t slot = 0; slot < values.size(); ++slot) {
    const Parameter& parameter = signature.parameters()[slot];
    if (parameter.fixed() || add_to_key(key, parameter, values[slot])) continue;
    const py::object number = parameter.is_data() ? plain_number(values[slot], parameter.role) : py::object();
    values.set(slot,
               number ? number
                      : call_python(py::handle(dispatcher).attr("_convert"), slot, py::handle(values[slot])));
    if (!add_to_key(key, parameter, values[slot])) key.spoil();
  }
}

void add_free_sizes(const Signature& signature, const Values& values, Key& key) {
  key.begin_free_sizes();
  for (const size_t slot : signature.row_slots()) {
    if (PyArray_CheckExact(values[slot]))
      key.add_free_sizes(as_array(values[slot]),
                         signature.parameters()[slot].free_axes(as_array(values[slot])));
  }
}

void drop_zero_points_types(const Signature& signature, Values& values) {
  for (const size_t slot : signature.zero_point_slots()) {
    if (is_byte(values[slot])) values.set(slot, own(PyNumber_Float(values[slot])));
  }
}

}  // namespace kp::bindings
