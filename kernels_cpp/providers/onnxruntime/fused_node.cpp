#include "providers/onnxruntime/fused_node.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include <pybind11/stl.h>

#include "base/multiples.h"
#include "bindings/cache.h"
#include "bindings/report.h"
#include "exec/run.h"
#include "providers/onnxruntime/host_pool.h"

namespace kp::ort {
namespace {

// Trimming the heap walks all of it, which is not worth doing after each small model.
constexpr size_t kBytesWorthTrimming = 2 << 20;
std::atomic<size_t> packed_since_trim = 0;

int64_t count_of(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

}  // namespace

FusedNode::FusedNode(const Api& api, py::object layer)
    : CompiledNode(api),
      layer_(layer),
      input_places_(layer.attr("input_places").cast<std::vector<size_t>>()),
      output_count_(py::len(layer.attr("outputs"))),
      axis_(layer.attr("axis").cast<std::optional<int64_t>>()),
      merges_leading_axes_(layer.attr("merges_leading_axes").cast<bool>()),
      has_one_line_(layer.attr("has_one_line").cast<bool>()),
      shared_programs_(layer.attr("programs").cast<std::shared_ptr<Programs>>()) {
  packed_since_trim += layer.attr("nbytes").cast<size_t>();
  for (py::handle address : layer.attr("addresses"))
    constants_.push_back(reinterpret_cast<void*>(address.cast<uintptr_t>()));
}

void FusedNode::loaded() noexcept {
  if (packed_since_trim >= kBytesWorthTrimming) packed_since_trim = 0, runtime::trim_heap();
}

void FusedNode::run(KernelContext* context) {
  const Inputs inputs = read_inputs(context);
  const std::shared_ptr<const Program> program = program_for(inputs.shapes);
  // Only Python can tell whether an open trace is this thread's.
  if (program->steps.empty() || bindings::traces_open > 0 || !run_native(context, inputs, *program))
    run_in_python(context, inputs, *program);
}

FusedNode::Inputs FusedNode::read_inputs(const KernelContext* context) const {
  Inputs inputs;
  inputs.tensors.reserve(input_places_.size());
  for (const size_t place : input_places_) {
    api_.check(api_.KernelContext_GetInput(context, place, &inputs.tensors.emplace_back()));
    if (!inputs.tensors.back()) throw std::invalid_argument("kernelpick: an input has no value");
  }

  Sizes& key = inputs.shapes.key;
  key.reserve(16);
  key.push_back(true);
  const auto add = [&](std::span<const int64_t> shape) {
    key.push_back(shape.size());
    key.insert(key.end(), shape.begin(), shape.end());
  };
  const auto split_into_rows = [&](const Tensor* const& tensor) {
    const std::span<const int64_t> shape = api_.shape_of(tensor);
    const int64_t rank = shape.size(), axis = *axis_ < 0 ? *axis_ + rank : *axis_;
    if (axis < 0 || axis >= rank) {
      if (inputs.tensors.size() > 1) return false;  // it may yet broadcast
      throw std::invalid_argument("kernelpick: an input has " + std::to_string(rank) +
                                  " dimensions, and so no axis " + std::to_string(*axis_));
    }
    const std::span<const int64_t> leading = shape.first(axis);
    if (&tensor == inputs.tensors.data()) inputs.leading = leading, inputs.shapes.rows = count_of(leading);
    if (has_one_line_ && (axis != 2 || shape[0] != 1)) return false;
    add(shape.subspan(axis));
    return merges_leading_axes_ ? count_of(leading) == inputs.shapes.rows
                                : std::ranges::equal(leading, inputs.leading);
  };
  if (axis_ && std::all_of(inputs.tensors.begin(), inputs.tensors.end(), split_into_rows)) return inputs;

  inputs.leading = {}, inputs.shapes.rows = 0, key = {false};
  for (const Tensor* tensor : inputs.tensors) add(api_.shape_of(tensor));
  return inputs;
}

py::list FusedNode::shapes_for_python(const Shapes& shapes) const {
  py::list all;
  for (auto rank = shapes.key.begin() + 1; rank != shapes.key.end(); rank += 1 + *rank) {
    Sizes shape(rank + 1, rank + 1 + *rank);
    if (shapes.has_rows()) shape.insert(shape.begin(), shapes.rows);
    all.append(py::tuple(py::cast(shape)));
  }
  return all;
}

std::shared_ptr<const Program> FusedNode::program_for(const Shapes& shapes) {
  if (auto program = shared_programs_->find(shapes)) return program;
  if (auto program = own_programs_.find(shapes)) return program;
  return in_python([&] {
    const runtime::UsualFloatMode mode;
    const uint64_t epoch = bindings::PlanCache::epoch();
    const py::object source = layer_.call("plan", shapes_for_python(shapes), shapes.has_rows());
    auto program = std::make_shared<const Program>(source, shapes, epoch);
    // The plans of a step without packed weights have this node's own weights as constants.
    (program->unpacked ? own_programs_ : *shared_programs_).insert(program);
    return program;
  });
}

void* FusedNode::make_output(KernelContext* context, size_t place, const Inputs& inputs,
                             std::span<const int64_t> shape) const {
  Sizes whole(inputs.leading.size() + shape.size());
  std::copy(shape.begin(), shape.end(),
            std::copy(inputs.leading.begin(), inputs.leading.end(), whole.begin()));
  Tensor* tensor = nullptr;
  api_.check(api_.KernelContext_GetOutput(context, place, whole.data(), whole.size(), &tensor));
  return api_.get(api_.GetTensorMutableData, tensor);
}

// False leaves the run to Python, which can copy an unaligned input, and words the errors.
bool FusedNode::run_native(KernelContext* context, const Inputs& inputs, const Program& program) const {
  std::vector<void*> addresses;
  addresses.reserve(constants_.size() + inputs.tensors.size() + program.made.size());
  addresses = constants_;
  for (const Tensor* tensor : inputs.tensors)
    addresses.push_back(const_cast<void*>(api_.get(api_.GetTensorData, tensor)));
  const auto bytes_of = [&](const Program::Made& made) {
    return round_up(made.bytes * count_of(inputs.leading), 64);
  };
  const auto temporaries = std::span(program.made).subspan(output_count_);
  const Scratch scratch(
      std::transform_reduce(temporaries.begin(), temporaries.end(), Index{0}, std::plus(), bytes_of));
  for (size_t place = 0; place < output_count_; ++place) {
    const std::span<const int64_t> shape =
        program.serves_any_matrix ? std::span(inputs.shapes.key).last(1) : program.made[place].shape;
    addresses.push_back(make_output(context, place, inputs, shape));
  }
  char* free_memory = scratch.as<char>();
  for (const Program::Made& made : temporaries)
    addresses.push_back(std::exchange(free_memory, free_memory + bytes_of(made)));

  const Index matrix[] = {static_cast<Index>(inputs.shapes.rows),
                          static_cast<Index>(inputs.shapes.key.back())};
  exec::Variation variation{.more_rows = inputs.shapes.rows - program.shapes.rows};
  if (program.serves_any_matrix) variation = {.shape = matrix};
  HostPool pool{api_, context};
  for (const auto& [bound, places, packed] : program.steps) {
    void* arrays[exec::kMaxParameters + exec::kMaxResults];
    std::transform(places.begin(), places.end(), arrays, [&](size_t place) { return addresses[place]; });
    bindings::Report report;
    const runtime::Environment environment = pool.environment(bound, &report);
    variation.packed = packed < 0 ? nullptr : addresses[packed];
    if (exec::run(*bound.plan, arrays, variation, environment).status != KP_DONE) return false;
    if (report.has_log()) in_python([&] { report.emit_log(); });
  }
  return true;
}

// Python gets copies, since a kernel written in it may keep its arguments.
void FusedNode::run_in_python(KernelContext* context, const Inputs& inputs, const Program& program) const {
  in_python([&] {
    py::list contents;
    for (const Tensor* tensor : inputs.tensors) {
      const size_t bytes = api_.get(api_.GetTensorSizeInBytes, tensor);
      const void* const data = bytes ? api_.get(api_.GetTensorData, tensor) : "";
      contents.append(py::bytearray(static_cast<const char*>(data), bytes));
    }
    const py::list outputs = layer_.call("run", contents, shapes_for_python(inputs.shapes), program.unpacked);
    for (size_t place = 0; place < output_count_; ++place) {
      PyArrayObject* const array = bindings::as_array(outputs[place]);  // in C order
      const Sizes shape(PyArray_DIMS(array) + inputs.shapes.has_rows(),
                        PyArray_DIMS(array) + PyArray_NDIM(array));
      void* const output = make_output(context, place, inputs, shape);
      if (PyArray_SIZE(array)) std::memcpy(output, PyArray_DATA(array), PyArray_NBYTES(array));
    }
  });
}

}  // namespace kp::ort
