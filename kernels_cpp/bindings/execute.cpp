// A call from Python. The executor takes arrays as they lie, so whatever a kernel could not take is copied
// here.

#include "bindings/execute.h"

#include <algorithm>

#include "bindings/report.h"
#include "bindings/values.h"
#include "runtime/pool.h"

namespace kp::bindings {
namespace {

// Below this many elements in all, a call takes little longer than handing the GIL over would.
constexpr double kTinyCall = 8192;

py::object allocate(const kp_value& like, PyArray_Descr* dtype, bool in_c_order) {
  Py_INCREF(dtype);
  return own(PyArray_NewFromDescr(
      &PyArray_Type, dtype, like.ndim, reinterpret_cast<const npy_intp*>(like.shape),
      in_c_order ? nullptr : reinterpret_cast<const npy_intp*>(like.strides), nullptr, 0, nullptr));
}

void copy_into(PyObject* to, PyObject* from) {
  if (or_sleep_at_exit(PyArray_CopyInto, as_array(to), as_array(from)) < 0) throw py::error_already_set();
}

// `array` has the shape of `like`.
bool lies_as(PyArrayObject* array, const kp_value& like, bool in_c_order) {
  if (in_c_order) return PyArray_ISCARRAY(array);
  for (int axis = 0; axis < like.ndim; ++axis) {
    if (like.shape[axis] > 1 && PyArray_STRIDE(array, axis) != like.strides[axis]) return false;
  }
  return PyArray_ISBEHAVED(array);
}

// Whether its elements surely lie apart, as in any slice or transposition of a contiguous array.
bool is_spread_out(PyArrayObject* array) {
  const npy_intp *const shape = PyArray_DIMS(array), *const strides = PyArray_STRIDES(array);
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    npy_intp inner_bytes = PyArray_ITEMSIZE(array);
    for (int other = 0; other < PyArray_NDIM(array); ++other) {
      if (other != axis && std::abs(strides[other]) <= std::abs(strides[axis]))
        inner_bytes += (shape[other] - 1) * std::abs(strides[other]);
    }
    if (shape[axis] > 1 && std::abs(strides[axis]) < inner_bytes) return false;
  }
  return true;
}

void describe_argument(PyObject* object, kp_value& value, const char* name) try {
  describe(object, value);
} catch (const py::error_already_set& error) {
  if (!error.matches(PyExc_OverflowError)) throw;
  raise(PyExc_OverflowError, "%s does not fit the 64 bits in which a C++ kernel gets an integer", name);
}

class Call {
 public:
  Call(const Plan& plan, Index more_rows, Values& values)
      : plan_(plan),
        more_rows_(more_rows),
        values_(values),
        outs_(plan.results.size()),
        made_(plan.results.size()) {}

  py::object run(PyObject* out, py::handle traces) {
    if (out != Py_None) read_out(out);
    if (!plan_.updated.empty()) protect_updates();
    report_.wants_inner_calls = !traces.is_none();
    const double start = traces.is_none() ? 0 : runtime::steady_seconds();
    // A trace must hold the call as it was made.
    const py::object as_given = traces.is_none() ? py::object() : py::object(values_.to_tuple());
    if (plan_.prepare) {
      values_.assign(call_python(borrow(plan_.prepare), values_.to_tuple()));
      has_planned_strides_ = false;
    }

    for (size_t index = 0; index < plan_.python_kernels.size(); ++index) {
      const exec::Candidate& candidate = plan_.native->candidates[index];
      if (!(candidate.kernel ? run_native(candidate) : run_python(index))) {
        if (report_.wants_inner_calls) report_.take_inner_calls();
        call_python(plan_.source.attr("note_decline"), index, more_rows_);
        continue;
      }
      py::object answer = deliver();
      if (!traces.is_none()) {
        const double seconds = runtime::steady_seconds() - start;
        call_python(plan_.source.attr("record"), traces, index, more_rows_, start, seconds, as_given,
                    report_.take_inner_calls());
      }
      return answer;
    }
    return call_python(plan_.source.attr("give_up"), more_rows_);
  }

 private:
  bool is_plainly_right(PyObject* out) const {
    if (plan_.returns_tuple || plan_.results.empty() || !PyArray_Check(out)) return false;
    PyArrayObject* const array = as_array(out);
    const exec::Operand& result = plan_.native->results[0];
    if (!PyArray_ISWRITEABLE(array) || PyArray_DESCR(array) != plan_.results[0].dtype ||
        PyArray_NDIM(array) != result.value.ndim)
      return false;
    for (int axis = 0; axis < result.value.ndim; ++axis) {
      const Index more = axis == result.growing_axis ? result.growth * more_rows_ : 0;
      if (PyArray_DIM(array, axis) != result.value.shape[axis] + more) return false;
    }
    return true;
  }

  void read_out(PyObject* out) {
    if (is_plainly_right(out)) return outs_.set(0, out);
    const py::tuple arrays = call_python(plan_.source.attr("check_out"), py::handle(out), more_rows_);
    for (size_t index = 0; index < outs_.size(); ++index) {
      if (!arrays[index].is_none()) outs_.set(index, arrays[index]);
    }
  }

  // Only bounds are compared here. Python looks closer, and then copies what is only read, or raises.
  void protect_updates() {
    bool is_plain = true;
    for (const size_t slot : plan_.updated) {
      const exec::Extent extent = extent_of(values_[slot]);
      is_plain &= PyArray_ISWRITEABLE(as_array(values_[slot]));
      for (const Plan::Open& other : plan_.open)
        is_plain &= !(other.is_array && other.slot != slot && extent.meets(extent_of(values_[other.slot])));
      for (size_t index = 0; index < outs_.size(); ++index)
        is_plain &= !(outs_[index] && extent.meets(extent_of(outs_[index])));
    }
    if (is_plain) return;
    values_.assign(call_python(plan_.source.attr("protect_updates"), values_.to_tuple(), outs_.to_tuple()));
    has_planned_strides_ = false;
  }

  bool run_native(const exec::Candidate& candidate) {
    const kp_kernel& kernel = candidate.kernel->declaration;
    exec::Frame frame(*plan_.native, {more_rows_});
    Values copies(values_.size());
    for (const Plan::Open& open : plan_.open) {
      PyObject* const value = values_[open.slot];
      if (open.is_array && (open.cast || !conforms(as_array(value), kernel.strided))) {
        copies.set(open.slot, conformed(as_array(value), open.cast, kernel.strided));
        describe(copies[open.slot], frame.argument(open.slot));
      } else if (open.is_array && has_planned_strides_) {
        frame.argument(open.slot).data = PyArray_DATA(as_array(value));
      } else {
        describe_argument(value, frame.argument(open.slot), candidate.kernel->names[open.slot]);
      }
    }
    for (size_t index = 0; index < made_.size(); ++index)
      place_result(index, *candidate.kernel, frame, copies);

    const runtime::Environment environment = plan_.on_openmp
                                                 ? runtime::on_openmp(openmp, plan_.threads, &report_)
                                                 : runtime::on_own_pool(plan_.threads, plan_.spin, &report_);
    const bool is_long = plan_.elements + plan_.elements_per_row * more_rows_ >= kTinyCall;
    const exec::Outcome outcome =
        outside_python(is_long, [&] { return frame.attempt(candidate, environment); });
    if (!report_.conclude(outcome, kernel.name, kernel.built_in)) return false;
    for (const size_t slot : plan_.updated) {
      if (copies[slot]) copy_into(values_[slot], copies[slot]);
    }
    return true;
  }

  // The kernel writes into `out` itself if it can.
  void place_result(size_t index, const exec::Kernel& kernel, exec::Frame& frame, const Values& copies) {
    const bool in_c_order = plan_.results[index].in_c_order || !kernel.declaration.built_in;
    if (in_c_order != plan_.results[index].in_c_order) frame.put_result_in_c_order(index);
    kp_value& result = frame.result(index);
    PyObject* const out = outs_[index];
    const Index* const planned_strides = result.strides;
    bool is_direct = out && lies_as(as_array(out), result, in_c_order);
    if (out && !is_direct && plan_.results[index].any_strides && kernel.declaration.built_in) {
      is_direct = PyArray_ISBEHAVED(as_array(out)) && is_spread_out(as_array(out));
      result.strides = reinterpret_cast<const Index*>(PyArray_STRIDES(as_array(out)));
    }
    if (is_direct) {
      result.data = PyArray_DATA(as_array(out));
      const exec::Extent extent = extent_of(out);
      for (const Plan::Open& open : plan_.open) {
        PyObject* const value = copies[open.slot] ? copies[open.slot] : values_[open.slot];
        if (!open.is_array || !extent.meets(extent_of(value))) continue;
        is_direct &= index == 0 && static_cast<int>(open.slot) == kernel.in_place &&
                     PyArray_ITEMSIZE(as_array(value)) == PyArray_ITEMSIZE(as_array(out)) &&
                     exec::is_same_array(frame.argument(open.slot), result);
      }
    }
    if (!is_direct) result.strides = planned_strides;
    made_.set(index, is_direct ? borrow(out) : allocate(result, plan_.results[index].dtype, in_c_order));
    result.data = PyArray_DATA(as_array(made_[index]));
    is_in_order_ = kernel.declaration.built_in;
  }

  bool run_python(size_t index) {
    const runtime::UsualFloatMode mode;
    const runtime::SignalsBlocked blocked(plan_.native->candidates[index].blocks_signals);
    const py::object arrays = call_python(borrow(plan_.python_kernels[index]), values_.to_tuple(),
                                          plan_.source, more_rows_, outs_.to_tuple());
    if (arrays.ptr() == Py_NotImplemented) return false;
    made_.assign(arrays);
    is_in_order_ = false;
    return true;
  }

  py::object deliver() {
    for (size_t index = 0; index < made_.size(); ++index) {
      if (!outs_[index] && !is_in_order_ && !plan_.results[index].in_c_order) {
        exec::Frame frame(*plan_.native, {more_rows_});
        outs_.set(index, allocate(frame.result(index), plan_.results[index].dtype, /*in_c_order=*/false));
      }
      if (!outs_[index] || outs_[index] == made_[index]) continue;
      copy_into(outs_[index], made_[index]);
      made_.set(index, outs_[index]);
    }
    return plan_.returns_tuple ? made_.to_tuple() : borrow(made_.size() ? made_[0] : Py_None);
  }

  const Plan& plan_;
  const Index more_rows_;
  Values& values_;
  Values outs_, made_;               // for each result, the caller's array or null, and what the kernel wrote
  bool is_in_order_ = false;         // only built-in C++ kernels write in another order than C's
  bool has_planned_strides_ = true;  // until Python replaces a value
  Report report_;
};

}  // namespace

py::object execute(const Plan& plan, Index more_rows, Values& values, PyObject* out, py::handle traces) {
  if (plan.bare && out == Py_None && traces.is_none()) {
    const runtime::UsualFloatMode mode;
    PyObject* const operands[] = {values[0], values[1]};
    return own(or_sleep_at_exit(PyObject_Vectorcall, plan.bare, +operands, size_t{2}, nullptr));
  }
  return Call(plan, more_rows, values).run(out, traces);
}

}  // namespace kp::bindings
