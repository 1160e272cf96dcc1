// From a Python call to one value per parameter.
#pragma once

#include <vector>

#include "bindings/python.h"

namespace kp::bindings {

constexpr size_t kMaxParameters = 32;

// Mirrors registry.parameters.Role.
enum class Role { kAny, kArray, kData };

struct Parameter {
  py::object name;      // interned
  py::object fallback;  // the default or the constant; null if the caller must give a value
  Role role;
  bool by_position, by_keyword;  // neither, for a constant

  bool fixed() const { return !by_position && !by_keyword; }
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
  py::tuple to_tuple() const;

 private:
  size_t count_;
  PyObject* items_[kMaxParameters];
};

// The keywords that every op takes. Borrowed from the caller.
struct Controls {
  PyObject* out = Py_None;
  PyObject* kernel = Py_None;
};

class Signature {
 public:
  // `parameters` holds registry.parameters.Parameter.
  Signature(py::object name, const py::tuple& parameters);

  const std::vector<Parameter>& parameters() const { return parameters_; }

  // Matches a vectorcall's arguments to the parameters as Python would, with the same kinds of error.
  Controls bind(PyObject* const* arguments, size_t positional, PyObject* keywords, Values& values) const;

 private:
  size_t find(PyObject* keyword) const;

  py::object name_;
  std::vector<Parameter> parameters_;
  std::vector<size_t> positions_;  // the slot of each positional argument
};

}  // namespace kp::bindings
