// A decision about one kind of call, in the form that the executor runs. It is immutable once it is shared,
// and holds no Python object, so any thread of any host can run it and drop it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernelpick/kernel.h"
#include "runtime/memory.h"

namespace kp::exec {

constexpr size_t kMaxParameters = 32, kMaxResults = 8;

// A declaration, and what ties it to its op's parameters.
struct Kernel {
  Kernel(const kp_kernel& fields, std::string kernel_name, std::vector<std::string> parameter_names);
  Kernel(const Kernel&) = delete;

  const std::string name;  // the declaration's points here, since one for each target gets a suffix
  const kp_kernel declaration;
  const std::vector<std::string> parameters;
  std::vector<const char*> names;  // the same, for kp_call
  int in_place = -1;               // the parameter that may be the first result
};

// The kernels to try for some of the calls that a kernel makes to another op.
struct Choice {
  int purpose;  // as the calling kernel numbers its kinds of call
  Index fewest_rows, most_rows;
  std::vector<std::shared_ptr<const Kernel>> candidates;
};

}  // namespace kp::exec

// The first choice that fits a call serves it.
struct kp_uses {
  std::vector<kp::exec::Choice> choices;
};

namespace kp::exec {

struct Candidate {
  std::shared_ptr<const Kernel> kernel;  // null for one that only the host can run, as in Python
  kp_uses uses;
  bool blocks_signals = false;  // see registry/selection/sme.py
};

// An argument or a result. It may be moved, but not copied, since `value` points into it.
struct Operand {
  Operand() = default;
  Operand(Operand&&) = default;

  // Takes copies of the shape, the strides and the text, and drops the address.
  explicit Operand(const kp_value& example, Index element_bytes = 0);

  kp_value value{.size = sizeof(kp_value), .kind = KP_NONE};
  Index itemsize = 0;
  bool is_constant = false;  // or else each call gives its address, or its value if it is no array
  bool is_updated = false;
  std::shared_ptr<const runtime::Buffer> memory;  // of a constant array

  // In a plan for a range of rows, this axis grows by `growth` with each further row.
  int growing_axis = -1;
  Index growth = 0;
  bool is_dense = false;  // in C order, so that the strides grow too

 private:
  std::vector<Index> sizes_;
  std::vector<char> text_;
};

// The numbers of rows that a plan holds for, less that of the call for which it was made.
struct Range {
  Index low = 0, high = 0, period = 1;

  bool has(Index more_rows) const {
    return low <= more_rows && more_rows <= high && (period == 1 || more_rows % period == 0);
  }
};

struct Plan {
  std::vector<Candidate> candidates;  // in the order in which they are tried
  std::vector<Operand> arguments, results;
  std::shared_ptr<const runtime::Buffer> packed;  // or null
  Range range;
};

}  // namespace kp::exec
