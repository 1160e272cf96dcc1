// The execution provider's entry points. Each asks a _session.Session in Python what to do.

#include <algorithm>
#include <cstring>

#include "providers/onnxruntime/attention/node.h"
#include "providers/onnxruntime/fused_node.h"
#include "providers/onnxruntime/graph.h"

namespace kp::ort {
namespace {

constexpr char kName[] = "KernelpickExecutionProvider";

py::dict pairs_for_python(const char* const* keys, const char* const* values, size_t count) {
  py::dict pairs;
  for (size_t place = 0; place < count; ++place) pairs[text_of(keys[place])] = text_of(values[place]);
  return pairs;
}

// One session's.
class OurProvider : public Provider {
 public:
  OurProvider(const Api& api, py::object session)
      : Provider{.name = [](const Provider*) -> const char* { return kName; },
                 .claim = through<&OurProvider::claim_groups>,
                 .compile = through<&OurProvider::compile_groups>,
                 .release_computations =
                     [](Provider*, Computation** nodes, size_t count) {
                       std::for_each_n(nodes, count,
                                       [](auto* node) { delete static_cast<CompiledNode*>(node); });
                     },
                 .preferred_layout = through<&OurProvider::tell_layout>,
                 .set_dynamic_options = through<&OurProvider::set_options>},
        api_(api),
        session_(std::move(session)) {}

 private:
  template <auto kMethod, class... Arguments>
  static Status* through(Provider* self, Arguments... arguments) {
    OurProvider& provider = *static_cast<OurProvider*>(self);
    return provider.api_.guarded([&] { in_python([&] { (provider.*kMethod)(arguments...); }); });
  }

  void claim_groups(const Graph* graph, Claims* claims) {
    const LentGraph lent(api_, graph);
    for (py::handle group : session_.call("claim", lent.view)) {
      std::vector<const Node*> nodes;
      for (py::handle node : group.attr("nodes"))
        nodes.push_back(lent.view->node(node.attr("place").cast<size_t>()));
      const FusionOptions options{.drops_constants = group.attr("drops_constants").cast<bool>()};
      api_.check(api_.EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(), nodes.size(), &options));
    }
  }

  void compile_groups(const Graph** groups, const Node** fused, size_t count, Computation** computations,
                      Node**) {
    std::vector<std::unique_ptr<CompiledNode>> nodes;
    for (size_t place = 0; place < count; ++place) {
      const auto names = [&](auto size, auto fill) {
        py::list all;
        for (const Value* value : api_.list(size, fill, fused[place])) all.append(name_of(api_, value));
        return all;
      };
      const LentGraph lent(api_, groups[place]);
      const py::object layer =
          session_.call("compile", lent.view, names(api_.Node_GetNumInputs, api_.Node_GetInputs),
                        names(api_.Node_GetNumOutputs, api_.Node_GetOutputs));
      if (py::hasattr(layer, "form")) {
        nodes.push_back(std::make_unique<HeadsNode>(api_, layer));
      } else {
        nodes.push_back(std::make_unique<FusedNode>(api_, layer));
      }
    }
    for (size_t place = 0; place < count; ++place) computations[place] = nodes[place].release();
  }

  void tell_layout(int* layout) { *layout = session_.attribute("wants_nhwc").cast<bool>() ? kNhwc : kNchw; }

  void set_options(const char* const* keys, const char* const* values, size_t count) {
    session_.call("set_dynamic_options", pairs_for_python(keys, values, count));
  }

  const Api api_;
  const Reference session_;
};

// One registration's. It declares no allocator, transfer or stream, so tensors lie in plain CPU memory.
class OurFactory : public Factory {
 public:
  OurFactory(const Api& api, std::string host_release)
      : Factory{
            .name = [](const Factory*) -> const char* { return kName; },
            .vendor = [](const Factory*) { return "kernelpick"; },
            .devices = through<&OurFactory::list_devices>,
            .create_provider = through<&OurFactory::create>,
            .release_provider = [](Factory*, Provider* it) { delete static_cast<OurProvider*>(it); },
            .vendor_id = [](const Factory*) { return uint32_t{0}; },
            .own_version = [](const Factory*) { return "1.0.0"; },
            .create_allocator = [](Factory*, const void*, const Pairs*, void** none) -> Status* {
              return *none = nullptr, nullptr;
            },
            .release_allocator = [](Factory*, void*) {},
            .create_data_transfer = [](Factory*, void** none) -> Status* { return *none = nullptr, nullptr; },
            .has_streams = [](const Factory*) { return false; }},
        api_(api),
        host_release_(std::move(host_release)) {}

 private:
  template <auto kMethod, class... Arguments>
  static Status* through(Factory* self, Arguments... arguments) {
    OurFactory& factory = *static_cast<OurFactory*>(self);
    return factory.api_.guarded([&] { (factory.*kMethod)(arguments...); });
  }

  void list_devices(const Hardware* const* hardware, size_t count, Device** devices, size_t room,
                    size_t* made) {
    const auto is_cpu = [&](const Hardware* each) { return api_.HardwareDevice_Type(each) == kCpu; };
    const Hardware* const* const cpu = std::find_if(hardware, hardware + count, is_cpu);
    *made = room && cpu != hardware + count;
    if (*made) api_.check(api_.CreateEpDevice(this, *cpu, nullptr, nullptr, devices));
  }

  void create(const Hardware* const*, const Pairs* const*, size_t, const SessionOptions* options, const void*,
              Provider** provider) {
    const std::unique_ptr<Pairs, void (*)(Pairs*)> entries(
        api_.get(api_.GetSessionOptionsConfigEntries, options), api_.ReleaseKeyValuePairs);
    const char *const *keys, *const *values;
    size_t count;
    api_.GetKeyValuePairs(entries.get(), &keys, &values, &count);
    in_python([&] {
      const py::object import_whole = py::module_::import("kernelpick.registry.imports").attr("import_whole");
      const py::object module = bindings::call_python(import_whole, "kernelpick.onnxruntime._session");
      bindings::require_numpy();
      *provider = new OurProvider(api_, bindings::call_python(module.attr("Session"), host_release_,
                                                              pairs_for_python(keys, values, count)));
    });
  }

  const Api api_;
  const std::string host_release_;  // ONNX Runtime's version
};

Status* refuse_old_version(const Entry& entry) {
  // Every version has this function, in the first slot.
  const auto create_status = reinterpret_cast<decltype(Api::CreateStatus)>(entry.table(1)[0]);
  char message[128];
  std::snprintf(message, sizeof message, "kernelpick needs ONNX Runtime 1.%u or later, not %s", kVersion,
                entry.release());
  return create_status(kFail, message);
}

}  // namespace

extern "C" PYBIND11_EXPORT Status* CreateEpFactories(const char*, const Entry* entry, const void*,
                                                     Factory** factories, size_t room, size_t* made) {
  const Table table = entry->table(kVersion);
  if (!table) return refuse_old_version(*entry);
  const Api api(table);
  return api.guarded([&] {
    if ((*made = room > 0)) *factories = new OurFactory(api, entry->release());
  });
}

extern "C" PYBIND11_EXPORT Status* ReleaseEpFactory(Factory* factory) {
  delete static_cast<OurFactory*>(factory);
  return nullptr;
}

}  // namespace kp::ort

void kp::bindings::bind_onnxruntime(py::module_& module) {
  ort::bind_graph(module);
  py::class_<ort::Programs, std::shared_ptr<ort::Programs>>(module, "OnnxPrograms").def(py::init());
  py::class_<ort::OpCaller, std::shared_ptr<ort::OpCaller>>(module, "OnnxOpCaller")
      .def(py::init<py::object>());
}
