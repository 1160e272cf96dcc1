// Calls from one op's kernels to another's. Python chooses the kernels: see `select_used`.
#pragma once

#include <initializer_list>
#include <span>

#include "ops/arrays.h"

namespace kp {

// An array of up to three axes, as an argument of such a call. It must outlive its `value`.
class View {
 public:
  // Without `steps`, which count elements, it is in C order.
  View(const void* data, kp_dtype dtype, std::initializer_list<Index> shape,
       std::initializer_list<Index> steps = {});
  View(const View&) = delete;

  const kp_value& value() const { return value_; }

 private:
  Index shape_[3], strides_[3];
  kp_value value_;
};

constexpr kp_value kNoValue{.size = sizeof(kp_value), .kind = KP_NONE};

inline kp_value integer_value(int64_t integer) {
  return {.size = sizeof(kp_value), .kind = KP_INTEGER, .integer = integer, .real = double(integer)};
}

inline kp_value text_value(const char* text) {
  return {.size = sizeof(kp_value), .kind = KP_TEXT, .text = text};
}

// The kernels for one of a call's uses. In a layout's own call there is just one use, with one kernel.
class Used {
 public:
  explicit Used(const kp_call& call, Index use = 0) : chain_(call.used[use]) {}

  // Runs the first that does not decline. One that is not `strided` gets copies where it needs them.
  void run(std::span<const kp_value> arguments, const kp_value& out, const void* packed, int threads) const;

  // For a kernel that asked for tiles.
  template <class Micro>
  const Micro& tiles() const {
    return *static_cast<const Micro*>(chain_[0]->tiles);
  }

  // Their layout, for a layout's own call, for prepacked weights, and with tiles. The size is a multiple
  // of 64.
  const kp_layout& layout() const { return *chain_[0]->layout; }
  size_t packed_bytes(std::span<const kp_value> constants) const;
  void pack(std::span<const kp_value> constants, void* packed, int threads) const;
  void unpack(std::span<const kp_value> constants, const void* packed, int threads) const;

 private:
  const kp_kernel* const* chain_;
};

}  // namespace kp
