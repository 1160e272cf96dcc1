// The C++ kernels' declarations and layouts, and the settings of the runtime that they use.

#include <cstring>
#include <memory>

#include "bindings/arguments.h"
#include "bindings/invoke.h"
#include "kernelpick/kernel.h"
#include "ops/quantize/rounding.h"
#include "runtime/context.h"
#include "runtime/memory.h"
#include "runtime/probe.h"

namespace kp::bindings {
namespace {

using runtime::Buffer;

// A call that has no plan, such as a layout's. The arrays must be aligned and in native byte order.
struct PlainCall {
  PlainCall(const py::tuple& values, int threads, const kp_kernel* used = nullptr)
      : arguments(values.size()), chain{used} {
    require_numpy();
    for (size_t slot = 0; slot < values.size(); ++slot) describe(values[slot].ptr(), arguments[slot]);
    call = {sizeof call, arguments.data(), nullptr, nullptr, threads, chains};
  }

  void run(kp_function function, const kp_layout& layout, const Buffer& buffer) {
    call.packed = buffer.data();
    invoke(function, layout.name, /*built_in=*/false, call, /*spin=*/false, /*release_gil=*/true);
  }

  std::vector<kp_value> arguments;
  const kp_kernel* chain[2];
  const kp_kernel* const* chains[1] = {chain};
  kp_call call;
};

std::unique_ptr<Buffer> pack(const kp_layout& layout, const py::tuple& values, int threads,
                             const kp_kernel* used) {
  PlainCall packing(values, threads, used);
  auto buffer = std::make_unique<Buffer>(layout.bytes(&packing.call));
  packing.run(layout.pack, layout, *buffer);
  return buffer;
}

void unpack(const kp_layout& layout, const Buffer& buffer, const py::tuple& values, int threads,
            const kp_kernel* used) {
  PlainCall(values, threads, used).run(layout.unpack, layout, buffer);
}

bool round_weights(const py::tuple& values, int threads) {
  const PlainCall rounding(values, threads);
  return invoke(quantize::round_weights, "quantize", /*built_in=*/true, rounding.call, /*spin=*/false,
                /*release_gil=*/true);
}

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
    const size_t known = built_in ? sizeof kernel : offsetof(kp_kernel, uses);
    std::memcpy(static_cast<void*>(&kernel), declared, std::min(declared->size, known));
    kernel.built_in = built_in;
    kernels.insert(0, kernel);  // the list runs from the last declaration to the first
  }
  return kernels;
}

template <const char* kp_kernel::* field>
const char* text_or_empty(const kp_kernel& kernel) {
  return kernel.*field ? kernel.*field : "";
}

}  // namespace

void bind_kernels(py::module_& module) {
  py::class_<Buffer>(module, "Buffer").def_property_readonly("nbytes", &Buffer::size);
  py::class_<kp_layout>(module, "Layout")
      .def_readonly("name", &kp_layout::name)
      .def("pack", pack)
      .def("unpack", unpack);
  py::class_<kp_kernel>(module, "Declaration")
      .def_property_readonly("op", text_or_empty<&kp_kernel::op>)
      .def_property_readonly("name", text_or_empty<&kp_kernel::name>)
      .def_property_readonly("needs", text_or_empty<&kp_kernel::needs>)
      .def_property_readonly("when", text_or_empty<&kp_kernel::when>)
      .def_property_readonly("prefer", text_or_empty<&kp_kernel::prefer>)
      .def_property_readonly("takes", text_or_empty<&kp_kernel::takes>)
      .def_property_readonly("not_built", text_or_empty<&kp_kernel::not_built>)
      .def_property_readonly("uses", text_or_empty<&kp_kernel::uses>)
      .def_property_readonly("lends_tiles", [](const kp_kernel& kernel) { return kernel.tiles != nullptr; })
      .def_property_readonly("runs", [](const kp_kernel& kernel) { return kernel.run != nullptr; })
      .def_readonly("priority", &kp_kernel::priority)
      .def_readonly("strided", &kp_kernel::strided)
      .def_readonly("layout", &kp_kernel::layout);
  module.def("declarations", [] { return open_plugin(plugin, /*built_in=*/true); });
  module.def("open_plugin", [](uintptr_t entry) {
    return open_plugin(*reinterpret_cast<const kp_plugin* (*)()>(entry)(), /*built_in=*/false);
  });

  module.def("round_weights", round_weights);

  module.def("set_log_level",
             [](int level) { __atomic_store_n(&runtime::services().log_level, level, __ATOMIC_RELAXED); });
  module.def("set_l2_bytes", [](size_t bytes) { runtime::services().l2_bytes = bytes; });
  module.def("request_amx", runtime::request_amx);
}

}  // namespace kp::bindings
