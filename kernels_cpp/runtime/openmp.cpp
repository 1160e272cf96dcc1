#include "runtime/openmp.h"

#include "runtime/shared_job.h"

namespace kp::runtime {
namespace {

void run_on_team(void* opaque, ptrdiff_t count, int threads, Task task, void* state) {
  struct Team {
    const OpenMp& openmp;
    int threads;
    SharedJob job;
  } team{*static_cast<const OpenMp*>(opaque), threads, SharedJob(count, threads, task, state)};
  const auto work = [](void* shared) {
    Team& it = *static_cast<Team*>(shared);
    if (const int thread = it.openmp.thread_number(); thread < it.threads) it.job.work(thread);
  };
  // The team keeps its usual size, since GNU's runtime ends the threads that a smaller one leaves out.
  team.openmp.parallel(work, &team, /*threads=*/0, /*flags=*/0);
}

}  // namespace

Environment on_openmp(const OpenMp& openmp, int threads, Sink* sink) {
  return {run_on_team, const_cast<OpenMp*>(&openmp), threads, sink};
}

}  // namespace kp::runtime
