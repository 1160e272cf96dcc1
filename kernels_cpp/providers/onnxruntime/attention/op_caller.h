// Calls an op on views that a node works out anew in each run. _op_caller.py is the other half.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "bindings/bound.h"
#include "providers/onnxruntime/attention/tensors.h"
#include "providers/onnxruntime/gil.h"
#include "providers/onnxruntime/host_pool.h"

namespace kp::ort {

// One for each op in a session. A plan goes by the arguments' shapes, whatever their strides, and may hold
// for a range of sizes along one axis, such as a cache's.
class OpCaller {
 public:
  // Of the argument at this place in the op's signature.
  struct Axis {
    int slot, axis;
  };

  // It needs the GIL.
  explicit OpCaller(py::object in_python) : python_(std::move(in_python)) {}

  // The `growing` axes are those whose size may differ from run to run, all alike. Integers are part of
  // the plan, and one of the type KP_BOOL is a flag. Real numbers are data.
  void call(std::span<const kp_value> arguments, std::span<const Axis> growing, const View& result,
            HostPool pool);

 private:
  struct Entry {
    std::vector<int64_t> key;
    Index rows;
    uint64_t epoch;                        // the plan cache's, when planning began
    std::optional<bindings::Bound> bound;  // none if only Python can run the call
  };

  std::shared_ptr<const Entry> entry_for(std::span<const kp_value> arguments, std::span<const Axis> growing);

  const Reference python_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const Entry>> entries_;  // the newest last
};

}  // namespace kp::ort
