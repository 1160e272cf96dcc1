#include "providers/onnxruntime/host_pool.h"

#include <algorithm>
#include <atomic>

#include "runtime/pool.h"

namespace kp::ort {
namespace {

// Each thread starts on a run of tasks of its own, and then helps with the others'. So it gets the same part
// of each layer in turn, whose input it has just written, and which is still in its own cache.
class Job {
 public:
  Job(ptrdiff_t count, int threads, runtime::Task task, void* state)
      : task_(task), state_(state), run_count_(std::min(threads, kMostRuns)) {
    for (int run = 0; run < run_count_; ++run) {
      runs_[run].next.store(count * run / run_count_, std::memory_order_relaxed);
      runs_[run].end = count * (run + 1) / run_count_;
    }
  }

  void work(size_t thread) {
    for (int turn = 0; turn < run_count_; ++turn) {
      Run& run = runs_[(thread + turn) % run_count_];
      while (run.next.load(std::memory_order_relaxed) < run.end) {
        const ptrdiff_t index = run.next.fetch_add(1, std::memory_order_relaxed);
        if (index < run.end) task_(state_, index);
      }
    }
  }

 private:
  static constexpr int kMostRuns = 32;
  struct alignas(64) Run {
    std::atomic<ptrdiff_t> next;
    ptrdiff_t end;
  };

  const runtime::Task task_;
  void* const state_;
  const int run_count_;
  Run runs_[kMostRuns];
};

void parallel_for(void* opaque, ptrdiff_t count, int threads, runtime::Task task, void* state) {
  const HostPool& pool = *static_cast<const HostPool*>(opaque);
  Job job(count, threads, task, state);
  const auto work = [](void* it, size_t thread) { static_cast<Job*>(it)->work(thread); };
  if (Status* status = pool.api.KernelContext_ParallelFor(pool.context, work, threads, 0, &job)) {
    pool.api.ReleaseStatus(status);
    job.work(0);
  }
}

}  // namespace

// A provider cannot keep ONNX Runtime's workers from spinning, so the efficient mode leaves them asleep.
runtime::Environment HostPool::environment(const bindings::Bound& bound, runtime::Sink* sink) {
  if (!bound.spin) return runtime::on_own_pool(bound.threads, /*spin=*/false, sink);
  return {parallel_for, this, bound.threads, sink};
}

}  // namespace kp::ort
