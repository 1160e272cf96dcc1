// Python's decision for one signature, and the cache that remembers it.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "bindings/arguments.h"
#include "kernelpick/abi.h"

namespace kp::bindings {

// A registry.plan.Plan in the form that a call needs. `source` owns every object named here.
struct Plan {
  struct Step {
    const kp_kernel* native;  // or null, for
    PyObject* python;         // a function of the tuple of values
    std::vector<std::vector<const kp_kernel*>> chains;
    std::vector<const kp_kernel* const*> used;  // points into `chains`
  };

  Plan(py::object source, const Values& values);

  py::object source;
  std::vector<npy_intp> shape;
  std::vector<npy_intp> strides;  // of the result; empty for C order
  PyArray_Descr* dtype;
  std::vector<Step> steps;            // the kernels to try, in order
  std::vector<PyArray_Descr*> casts;  // for each slot, the type that C++ kernels get, or null
  std::vector<PyObject*> spelt_out;   // for each slot, what C++ kernels get instead, or null
  void* packed = nullptr;
  uint32_t packed_slots = 0;   // a bit for each argument that `packed` stands for
  PyObject* unpack = nullptr;  // turns the values into ones with real weights, if the kernels need that
  int threads;
  bool spin;
  bool release_gil;
};

// The caches of all ops share one bound, and are emptied together when they reach it. The GIL guards
// them. Dropping a plan can run Python code, so a plan is taken out of its map before it is dropped.
class PlanCache {
 public:
  PlanCache();
  PlanCache(const PlanCache&) = delete;
  ~PlanCache();

  std::shared_ptr<const Plan> find(std::string_view key);

  // `planned_in` is the epoch in which planning began. A plan from an earlier one is not kept.
  void insert(std::string_view key, std::shared_ptr<const Plan> plan, uint64_t planned_in);

  void clear();
  int traverse(visitproc visit, void* arg) const;

  static uint64_t epoch();
  static void forget_all();

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  using Map = std::unordered_map<std::string, std::shared_ptr<const Plan>, Hash, std::equal_to<>>;

  Map take();

  Map plans_;
  const Map::value_type* last_ = nullptr;  // a loop repeats its call, and need not hash
};

}  // namespace kp::bindings
