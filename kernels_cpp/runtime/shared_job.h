// A parallel-for's tasks, for the threads of another library's pool to share.
#pragma once

#include <algorithm>
#include <atomic>

#include "runtime/context.h"

namespace kp::runtime {

// Each thread starts on a run of tasks of its own, and then helps with the others'. So it gets the same part
// of each layer in turn, whose input it has just written, and which is still in its own cache.
class SharedJob {
 public:
  SharedJob(ptrdiff_t count, int threads, Task task, void* state)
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

  const Task task_;
  void* const state_;
  const int run_count_;
  Run runs_[kMostRuns];
};

}  // namespace kp::runtime
