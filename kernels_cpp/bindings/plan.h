// Python's decision for one signature: the executor's plan, and what a call from Python needs beside it.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "bindings/arguments.h"
#include "exec/plan.h"

namespace kp::bindings {

// Made from a registry.calls.plan.Plan, which is `source` and owns every Python object named here.
struct Plan {
  // An argument that is no constant of the native plan.
  struct Open {
    size_t slot;
    PyArray_Descr* cast;  // the type that C++ kernels get, or null
    bool is_array;
  };

  struct Result {
    PyArray_Descr* dtype;
    bool in_c_order;
    bool any_strides;  // whether built-in kernels can write an `out` of any strides
  };

  Plan(py::object source, const Signature& signature, const Values& values);

  // For a plan that holds for a range of rows: by how many the call with these free sizes differs.
  std::optional<Index> more_rows(std::span<const uint64_t> sizes) const;

  // Whether a call's arrays stay out of Python's sight.
  bool runs_without_python() const {
    return !prepare && updated.empty() &&
           std::ranges::count(python_kernels, nullptr) == std::ssize(python_kernels);
  }

  py::object source;
  std::shared_ptr<const exec::Plan> native;
  std::vector<PyObject*> python_kernels;  // for each candidate, or null
  PyObject* bare = nullptr;               // the first candidate's, if this call may use it: see PythonKernel
  std::vector<Open> open;
  std::vector<size_t> updated;  // slots
  std::vector<Result> results;
  bool returns_tuple;
  PyObject* prepare = nullptr;  // turns the values into those that the kernels get, as by unpacking weights
  int threads;
  bool spin, on_openmp;
  double elements = 0, elements_per_row = 0;  // in all the arrays

  // The sizes that are left out of the family's key, and how much each grows with a row.
  std::vector<std::pair<Index, Index>> free_sizes;
};

}  // namespace kp::bindings
