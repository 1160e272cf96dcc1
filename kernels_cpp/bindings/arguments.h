// From a Python call to one value per parameter.
#pragma once

#include <vector>

#include "bindings/python.h"
#include "exec/plan.h"

namespace kp::bindings {

// See registry.ops.parameters.Role.
enum class Role { kAny, kArray, kUpdated, kNumber, kReal, kZeroPoint, kIndices };

struct Parameter {
  py::object name;      // interned
  py::object fallback;  // the default or the constant; null if the caller must give a value
  Role role;
  int row_axes;
  bool by_position, by_keyword;  // neither, for a constant

  bool fixed() const { return !by_position && !by_keyword; }
  bool is_data() const { return role >= Role::kNumber; }

  // How many of an array's first axes count rows, and so are left out of its family's key.
  int free_axes(PyArrayObject* array) const {
    if (fixed()) return 0;
    return std::clamp(row_axes < 0 ? PyArray_NDIM(array) + row_axes : row_axes, 0, PyArray_NDIM(array));
  }
};

// Strong references, in a list that needs no allocation.
class Values {
 public:
  explicit Values(size_t count) : count_(count) { std::fill_n(items_, count, nullptr); }
  Values(const Values&) = delete;
  Values& operator=(const Values&) = delete;
  ~Values() {
    for (size_t slot = 0; slot < count_; ++slot) Py_XDECREF(items_[slot]);
  }

  size_t size() const { return count_; }
  PyObject* operator[](size_t slot) const { return items_[slot]; }
  void set(size_t slot, py::handle value) { Py_XSETREF(items_[slot], Py_NewRef(value.ptr())); }
  void assign(const py::tuple& values);
  py::tuple to_tuple() const;  // with None where there is no value

 private:
  size_t count_;
  PyObject* items_[exec::kMaxParameters];
};

// The keywords that every op takes. Borrowed from the caller.
struct Controls {
  PyObject* out = Py_None;
  PyObject* kernel = Py_None;
};

class Signature {
 public:
  // `parameters` holds registry.ops.parameters.Parameter.
  Signature(py::object name, const py::tuple& parameters);

  const std::vector<Parameter>& parameters() const { return parameters_; }
  const std::vector<size_t>& zero_point_slots() const { return zero_point_slots_; }
  const std::vector<size_t>& row_slots() const { return row_slots_; }

  // Matches a vectorcall's arguments to the parameters as Python would, with the same kinds of error.
  Controls bind(PyObject* const* arguments, size_t positional, PyObject* keywords, Values& values) const;

 private:
  size_t find(PyObject* keyword) const;

  py::object name_;
  std::vector<Parameter> parameters_;
  std::vector<size_t> positions_;  // the slot of each positional argument
  std::vector<size_t> zero_point_slots_, row_slots_;
};

}  // namespace kp::bindings
