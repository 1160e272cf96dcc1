// What a C++ kernel is written with: its declaration, its arguments, threads, scratch memory and logging.
#ifndef KERNELPICK_KERNEL_H_
#define KERNELPICK_KERNEL_H_

#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <exception>
#include <new>
#include <stdexcept>
#include <string>

#include "kernelpick/abi.h"
#include "kernelpick/target.h"

// Each module has its own copy of all this, whatever flags it is compiled with.
#pragma GCC visibility push(hidden)

namespace kp {

using Index = ptrdiff_t;

// Set when the module loads.
inline const kp_host* host = nullptr;

// The width of the vectors that this file is being compiled for. SVE of an unknown length counts as NEON.
#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#elif defined(__ARM_FEATURE_SVE_BITS) && __ARM_FEATURE_SVE_BITS
constexpr int kVectorBytes = __ARM_FEATURE_SVE_BITS / 8;
#else
constexpr int kVectorBytes = 16;
#endif

// This header's indirect calls. They are never inlined, so `verify` can tell them from a kernel's own.
namespace indirect {

[[gnu::noinline]] inline void* acquire_scratch(size_t bytes) { return host->acquire_scratch(bytes); }
[[gnu::noinline]] inline void release_scratch() { host->release_scratch(); }

[[gnu::noinline]] inline void parallel_for(Index count, int threads, void (*task)(void*, Index),
                                           void* state) {
  host->parallel_for(count, threads, task, state);
}

[[gnu::noinline]] inline void log(kp_log_level level, const char* file, int line, const char* message) {
  host->log(level, file, line, message);
}

[[gnu::noinline]] inline kp_status report_current_exception() noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return KP_OUT_OF_MEMORY;
  } catch (const std::invalid_argument& error) {
    host->fail(error.what());
    return KP_BAD_VALUE;
  } catch (const std::exception& error) {
    host->fail(error.what());
  } catch (...) {
    host->fail("an exception that is no std::exception");
  }
  return KP_FAILED;
}

}  // namespace indirect

inline const kp_value& argument(const kp_call& call, int position) {
  const char* first = reinterpret_cast<const char*>(call.arguments);
  return *reinterpret_cast<const kp_value*>(first + position * call.arguments->size);
}

template <class T>
T* data(const kp_value& array) {
  return static_cast<T*>(array.data);
}

inline Index element_count(const kp_value& array) {
  Index count = 1;
  for (int axis = 0; axis < array.ndim; ++axis) count *= array.shape[axis];
  return count;
}

inline const kp_value& output(const kp_call& call, int position) {
  if (position < 0 || position >= call.output_count) throw std::out_of_range("the op has no such result");
  const char* first = reinterpret_cast<const char*>(call.out);
  return *reinterpret_cast<const kp_value*>(first + position * call.out->size);
}

namespace detail {

// For the 16-bit types, which differ in where their exponent ends.
inline double from_half(uint16_t bits, int fraction_bits) {
  const int top = 0x7FFF >> fraction_bits, exponent = (bits & 0x7FFF) >> fraction_bits;
  const int one = 1 << fraction_bits, fraction = bits & (one - 1), bias = top / 2 + fraction_bits;
  const double size = exponent == top ? (fraction ? __builtin_nan("") : __builtin_inf())
                      : exponent      ? __builtin_ldexp(one + fraction, exponent - bias)
                                      : __builtin_ldexp(fraction, 1 - bias);
  return bits & 0x8000 ? -size : size;
}

// An array of no dimensions as the scalar that it holds. Any other value stays as it is.
inline kp_value as_scalar(const kp_value& value) {
  if (value.kind != KP_ARRAY || value.ndim || !value.data) return value;
  kp_value scalar = value;
  const auto whole = [&](int64_t number) {
    return scalar.kind = KP_INTEGER, scalar.integer = number, scalar.real = double(number), scalar;
  };
  const auto real = [&](double number) { return scalar.kind = KP_REAL, scalar.real = number, scalar; };
  // clang-format off
  switch (value.dtype) {
    case KP_BOOL: return whole(*data<uint8_t>(value) != 0);
    case KP_INT8: return whole(*data<int8_t>(value));
    case KP_UINT8: return whole(*data<uint8_t>(value));
    case KP_INT16: return whole(*data<int16_t>(value));
    case KP_UINT16: return whole(*data<uint16_t>(value));
    case KP_INT32: return whole(*data<int32_t>(value));
    case KP_UINT32: return whole(*data<uint32_t>(value));
    case KP_INT64: return whole(*data<int64_t>(value));
    case KP_UINT64: return *data<int64_t>(value) < 0 ? real(double(*data<uint64_t>(value))) : whole(*data<int64_t>(value));
    case KP_FLOAT16: return real(from_half(*data<uint16_t>(value), 10));
    case KP_BFLOAT16: return real(from_half(*data<uint16_t>(value), 7));
    case KP_FLOAT32: return real(*data<float>(value));
    case KP_FLOAT64: return real(*data<double>(value));
    default: return value;
  }
  // clang-format on
}

inline kp_value scalar_argument(const kp_call& call, int position, bool whole) {
  if (position < 0 || position >= call.argument_count)
    throw std::out_of_range("the op has no such parameter");
  const kp_value value = as_scalar(argument(call, position));
  if (value.kind == KP_INTEGER || (value.kind == KP_REAL && !whole)) return value;
  const char* const kinds[] = {"None", "an array", "", "a float", "a string", "another kind of object"};
  throw std::invalid_argument(std::string(call.names[position]) + " must be " +
                              (whole ? "an integer" : "a real number") + ", not " + kinds[value.kind]);
}

}  // namespace detail

// A scalar argument, also if it came as an array of no dimensions. Anything else fails the call.
inline int64_t integer(const kp_call& call, int position) {
  return detail::scalar_argument(call, position, /*whole=*/true).integer;
}
inline double real(const kp_call& call, int position) {
  return detail::scalar_argument(call, position, /*whole=*/false).real;
}

// Memory that the thread reuses from call to call, aligned to 64 bytes and not cleared.
class Scratch {
 public:
  explicit Scratch(size_t bytes) : data_(indirect::acquire_scratch(bytes)) {
    if (!data_) throw std::bad_alloc();
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { indirect::release_scratch(); }

  template <class T>
  T* as() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_;
};

// Runs task(0) to task(count - 1) on at most `threads` threads, and rethrows the first exception.
template <class Task>
void parallel_for(Index count, int threads, const Task& task) {
  struct State {
    const Task& task;
    std::atomic<bool> failed{false};
    std::exception_ptr error = nullptr;
  } state{task};
  const auto run_one = [](void* opaque, Index index) {
    State& shared = *static_cast<State*>(opaque);
    try {
      if (!shared.failed.load(std::memory_order_relaxed)) shared.task(index);
    } catch (...) {
      if (!shared.failed.exchange(true)) shared.error = std::current_exception();
    }
  };
  indirect::parallel_for(count, threads, run_one, &state);
  if (state.error) std::rethrow_exception(state.error);
}

// Gives a function the C interface, which no exception may cross.
template <kp_status (*function)(const kp_call&)>
kp_status entry(const kp_call* call) noexcept {
  try {
    return function(*call);
  } catch (...) {
    return indirect::report_current_exception();
  }
}

constexpr kp_kernel for_each_target(kp_kernel fields) {
  if (!fields.targets) fields.targets = "";
  return fields;
}

// A link in the list of this module's kernels.
struct Declaration {
  explicit Declaration(const kp_kernel& fields) : kernel(fields), next(first) { first = this; }

  inline static const Declaration* first = nullptr;
  const kp_kernel kernel;
  const Declaration* const next;
};

[[gnu::cold, gnu::format(printf, 4, 5)]] inline void log(kp_log_level level, const char* file, int line,
                                                         const char* format, ...) {
  char message[1024];
  va_list values;
  va_start(values, format);
  std::vsnprintf(message, sizeof message, format, values);
  va_end(values);
  indirect::log(level, file, line, message);
}

inline const kp_kernel* declared_kernel(int index) {
  const Declaration* link = Declaration::first;
  while (link && index--) link = link->next;
  return link ? &link->kernel : nullptr;
}

inline constexpr kp_plugin plugin{sizeof(kp_plugin), KP_INTERFACE_VERSION,
                                  [](const kp_host* given) { host = given; }, declared_kernel};

}  // namespace kp

#pragma GCC visibility pop

#if defined(_WIN32)
#define KP_EXPORT __attribute__((dllexport, used))
#else
#define KP_EXPORT __attribute__((visibility("default"), used))
#endif

extern "C" KP_EXPORT inline const kp_plugin* kernelpick_plugin() { return &kp::plugin; }

#define KP_JOIN_TOKENS(a, b) a##b
#define KP_JOIN(a, b) KP_JOIN_TOKENS(a, b)

// In a section of their own, declarations can be read from a library that this CPU cannot load.
#if defined(__ELF__)
#define KP_DECLARATIONS __attribute__((section("kernelpick_kernels"), used))
#else
#define KP_DECLARATIONS
#endif

#define KP_DECLARE(name, ...)                                            \
  KP_DECLARATIONS static kp_kernel KP_JOIN(name, _fields) = __VA_ARGS__; \
  static const ::kp::Declaration name(KP_JOIN(name, _fields))

// Declares a kernel, with the fields of kp_kernel as designated initialisers, in their order.
#define KP_KERNEL(...) KP_DECLARE(KP_JOIN(kp_kernel_, __COUNTER__), {.size = sizeof(kp_kernel), __VA_ARGS__})

// Declares one for each target, with that target's needs. The whole file is then compiled once for each.
#define KP_KERNEL_FOR_EACH_TARGET(...)         \
  KP_DECLARE(KP_JOIN(kp_kernel_, __COUNTER__), \
             ::kp::for_each_target({.size = sizeof(kp_kernel), __VA_ARGS__}))

// printf-style records for Python's logger "kernelpick". The values are not evaluated when it is off.
#define KP_LOG(level, ...)                                                  \
  do {                                                                      \
    if (level >= __atomic_load_n(&::kp::host->log_level, __ATOMIC_RELAXED)) \
      ::kp::log(level, __FILE__, __LINE__, __VA_ARGS__);                    \
  } while (false)
#define KP_LOG_DEBUG(...) KP_LOG(KP_DEBUG, __VA_ARGS__)
#define KP_LOG_INFO(...) KP_LOG(KP_INFO, __VA_ARGS__)
#define KP_LOG_WARNING(...) KP_LOG(KP_WARNING, __VA_ARGS__)

#endif  // KERNELPICK_KERNEL_H_
