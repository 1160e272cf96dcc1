// The C++ kernels' declarations and layouts, and the settings of the runtime that they use.

#include <cxxabi.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>

#include <pybind11/stl.h>

#include "bindings/plain_call.h"
#include "runtime/probe.h"

namespace kp::bindings {
namespace {

using runtime::Buffer;

std::shared_ptr<Buffer> pack(const exec::Kernel& kernel, const py::tuple& values, int threads,
                             const Declared& used, bool blocks_signals) {
  const kp_layout& layout = *kernel.declaration.layout;
  PlainCall packing(&kernel, values, threads, used);
  auto buffer = std::make_shared<Buffer>(layout.bytes(&packing.call));
  packing.run(layout.pack, layout, *buffer, blocks_signals);
  return buffer;
}

void unpack(const exec::Kernel& kernel, const Buffer& buffer, const py::tuple& values, int threads,
            const Declared& used, bool blocks_signals) {
  const kp_layout& layout = *kernel.declaration.layout;
  PlainCall(&kernel, values, threads, used).run(layout.unpack, layout, buffer, blocks_signals);
}

// The same mode as a call has, for a `with` block.
struct FloatModeBlock {
  std::optional<runtime::UsualFloatMode> mode;
};

// Copies of the declarations, in which the fields that an older plug-in lacks have their defaults.
py::list open_plugin(const kp_plugin& plugin, bool built_in) {
  if (plugin.version != KP_INTERFACE_VERSION) {
    raise(PyExc_ValueError,
          "it was built for version %d of the interface, and this kernelpick has version %d", plugin.version,
          KP_INTERFACE_VERSION);
  }
  plugin.connect(&runtime::services());
  py::list kernels;
  for (int index = 0; const kp_kernel* declared = plugin.kernel(index); ++index) {
    kp_kernel kernel{};
    std::memcpy(static_cast<void*>(&kernel), declared, std::min(declared->size, sizeof kernel));
    if (!built_in) kernel.uses = "", kernel.tiles = nullptr;
    kernel.built_in = built_in;
    // The list runs from the last declaration to the first.
    kernels.insert(0, std::make_shared<exec::Kernel>(kernel, kernel.name ? kernel.name : "",
                                                     std::vector<std::string>()));
  }
  return kernels;
}

template <const char* kp_kernel::* field>
const char* text_or_empty(const exec::Kernel& kernel) {
  return kernel.declaration.*field ? kernel.declaration.*field : "";
}

// None without a layout, and empty for one that lacks a part.
std::optional<std::string> layout_name(const exec::Kernel& kernel) {
  const kp_layout* const layout = kernel.declaration.layout;
  if (!layout) return std::nullopt;
  constexpr size_t kLeastSize = offsetof(kp_layout, unpack) + sizeof(kp_function);
  const bool is_whole =
      layout->size >= kLeastSize && layout->name && layout->bytes && layout->pack && layout->unpack;
  return is_whole ? layout->name : "";
}

// The addresses of the kernel's function, and then of its layout's.
std::vector<uintptr_t> functions_of(const exec::Kernel& kernel) {
  const auto address = [](auto function) { return reinterpret_cast<uintptr_t>(function); };
  const kp_kernel& it = kernel.declaration;
  if (layout_name(kernel).value_or("").empty()) return {address(it.run)};
  return {address(it.run), address(it.layout->bytes), address(it.layout->pack), address(it.layout->unpack)};
}

std::string demangle(const std::string& symbol) {
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : symbol;
}

}  // namespace

void bind_kernels(py::module_& module) {
  using exec::Kernel;
  py::class_<Buffer, std::shared_ptr<Buffer>>(module, "Buffer", py::buffer_protocol())
      .def(py::init<size_t>())
      .def_buffer([](Buffer& it) { return py::buffer_info(static_cast<uint8_t*>(it.data()), it.size()); })
      .def_property_readonly("nbytes", &Buffer::size);
  py::class_<Kernel, Declared>(module, "Declaration")
      .def_property_readonly("op", text_or_empty<&kp_kernel::op>)
      .def_property_readonly("name", text_or_empty<&kp_kernel::name>)
      .def_property_readonly("needs", text_or_empty<&kp_kernel::needs>)
      .def_property_readonly("when", text_or_empty<&kp_kernel::when>)
      .def_property_readonly("prefer", text_or_empty<&kp_kernel::prefer>)
      .def_property_readonly("takes", text_or_empty<&kp_kernel::takes>)
      .def_property_readonly("not_built", text_or_empty<&kp_kernel::not_built>)
      .def_property_readonly("uses", text_or_empty<&kp_kernel::uses>)
      .def_property_readonly("in_place", text_or_empty<&kp_kernel::in_place>)
      .def_property_readonly("lends_tiles", [](const Kernel& it) { return it.declaration.tiles != nullptr; })
      .def_property_readonly("runs", [](const Kernel& it) { return it.declaration.run != nullptr; })
      .def_property_readonly("priority", [](const Kernel& it) { return it.declaration.priority; })
      .def_property_readonly("strided", [](const Kernel& it) { return it.declaration.strided != 0; })
      .def_property_readonly("layout", layout_name)
      .def_property_readonly("targets", [](const Kernel& it) { return it.declaration.targets; })
      .def_property_readonly("functions", functions_of)
      .def("for_op",
           [](const Kernel& it, std::string name, std::vector<std::string> parameters) {
             return std::make_shared<Kernel>(it.declaration, std::move(name), std::move(parameters));
           })
      .def("with_function_of",
           [](const Kernel& it, const Kernel& other) {
             kp_kernel fields = it.declaration;
             fields.run = other.declaration.run;
             return std::make_shared<Kernel>(fields, it.name, it.parameters);
           })
      .def("pack", pack)
      .def("unpack", unpack);
  module.attr("MAX_RESULTS") = exec::kMaxResults;
  module.def("set_hooks", [](py::object emit_record, py::object bad_value_error) {
    hooks() = {std::move(emit_record), std::move(bad_value_error)};
  });
  module.def("declarations", [] { return open_plugin(plugin, /*built_in=*/true); });
  module.def("demangle", demangle);
  module.def("open_plugin", [](uintptr_t entry) {
    return open_plugin(*reinterpret_cast<const kp_plugin* (*)()>(entry)(), /*built_in=*/false);
  });

  py::class_<FloatModeBlock>(module, "UsualFloatMode")
      .def(py::init())
      .def("__enter__", [](FloatModeBlock& block) { block.mode.emplace(); })
      .def("__exit__", [](FloatModeBlock& block, const py::args&) { block.mode.reset(); });

  module.def("set_log_level",
             [](int level) { __atomic_store_n(&runtime::services().log_level, level, __ATOMIC_RELAXED); });
  module.def("set_l2_bytes", [](size_t bytes) { runtime::services().l2_bytes = bytes; });
  module.def("request_amx", runtime::request_amx);
}

}  // namespace kp::bindings
