#include "bindings/arguments.h"

namespace kp::bindings {
namespace {

bool same_text(PyObject* left, PyObject* right) {
  return left == right ||
         (PyUnicode_GET_LENGTH(left) == PyUnicode_GET_LENGTH(right) && PyUnicode_Compare(left, right) == 0);
}

Role role_named(const std::string& name) {
  if (name == "any") return Role::kAny;
  if (name == "array") return Role::kArray;
  if (name == "updated") return Role::kUpdated;
  if (name == "number") return Role::kNumber;
  if (name == "real") return Role::kReal;
  if (name == "zero point") return Role::kZeroPoint;
  if (name == "indices") return Role::kIndices;
  raise(PyExc_ValueError, "no role is named '%s'", name.c_str());
}

}  // namespace

void Values::assign(const py::tuple& values) {
  for (size_t slot = 0; slot < count_; ++slot) set(slot, values[slot]);
}

py::tuple Values::to_tuple() const {
  py::tuple values(count_);
  for (size_t slot = 0; slot < count_; ++slot)
    PyTuple_SET_ITEM(values.ptr(), slot, Py_NewRef(items_[slot] ? items_[slot] : Py_None));
  return values;
}

Signature::Signature(py::object name, const py::tuple& parameters) : name_(std::move(name)) {
  if (parameters.size() > exec::kMaxParameters) {
    raise(PyExc_ValueError, "%S has %zu parameters; the limit is %zu", name_.ptr(), parameters.size(),
          exec::kMaxParameters);
  }
  for (py::handle item : parameters) {
    PyObject* text = py::str(item.attr("name")).release().ptr();
    PyUnicode_InternInPlace(&text);
    const Parameter parameter{
        .name = own(text),
        .fallback = item.attr("required").cast<bool>() ? py::object() : py::object(item.attr("fallback")),
        .role = role_named(item.attr("role").attr("value").cast<std::string>()),
        .row_axes = item.attr("row_axes").cast<int>(),
        .by_position = item.attr("by_position").cast<bool>(),
        .by_keyword = item.attr("by_keyword").cast<bool>(),
    };
    if (parameter.by_position) positions_.push_back(parameters_.size());
    if (parameter.role == Role::kZeroPoint) zero_point_slots_.push_back(parameters_.size());
    if (parameter.row_axes && !parameter.fixed()) row_slots_.push_back(parameters_.size());
    parameters_.push_back(parameter);
  }
}

size_t Signature::find(PyObject* keyword) const {
  for (size_t slot = 0; slot < parameters_.size(); ++slot) {
    const Parameter& parameter = parameters_[slot];
    if (!same_text(parameter.name.ptr(), keyword)) continue;
    if (parameter.by_keyword) return slot;
    raise(PyExc_TypeError,
          parameter.fixed() ? "%S(): '%U' was fixed by prepack" : "%S(): '%U' is positional-only",
          name_.ptr(), keyword);
  }
  raise(PyExc_TypeError, "%S() got an unexpected keyword argument '%U'", name_.ptr(), keyword);
}

Controls Signature::bind(PyObject* const* arguments, size_t positional, PyObject* keywords,
                         Values& values) const {
  static PyObject* const kOut = PyUnicode_InternFromString("out");
  static PyObject* const kKernel = PyUnicode_InternFromString("kernel");

  if (positional > positions_.size()) {
    raise(PyExc_TypeError, "%S() takes at most %zu positional argument%s, but got %zu", name_.ptr(),
          positions_.size(), positions_.size() == 1 ? "" : "s", positional);
  }
  for (size_t index = 0; index < positional; ++index) values.set(positions_[index], arguments[index]);

  Controls controls;
  for (Py_ssize_t index = 0; keywords && index < PyTuple_GET_SIZE(keywords); ++index) {
    PyObject *keyword = PyTuple_GET_ITEM(keywords, index), *value = arguments[positional + index];
    if (same_text(keyword, kOut)) {
      controls.out = value;
    } else if (same_text(keyword, kKernel)) {
      controls.kernel = value;
    } else {
      const size_t slot = find(keyword);
      if (values[slot]) raise(PyExc_TypeError, "%S() got multiple values for '%U'", name_.ptr(), keyword);
      values.set(slot, value);
    }
  }

  for (size_t slot = 0; slot < parameters_.size(); ++slot) {
    if (values[slot]) continue;
    const Parameter& parameter = parameters_[slot];
    if (!parameter.fallback) {
      raise(PyExc_TypeError, "%S() is missing the argument '%U'", name_.ptr(), parameter.name.ptr());
    }
    values.set(slot, parameter.fallback);
  }
  return controls;
}

}  // namespace kp::bindings
