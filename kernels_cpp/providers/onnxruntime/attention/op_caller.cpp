#include "providers/onnxruntime/attention/op_caller.h"

#include <algorithm>
#include <list>

#include "bindings/cache.h"
#include "bindings/report.h"
#include "exec/run.h"

namespace kp::ort {
namespace {

constexpr size_t kMostEntries = 256;

// An array views the run's own memory, so Python must not keep it.
py::object for_python(const kp_value& value) {
  if (value.kind == KP_NONE) return py::none();
  if (value.kind == KP_REAL) return py::float_(value.real);
  if (value.kind == KP_INTEGER)
    return value.dtype == KP_BOOL ? py::object(py::bool_(value.integer)) : py::int_(value.integer);
  const int type = value.dtype == KP_FLOAT32   ? NPY_FLOAT32
                   : value.dtype == KP_FLOAT16 ? NPY_FLOAT16
                   : value.dtype == KP_FLOAT64 ? NPY_FLOAT64
                   : value.dtype == KP_INT32   ? NPY_INT32
                   : value.dtype == KP_INT64   ? NPY_INT64
                                               : NPY_BOOL;
  return bindings::own(PyArray_New(&PyArray_Type, value.ndim, reinterpret_cast<const npy_intp*>(value.shape),
                                   type, reinterpret_cast<const npy_intp*>(value.strides), value.data, 0,
                                   NPY_ARRAY_WRITEABLE, nullptr));
}

py::list for_python(std::span<const kp_value> values) {
  py::list all;
  for (const kp_value& value : values) all.append(for_python(value));
  return all;
}

bool is_aligned(const kp_value& value) {
  return value.kind != KP_ARRAY || reinterpret_cast<uintptr_t>(value.data) % bytes_of(value.dtype) == 0;
}

// A plug-in's kernel gets its result in C order, and its arguments too unless it takes strides.
exec::Outcome attempt(const bindings::Bound& bound, const exec::Candidate& candidate,
                      std::span<const kp_value> arguments, const View& result,
                      const runtime::Environment& environment) {
  struct Dense {
    explicit Dense(const View& like)
        : memory(like.size() * bytes_of(like.dtype())),
          view("a copy", memory.as<char>(), like.dtype(), like.shape()) {}
    const Scratch memory;
    const View view;
  };
  std::list<Dense> copies;
  const kp_kernel& kernel = candidate.kernel->declaration;
  exec::Frame frame(*bound.plan, {});
  for (size_t slot = 0; slot < arguments.size(); ++slot) {
    frame.argument(slot) = arguments[slot];
    if (kernel.strided || arguments[slot].kind != KP_ARRAY || is_contiguous(arguments[slot])) continue;
    const View given(arguments[slot]);
    copy(given, copies.emplace_back(given).view);
    frame.argument(slot) = copies.back().view.value();
  }
  const bool is_direct = kernel.built_in || is_contiguous(result.value());
  const View& written = is_direct ? result : copies.emplace_back(result).view;
  frame.result(0) = written.value();
  exec::Outcome outcome = frame.attempt(candidate, environment);
  if (!is_direct && outcome.status == KP_DONE) copy(written, result);
  return outcome;
}

}  // namespace

std::shared_ptr<const OpCaller::Entry> OpCaller::entry_for(std::span<const kp_value> arguments,
                                                           std::span<const Axis> growing) {
  const Index rows = arguments[growing[0].slot].shape[growing[0].axis];
  const auto grows = [&](int slot, int axis) {
    return arguments[slot].shape[axis] == rows &&
           std::ranges::any_of(growing, [&](Axis each) { return each.slot == slot && each.axis == axis; });
  };
  std::vector<int64_t> key;
  key.reserve(48);
  for (int slot = 0; slot < std::ssize(arguments); ++slot) {
    const kp_value& value = arguments[slot];
    key.push_back(value.kind | value.dtype << 8 | value.ndim << 16);
    if (value.kind == KP_INTEGER) key.push_back(value.integer);
    for (int axis = 0; axis < value.ndim; ++axis) key.push_back(grows(slot, axis) ? -1 : value.shape[axis]);
  }

  const uint64_t epoch = bindings::PlanCache::epoch();
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(entries_.rbegin(), entries_.rend(), [&](const auto& entry) {
      return entry->epoch == epoch && entry->key == key &&
             (entry->rows == rows || (entry->bound && entry->bound->plan->range.has(rows - entry->rows)));
    });
    if (found != entries_.rend()) return *found;
  }

  const auto entry = std::make_shared<Entry>(Entry{std::move(key), rows, epoch});
  in_python([&] {
    const runtime::UsualFloatMode mode;
    py::dict row_axes;
    for (const auto [slot, axis] : growing) {
      if (axis < arguments[slot].ndim && grows(slot, axis)) row_axes[py::int_(slot)] = axis;
    }
    const py::object bound = python_.call("plan", for_python(arguments), row_axes);
    if (!bound.is_none()) entry->bound = *py::capsule(bound).get_pointer<bindings::Bound>();
  });
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& old) { return old->epoch < epoch; });
  if (entries_.size() == kMostEntries) entries_.erase(entries_.begin());
  return entries_.emplace_back(entry);
}

void OpCaller::call(std::span<const kp_value> arguments, std::span<const Axis> growing, const View& result,
                    HostPool pool) {
  const std::shared_ptr<const Entry> entry = entry_for(arguments, growing);
  // Only Python can tell whether an open trace is this thread's.
  if (entry->bound && bindings::traces_open == 0 && std::ranges::all_of(arguments, is_aligned) &&
      is_aligned(result.value())) {
    const bindings::Bound& bound = *entry->bound;
    for (const exec::Candidate& candidate : bound.plan->candidates) {
      bindings::Report report;
      const kp_status status =
          attempt(bound, candidate, arguments, result, pool.environment(bound, &report)).status;
      if (status != KP_DONE && status != KP_DECLINED) break;  // Python words the error
      if (report.has_log()) in_python([&] { report.emit_log(); });
      if (status == KP_DONE) return;
    }
  }
  in_python([&] { python_.call("run", for_python(arguments), for_python(result.value())); });
}

}  // namespace kp::ort
