#include "ops/matmul/driver.h"

#include "ops/matmul/task.h"
#include <cstdlib>

namespace kp::matmul {
namespace {

inline long TUNE(const char* name, long fallback) { const char* v = getenv(name); return v ? atol(v) : fallback; }

// Bounds a task's scratch memory.
constexpr Index kTallestTask = 2048;

// Multiply-adds that pay for one more thread. A product of few rows waits for memory, and counts as taller.
constexpr double kWorkPerThread = 1 << 18;
constexpr Index kFewestRows = 4;

// The size of a task.
struct Cut {
  Index height, width;
};

Cut cut_for(int threads, const Batch& batch, const Micro& micro, const Blocking& blocking) {
  const Product& product = batch.first();
  Cut cut{even_part(product.m, kTallestTask, micro.rows), even_part(product.n, blocking.widest_task, micro.panel)};
  if (threads == 1) return cut;
  const Index wanted = divide_up(threads * TUNE("TT", 4), batch.count());
  cut.width = std::min(cut.width, round_up(divide_up(product.n, wanted), micro.panel));
  return cut;
}

}  // namespace

void run(const Batch& batch, const Micro& micro, Path path, int threads) {
  const Product& first = batch.first();
  if (first.m == 0 || first.n == 0 || batch.count() == 0) return;
  const Blocking blocking = choose_blocking(first, micro, path);
  const double work = double(batch.count()) * std::max(first.m, kFewestRows) * first.n * first.k;
  threads = static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, threads));
  const Cut cut = cut_for(threads, batch, micro, blocking);
  const Index down = divide_up(first.m, cut.height), across = divide_up(first.n, cut.width), tasks = batch.count() * down * across;
  KP_LOG_DEBUG("%td x %td x %td in layers of %td; tasks: %td, threads: %d", first.m, first.k, first.n, blocking.depth, tasks, threads);
  if (tasks == 1) return compute(first, micro, blocking, {0, 0, first.m, first.n});

  parallel_for(tasks, threads, [&](Index task) {
    const Index row = task / across % down * cut.height, column = task % across * cut.width;
    const Rectangle area{row, column, std::min(cut.height, first.m - row), std::min(cut.width, first.n - column)};
    compute(batch[task / (down * across)], micro, blocking, area);
  });
}

}  // namespace kp::matmul
