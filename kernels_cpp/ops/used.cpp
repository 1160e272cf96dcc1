#include "ops/used.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <string>
#include <vector>

#include "ops/multiples.h"
#include "runtime/context.h"

namespace kp {
namespace {

// A strided array's twin in C order.
class Twin {
 public:
  explicit Twin(const kp_value& original)
      : original_(original), value_(original), bytes_(element_count(original) * bytes_of(original.dtype)) {
    Index bytes = bytes_of(original.dtype);
    for (int axis = original.ndim - 1; axis >= 0; bytes *= original.shape[axis--]) strides_[axis] = bytes;
    value_.data = bytes_.data(), value_.strides = strides_;
  }

  const kp_value& value() const { return value_; }

  void copy(bool back) {
    const Index size = bytes_of(value_.dtype);
    (this->*(size == 1   ? &Twin::copy_as<1>
             : size == 2 ? &Twin::copy_as<2>
             : size == 4 ? &Twin::copy_as<4>
                         : &Twin::copy_as<8>))(back);
  }

 private:
  template <Index kSize>
  void copy_as(bool back) {
    const int last = value_.ndim - 1;
    const Index width = value_.shape[last], step = original_.strides[last];
    for (Index row = 0, count = element_count(value_); row * width < count; ++row) {
      char *there = data<char>(original_), *here = bytes_.data() + row * width * kSize;
      Index rest = row;
      for (int axis = last - 1; axis >= 0; rest /= value_.shape[axis--])
        there += rest % value_.shape[axis] * original_.strides[axis];
      for (Index column = 0; column < width; ++column, there += step, here += kSize)
        std::memcpy(back ? there : here, back ? here : there, kSize);
    }
  }

  const kp_value original_;
  kp_value value_;
  Index strides_[3];
  std::vector<char> bytes_;
};

// Passes on the failure of another op's kernel.
bool succeeded(kp_status status, const kp_kernel& kernel) {
  if (status == KP_DONE || status == KP_DECLINED) return status == KP_DONE;
  if (status == KP_OUT_OF_MEMORY) throw std::bad_alloc();
  runtime::Context& context = *runtime::current_context;
  const std::lock_guard lock(context.mutex);
  throw std::runtime_error(std::string(kernel.op) + "." + kernel.name + " failed: " + context.failure);
}

// `fills` is for a function that writes to its arguments.
bool invoke(const kp_kernel& kernel, kp_function function, std::span<const kp_value> arguments, kp_call call,
            bool fills = false) {
  const auto needs_twin = [&](const kp_value& value) {
    return !kernel.strided && value.kind == KP_ARRAY && value.data && !is_contiguous(value);
  };
  call.size = sizeof call, call.arguments = arguments.data();
  if (std::none_of(arguments.begin(), arguments.end(), needs_twin)) return succeeded(function(&call), kernel);

  std::deque<Twin> twins;
  std::vector<kp_value> conformed;
  for (const kp_value& value : arguments)
    conformed.push_back(needs_twin(value) ? twins.emplace_back(value).value() : value);
  for (Twin& twin : twins) {
    if (!fills) twin.copy(/*back=*/false);
  }
  call.arguments = conformed.data();
  const bool done = succeeded(function(&call), kernel);
  for (Twin& twin : twins) {
    if (fills) twin.copy(/*back=*/true);
  }
  return done;
}

}  // namespace

View::View(const void* data, kp_dtype dtype, std::initializer_list<Index> shape,
           std::initializer_list<Index> steps)
    : value_{sizeof(kp_value),        KP_ARRAY, dtype,   int(shape.size()),
             const_cast<void*>(data), shape_,   strides_} {
  std::copy(shape.begin(), shape.end(), shape_);
  Index dense = 1;
  for (int axis = value_.ndim - 1; axis >= 0; dense *= shape_[axis--])
    strides_[axis] = (steps.size() ? steps.begin()[axis] : dense) * bytes_of(dtype);
}

void Used::run(std::span<const kp_value> arguments, const kp_value& out, const void* packed,
               int threads) const {
  const kp_call call{.out = &out, .packed = const_cast<void*>(packed), .threads = threads};
  for (const kp_kernel* const* kernel = chain_; *kernel; ++kernel) {
    if (invoke(**kernel, (*kernel)->run, arguments, call)) return;
  }
  throw std::runtime_error(std::string("every eligible kernel of ") + chain_[0]->op + " declined");
}

size_t Used::packed_bytes(std::span<const kp_value> constants) const {
  const kp_call call{.size = sizeof call, .arguments = constants.data(), .threads = 1};
  return round_up(chain_[0]->layout->bytes(&call), 64);
}

void Used::pack(std::span<const kp_value> constants, void* packed, int threads) const {
  invoke(*chain_[0], chain_[0]->layout->pack, constants, {.packed = packed, .threads = threads});
}

void Used::unpack(std::span<const kp_value> constants, const void* packed, int threads) const {
  invoke(*chain_[0], chain_[0]->layout->unpack, constants,
         {.packed = const_cast<void*>(packed), .threads = threads}, /*fills=*/true);
}

}  // namespace kp
