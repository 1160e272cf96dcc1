#include "providers/onnxruntime/host_pool.h"

#include "runtime/pool.h"
#include "runtime/shared_job.h"

namespace kp::ort {
namespace {

void parallel_for(void* opaque, ptrdiff_t count, int threads, runtime::Task task, void* state) {
  const HostPool& pool = *static_cast<const HostPool*>(opaque);
  runtime::SharedJob job(count, threads, task, state);
  const auto work = [](void* it, size_t thread) { static_cast<runtime::SharedJob*>(it)->work(thread); };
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
