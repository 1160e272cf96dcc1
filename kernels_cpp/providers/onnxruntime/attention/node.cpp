#include "providers/onnxruntime/attention/node.h"

#include <algorithm>

#include <pybind11/stl.h>

#include "ops/parameters.h"

namespace kp::ort {
namespace {

// The bytes to copy that justify waking other threads.
constexpr Index kBytesWorthSharing = 1 << 17;

// By their numbers in ONNX's TensorProto. The patterns let no other type through.
kp_dtype dtype_from_onnx(int type) {
  constexpr std::pair<int, kp_dtype> kTypes[] = {{1, KP_FLOAT32}, {6, KP_INT32},    {7, KP_INT64},
                                                 {9, KP_BOOL},    {10, KP_FLOAT16}, {11, KP_FLOAT64}};
  for (const auto& [number, dtype] : kTypes) {
    if (number == type) return dtype;
  }
  throw std::invalid_argument("an input is of ONNX's type " + std::to_string(type));
}

void (*function_for(std::string_view kind))(HeadsRun&) {
  constexpr std::pair<std::string_view, void (*)(HeadsRun&)> kFunctions[] = {
      {"ms.GroupQueryAttention", run_group_query}, {"ms.MultiHeadAttention", run_multi_head},
      {"Attention", run_onnx_attention},           {"Softmax", run_spelt_out},
      {"RotaryEmbedding", run_onnx_rotary},        {"ms.RotaryEmbedding", run_microsoft_rotary}};
  for (const auto& [name, function] : kFunctions) {
    if (name == kind) return function;
  }
  throw std::logic_error("no function runs a node of the kind " + std::string(kind));
}

const size_t* place_of(const char* name, const std::vector<std::pair<std::string, size_t>>& places) {
  const auto found = std::ranges::find_if(places, [&](const auto& each) { return each.first == name; });
  return found == places.end() ? nullptr : &found->second;
}

kp_value integer_value(int64_t number, kp_dtype dtype) {
  return {.size = sizeof(kp_value),
          .kind = KP_INTEGER,
          .dtype = dtype,
          .integer = number,
          .real = double(number)};
}

kp_value real_value(double number) { return {.size = sizeof(kp_value), .kind = KP_REAL, .real = number}; }

}  // namespace

#define KP_READ(name) name(source.attr(#name).cast<decltype(name)>())

HeadsForm::HeadsForm(py::handle source)
    : KP_READ(kind),
      KP_READ(heads),
      KP_READ(groups),
      KP_READ(rotated),
      KP_READ(causal),
      KP_READ(interleaved),
      KP_READ(hides_true),
      KP_READ(window),
      KP_READ(scale),
      KP_READ(softcap),
      KP_READ(filler),
      KP_READ(query_order),
      KP_READ(key_order),
      KP_READ(value_order),
      KP_READ(output_order) {}

#undef KP_READ

HeadsNode::HeadsNode(const Api& api, py::handle layer)
    : CompiledNode(api),
      form_(layer.attr("form")),
      run_form_(function_for(form_.kind)),
      inputs_(layer.attr("inputs").cast<Places>()),
      outputs_(layer.attr("outputs").cast<Places>()),
      attention_(layer.attr("attention").cast<std::shared_ptr<OpCaller>>()),
      rotary_(layer.attr("rotary").cast<std::shared_ptr<OpCaller>>()) {}

void HeadsNode::run(KernelContext* context) try {
  HeadsRun its_run(*this, context);
  run_form_(its_run);
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument("kernelpick: in " + form_.kind + ", " + error.what());
}

HeadsRun::HeadsRun(const HeadsNode& node, KernelContext* context)
    : form(node.form_), node_(node), context_(context) {}

View HeadsRun::input(const char* name) const {
  const Api& api = node_.api_;
  const Tensor* tensor = nullptr;
  if (const size_t* place = place_of(name, node_.inputs_))
    api.check(api.KernelContext_GetInput(context_, *place, &tensor));
  if (!tensor) return {};
  int type;
  const int64_t* sizes;
  size_t rank;
  api.check(api.GetTensorElementTypeAndShapeDataReference(tensor, &type, &sizes, &rank));
  const std::vector<Index> shape(sizes, sizes + rank);
  return View(name, const_cast<void*>(api.get(api.GetTensorData, tensor)), dtype_from_onnx(type), shape);
}

bool HeadsRun::has_output(const char* name) const { return place_of(name, node_.outputs_); }

View HeadsRun::output(const char* name, kp_dtype dtype, std::span<const Index> shape) {
  const Api& api = node_.api_;
  const size_t* place = place_of(name, node_.outputs_);
  if (!place) return temporary(dtype, shape);
  const std::vector<int64_t> sizes(shape.begin(), shape.end());
  Tensor* tensor = nullptr;
  api.check(api.KernelContext_GetOutput(context_, *place, sizes.data(), sizes.size(), &tensor));
  return View(name, api.get(api.GetTensorMutableData, tensor), dtype, shape);
}

View HeadsRun::temporary(kp_dtype dtype, std::span<const Index> shape) {
  constexpr char kTemporary[] = "a temporary";
  const Index bytes = View(kTemporary, nullptr, dtype, shape).size() * bytes_of(dtype);
  return View(kTemporary, temporaries_.emplace_back(bytes).as<char>(), dtype, shape);
}

void HeadsRun::share(Index count, Index bytes, const std::function<void(Index)>& task) const {
  const Api& api = node_.api_;
  if (bytes < kBytesWorthSharing) {
    for (Index index = 0; index < count; ++index) task(index);
    return;
  }
  const auto work = [](void* it, size_t index) {
    (*static_cast<const std::function<void(Index)>*>(it))(index);
  };
  api.check(api.KernelContext_ParallelFor(context_, work, count, 0,
                                          const_cast<std::function<void(Index)>*>(&task)));
}

void HeadsRun::attention(const View& q, const View& k, const View& v, const View& mask, const View& lengths,
                         bool causal, const View& out) const {
  for (const View* each : {&q, &k, &v}) each->require({-1, -1, -1, -1});
  out.require({q.size(0), q.size(1), q.size(2), v.size(3)});
  const View full_mask = mask.with_rank(4);
  auto arguments = blank_arguments<Attention>();
  arguments[Attention::q] = q.value(), arguments[Attention::k] = k.value(),
  arguments[Attention::v] = v.value();
  arguments[Attention::mask] = full_mask.value(), arguments[Attention::length] = lengths.value();
  arguments[Attention::causal] = integer_value(causal, KP_BOOL);
  if (causal && form.window) arguments[Attention::window] = integer_value(*form.window, KP_INT64);
  if (form.scale) arguments[Attention::scale] = real_value(*form.scale);
  if (form.softcap) arguments[Attention::softcap] = real_value(*form.softcap);
  constexpr OpCaller::Axis kKeys[] = {{Attention::k, 2}, {Attention::v, 2}, {Attention::mask, 3}};
  node_.attention_->call(arguments, kKeys, out, {node_.api_, context_});
}

void HeadsRun::rotary(const View& x, const View& cos, const View& sin, const View& positions,
                      const View& out) const {
  x.require({-1, -1, -1, -1});
  out.require({x.size(0), x.size(1), x.size(2), x.size(3)});
  auto arguments = blank_arguments<Rotary>();
  arguments[Rotary::x] = x.value(), arguments[Rotary::cos] = cos.value(),
  arguments[Rotary::sin] = sin.value();
  arguments[Rotary::positions] = positions.require({-1, -1}).value();
  arguments[Rotary::interleaved] = integer_value(form.interleaved, KP_BOOL);
  constexpr OpCaller::Axis kTokens[] = {{Rotary::x, 2}, {Rotary::positions, 1}};
  node_.rotary_->call(arguments, kTokens, out, {node_.api_, context_});
}

}  // namespace kp::ort
