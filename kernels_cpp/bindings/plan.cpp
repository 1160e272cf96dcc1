#include "bindings/plan.h"

#include <cstring>
#include <utility>

#include "bindings/values.h"

namespace kp::bindings {
namespace {

// A constant that must be converted is kept by each plan up to this size, and otherwise converted on each
// call.
constexpr npy_intp kLargestConvertedConstant = 64 << 10;

// An attribute whose name is interned once, since a miss reads dozens.
#define KP_FIELD(object, name)                                      \
  [](py::handle from) {                                             \
    static PyObject* const key = PyUnicode_InternFromString(#name); \
    return own(PyObject_GetAttr(from.ptr(), key));                  \
  }(object)

using SharedKernel = std::shared_ptr<exec::Kernel>;

PyObject* at_slot(const py::object& by_slot, size_t slot) {
  return PyDict_GET_SIZE(by_slot.ptr()) ? PyDict_GetItem(by_slot.ptr(), py::int_(slot).ptr()) : nullptr;
}

exec::Candidate read_candidate(py::handle given, PyObject*& python_kernel) {
  exec::Candidate candidate{.blocks_signals = KP_FIELD(given, blocks_signals).cast<bool>()};
  const py::object target = KP_FIELD(given, target);
  if (PyCallable_Check(target.ptr())) {
    python_kernel = target.ptr();
    return candidate;
  }
  candidate.kernel = target.cast<SharedKernel>();
  for (py::handle use : KP_FIELD(given, choices)) {
    exec::Choice& choice = candidate.uses.choices.emplace_back();
    choice.purpose = KP_FIELD(use, purpose).cast<int>();
    choice.fewest_rows = KP_FIELD(use, fewest_rows).cast<Index>();
    choice.most_rows = KP_FIELD(use, most_rows).cast<Index>();
    for (py::handle kernel : KP_FIELD(use, targets)) choice.candidates.push_back(kernel.cast<SharedKernel>());
  }
  return candidate;
}

exec::Operand operand_like(PyObject* example) {
  kp_value value;
  describe(example, value);
  if (value.kind != KP_ARRAY) return exec::Operand(value);
  exec::Operand operand(value, PyArray_ITEMSIZE(as_array(example)));
  operand.is_dense = PyArray_IS_C_CONTIGUOUS(as_array(example));
  return operand;
}

// Shares the memory of an array that lies in a Buffer, as a prepacked op's constants do, and copies any
// other.
exec::Operand constant_array(PyObject* given, PyArray_Descr* cast) {
  const bool is_ready = !cast && conforms(as_array(given), /*strided=*/false);
  const py::object array = is_ready ? borrow(given) : conformed(as_array(given), cast, /*strided=*/false);
  exec::Operand operand = operand_like(array.ptr());
  operand.value.data = PyArray_DATA(as_array(array));
  if (PyObject* base = PyArray_BASE(as_array(array)); base && py::isinstance<runtime::Buffer>(base)) {
    operand.memory = py::handle(base).cast<std::shared_ptr<runtime::Buffer>>();
  } else {
    operand.memory = std::make_shared<runtime::Buffer>(PyArray_NBYTES(as_array(array)));
    operand.value.data = std::memcpy(operand.memory->data(), operand.value.data, operand.memory->size());
  }
  return operand;
}

// Nothing if only a call can give it. A scalar that C++ cannot hold is an error only if a C++ kernel runs.
std::optional<exec::Operand> constant(PyObject* value, PyArray_Descr* cast, bool whatever_it_costs) {
  if (!PyArray_Check(value)) {
    try {
      return operand_like(value);
    } catch (const py::error_already_set& error) {
      if (whatever_it_costs || error.matches(PyExc_MemoryError) || !error.matches(PyExc_Exception)) throw;
      return std::nullopt;
    }
  }
  const bool is_large = cast && PyArray_NBYTES(as_array(value)) > kLargestConvertedConstant;
  if (PyDataType_REFCHK(PyArray_DESCR(as_array(value))) || (is_large && !whatever_it_costs))
    return std::nullopt;
  return constant_array(value, cast);
}

void read_growth(exec::Operand& operand, py::handle growth) {
  if (!growth || growth.is_none()) return;
  operand.growing_axis = KP_FIELD(growth, axis).cast<int>();
  operand.growth = KP_FIELD(growth, step).cast<Index>();
}

exec::Operand read_result(py::handle spec, Plan::Result& result) {
  result.dtype = reinterpret_cast<PyArray_Descr*>(KP_FIELD(spec, dtype).ptr());
  result.any_strides = KP_FIELD(spec, _any_strides).ptr() == Py_True;
  std::vector<Index> shape, strides;
  for (py::handle size : KP_FIELD(spec, shape)) shape.push_back(size.cast<Index>());
  for (py::handle stride : KP_FIELD(spec, _strides)) strides.push_back(stride.cast<Index>());
  if ((result.in_c_order = strides.empty())) {
    strides.resize(shape.size());
    size_t bytes = PyDataType_ELSIZE(result.dtype);  // may wrap, for a result that cannot be allocated
    for (size_t axis = shape.size(); axis--; bytes *= shape[axis]) strides[axis] = bytes;
  }
  exec::Operand operand({sizeof(kp_value), KP_ARRAY, dtype_of(result.dtype), static_cast<int>(shape.size()),
                         nullptr, shape.data(), strides.data()},
                        PyDataType_ELSIZE(result.dtype));
  operand.is_dense = result.in_c_order;
  return operand;
}

}  // namespace

Plan::Plan(py::object given, const Signature& signature, const Values& values) : source(std::move(given)) {
  const auto plan = std::make_shared<exec::Plan>();
  for (py::handle candidate : KP_FIELD(source, candidates))
    plan->candidates.push_back(read_candidate(candidate, python_kernels.emplace_back()));
  if (const py::object packed = KP_FIELD(source, packed); !packed.is_none())
    plan->packed = packed.cast<std::shared_ptr<runtime::Buffer>>();
  if (const py::object function = KP_FIELD(source, prepare); !function.is_none()) prepare = function.ptr();
  threads = KP_FIELD(source, threads).cast<int>();
  spin = KP_FIELD(source, spin).cast<bool>();
  on_openmp = KP_FIELD(source, on_openmp).cast<bool>();
  returns_tuple = KP_FIELD(source, returns_tuple).cast<bool>();

  const py::object rows = KP_FIELD(source, rows), growths = KP_FIELD(rows, arguments);
  plan->range = {KP_FIELD(rows, low).cast<Index>(), KP_FIELD(rows, high).cast<Index>(),
                 KP_FIELD(rows, period).cast<Index>()};

  const py::object constants = KP_FIELD(source, constants), casts = KP_FIELD(source, casts);
  uint32_t packed_slots = 0;
  for (py::handle slot : KP_FIELD(source, packed_slots)) packed_slots |= uint32_t{1} << slot.cast<int>();
  plan->arguments.reserve(values.size());
  for (size_t slot = 0; slot < values.size(); ++slot) {
    const Parameter& parameter = signature.parameters()[slot];
    PyObject *const value = values[slot], *const stated = at_slot(constants, slot);
    PyArray_Descr* const cast = reinterpret_cast<PyArray_Descr*>(at_slot(casts, slot));
    const bool is_array = PyArray_Check(value);
    const bool is_same_in_every_call = is_array ? parameter.fixed() && !prepare : !parameter.is_data();
    std::optional<exec::Operand> known = packed_slots >> slot & 1 ? operand_like(value)
                                         : stated                 ? constant(stated, cast, true)
                                         : is_same_in_every_call  ? constant(value, cast, false)
                                                                  : std::nullopt;
    const bool is_constant = known.has_value();
    exec::Operand& operand = plan->arguments.emplace_back(known      ? std::move(*known)
                                                          : is_array ? operand_like(value)
                                                                     : exec::Operand());
    operand.is_constant = is_constant;
    operand.is_updated = is_array && parameter.role == Role::kUpdated;
    read_growth(operand, at_slot(growths, slot));
    if (!is_constant) open.push_back({slot, cast, is_array});
    if (operand.is_updated) updated.push_back(slot);
    for (int axis = 0; is_array && axis < parameter.free_axes(as_array(value)); ++axis)
      free_sizes.emplace_back(PyArray_DIM(as_array(value), axis),
                              axis == operand.growing_axis ? operand.growth : 0);
  }

  const py::object result_growths = KP_FIELD(rows, results);
  for (py::handle spec : KP_FIELD(source, results)) {
    const size_t index = results.size();
    read_growth(plan->results.emplace_back(read_result(spec, results.emplace_back())),
                at_slot(result_growths, index));
  }

  for (const std::vector<exec::Operand>* operands : {&plan->arguments, &plan->results}) {
    for (const exec::Operand& operand : *operands) {
      double count = operand.value.kind == KP_ARRAY;
      for (int axis = 0; axis < operand.value.ndim; ++axis) count *= operand.value.shape[axis];
      elements += count;
      if (operand.growth)
        elements_per_row += count / operand.value.shape[operand.growing_axis] * operand.growth;
    }
  }
  // For a result of no dimensions, NumPy's functions return a scalar.
  if (const py::list candidates = KP_FIELD(source, candidates); !candidates.empty() && python_kernels[0]) {
    const py::object function = KP_FIELD(candidates[0], bare);
    if (!function.is_none() && !prepare && plan->results[0].value.ndim) bare = function.ptr();
  }
  native = plan;
}

std::optional<Index> Plan::more_rows(std::span<const uint64_t> sizes) const {
  std::optional<Index> more;
  for (size_t place = 0; place < sizes.size(); ++place) {
    const auto [base, growth] = free_sizes[place];
    const Index difference = static_cast<Index>(sizes[place]) - base;
    if (growth && !more) more = growth == 1 ? difference : difference / growth;
    if (growth ? difference % growth || difference / growth != *more : difference != 0) return std::nullopt;
  }
  return more && native->range.has(*more) ? more : std::nullopt;
}

#undef KP_FIELD

}  // namespace kp::bindings
