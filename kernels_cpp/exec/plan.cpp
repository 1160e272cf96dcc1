#include "exec/plan.h"

#include <cstring>
#include <utility>

namespace kp::exec {
namespace {

kp_kernel named(kp_kernel fields, const std::string& name) { return fields.name = name.c_str(), fields; }

}  // namespace

Kernel::Kernel(const kp_kernel& fields, std::string kernel_name, std::vector<std::string> parameter_names)
    : name(std::move(kernel_name)), declaration(named(fields, name)), parameters(std::move(parameter_names)) {
  for (const std::string& name : parameters) {
    if (fields.in_place && name == fields.in_place) in_place = static_cast<int>(names.size());
    names.push_back(name.c_str());
  }
}

Operand::Operand(const kp_value& example, Index element_bytes) : value(example), itemsize(element_bytes) {
  if (value.kind == KP_TEXT) {
    text_.assign(example.text, example.text + std::strlen(example.text) + 1);
    value.text = text_.data();
  } else if (value.kind == KP_ARRAY) {
    sizes_.reserve(2 * example.ndim);
    sizes_.insert(sizes_.end(), example.shape, example.shape + example.ndim);
    sizes_.insert(sizes_.end(), example.strides, example.strides + example.ndim);
    value.data = nullptr, value.shape = sizes_.data(), value.strides = sizes_.data() + example.ndim;
  }
}

}  // namespace kp::exec
