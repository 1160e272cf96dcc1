// A call's signature as bytes: two calls with one key can share a plan.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "bindings/python.h"

namespace kp::bindings {

class Key {
 public:
  // Adds an array's type and geometry, or a plain value with its type. Returns false, having added
  // nothing, for any other object.
  bool add(PyObject* value) {
    if (value == Py_None) return push(kNone), true;
    const size_t before = size_;
    if (add_other(value, 0)) return true;
    size_ = before;
    return false;
  }

  void add_flag(bool flag) { push(flag ? kTrue : kFalse); }

  // For a call with a value that no key can describe. It is planned afresh every time.
  void spoil() { spoilt_ = true; }
  bool usable() const { return !spoilt_; }

  std::string_view bytes() const { return {reinterpret_cast<const char*>(words_), size_ * sizeof *words_}; }

 private:
  // The low byte of a value's first word. The rest of that word says how many words follow.
  enum Tag : uint64_t { kNone, kFalse, kTrue, kInteger, kReal, kText, kTuple, kArray, kNumpyScalar };
  static constexpr size_t kCapacity = 512;

  bool add_other(PyObject* value, int depth);
  bool add_array(PyArrayObject* array);
  bool add_numpy_scalar(PyObject* value);
  void push_bytes(const void* data, size_t count);
  void push(uint64_t word) {
    if (size_ == kCapacity) return spoil();
    words_[size_++] = word;
  }

  size_t size_ = 0;
  bool spoilt_ = false;
  uint64_t words_[kCapacity];
};

}  // namespace kp::bindings
