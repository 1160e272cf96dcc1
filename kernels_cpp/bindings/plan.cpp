#include "bindings/plan.h"

#include <unordered_set>
#include <utility>

#include "runtime/memory.h"

namespace kp::bindings {
namespace {

constexpr size_t kMaxPlans = 4096;

// Below this many elements in all, a call takes little longer than handing the GIL over would.
constexpr double kTinyCall = 8192;

// The fields of registry.plan.Plan that C++ reads.
enum Field {
  kShape,
  kStrides,
  kDtype,
  kTargets,
  kUsed,
  kCasts,
  kSpeltOut,
  kPacked,
  kPackedSlots,
  kUnpack,
  kThreads,
  kSpin
};

struct AllCaches {
  std::unordered_set<PlanCache*> members;
  size_t plans = 0;
  uint64_t epoch = 0;
};
AllCaches& all = *new AllCaches;  // never destroyed: an op may outlive static destructors

Plan::Step step_of(py::handle target, py::handle used) {
  if (PyCallable_Check(target.ptr())) return {nullptr, target.ptr()};
  Plan::Step step{target.cast<const kp_kernel*>()};
  for (py::handle kernels : used) {
    std::vector<const kp_kernel*>& chain = step.chains.emplace_back();
    for (py::handle kernel : kernels) chain.push_back(kernel.cast<const kp_kernel*>());
    chain.push_back(nullptr);
    step.used.push_back(chain.data());
  }
  return step;
}

}  // namespace

Plan::Plan(py::object plan, const Values& values)
    : source(std::move(plan)), casts(values.size()), spelt_out(values.size()) {
  const auto field = [&](Field index) { return py::handle(PyTuple_GET_ITEM(source.ptr(), index)); };
  double elements = 1;
  for (py::handle size : field(kShape)) elements *= shape.emplace_back(size.cast<npy_intp>());
  for (size_t slot = 0; slot < values.size(); ++slot) {
    if (PyArray_Check(values[slot])) elements += PyArray_SIZE(as_array(values[slot]));
  }
  release_gil = elements >= kTinyCall;

  dtype = reinterpret_cast<PyArray_Descr*>(field(kDtype).ptr());
  for (py::handle stride : field(kStrides)) strides.push_back(stride.cast<npy_intp>());
  const py::list used = py::reinterpret_borrow<py::list>(field(kUsed));
  steps.reserve(used.size());
  for (py::handle target : field(kTargets)) steps.push_back(step_of(target, used[steps.size()]));
  for (auto [slot, value] : py::reinterpret_borrow<py::dict>(field(kSpeltOut)))
    spelt_out.at(slot.cast<size_t>()) = value.ptr();
  for (auto [slot, type] : py::reinterpret_borrow<py::dict>(field(kCasts))) {
    casts.at(slot.cast<size_t>()) = reinterpret_cast<PyArray_Descr*>(type.ptr());
  }
  if (!field(kPacked).is_none()) packed = field(kPacked).cast<const runtime::Buffer&>().data();
  for (py::handle slot : field(kPackedSlots)) packed_slots |= uint32_t{1} << slot.cast<int>();
  if (!field(kUnpack).is_none()) unpack = field(kUnpack).ptr();
  threads = field(kThreads).cast<int>();
  spin = field(kSpin).cast<bool>();
}

PlanCache::PlanCache() { all.members.insert(this); }

PlanCache::~PlanCache() {
  all.members.erase(this);
  clear();
}

std::shared_ptr<const Plan> PlanCache::find(std::string_view key) {
  if (!last_ || last_->first != key) {
    const auto found = plans_.find(key);
    if (found == plans_.end()) return nullptr;
    last_ = &*found;
  }
  return last_->second;
}

void PlanCache::insert(std::string_view key, std::shared_ptr<const Plan> plan, uint64_t planned_in) {
  if (planned_in != all.epoch) return;
  all.plans += plans_.try_emplace(std::string(key), std::move(plan)).second;
  if (all.plans >= kMaxPlans) forget_all();
}

PlanCache::Map PlanCache::take() {
  all.plans -= plans_.size();
  last_ = nullptr;
  return std::exchange(plans_, {});
}

void PlanCache::clear() { take(); }

int PlanCache::traverse(visitproc visit, void* arg) const {
  for (const auto& [key, plan] : plans_) Py_VISIT(plan->source.ptr());
  return 0;
}

uint64_t PlanCache::epoch() { return all.epoch; }

void PlanCache::forget_all() {
  ++all.epoch;
  std::vector<Map> dropped;
  for (PlanCache* cache : all.members) {
    if (!cache->plans_.empty()) dropped.push_back(cache->take());
  }
}

}  // namespace kp::bindings
