#include "gemm/float/driver.h"

#include "gemm/float/narrow.h"
#include "gemm/float/task.h"

namespace kp::gemm::floats {
namespace {

// Bounds a task's scratch memory, together with Blocking::widest_task.
constexpr Index kTallestTask = 1024;

// The multiply-adds that justify one more thread, and one more task. A product of few rows is memory-bound,
// so it counts as having kFewRows.
constexpr double kWorkPerThread = 1 << 17, kWorkPerTask = 1 << 20;

// Threads take tasks as they come free. With several each, a slow core delays only a small part of the work.
constexpr Index kTasksPerThread = 8;

// The columns that a task needs to repay its own copy of `a`, or reading `a` from beyond L2.
constexpr Index kColumnsPerReading = 384;

// Products that share `b` are stacked into one unless each has this many rows, which repay reading `b` again.
constexpr Index kRowsWithoutStacking = 256;

bool is_costly_to_read_again(const Product& product, const Blocking& blocking) {
  return blocking.copies_a || product.a.dtype != KP_FLOAT32 || product.a.column_stride != 1 ||
         double(product.m) * product.k * sizeof(float) > host->l2_bytes / 2;
}

// An axis cut into `parts` nearly equal ranges, each a whole number of units.
struct Split {
  Index size, unit, parts;

  Index units() const { return divide_up(size, unit); }
  Index start(Index part) const {
    return std::min(size, (part * (units() / parts) + std::min(part, units() % parts)) * unit);
  }
  void refine(Index wanted, Index smallest) {
    parts = std::max(parts, std::min(wanted, units() / divide_up(smallest, unit)));
  }
};

// Threads split m and n, never k. They split m first, unless each would then pack the same `b`.
void share_out(Split& down, Split& across, int threads, Index products, double work, const Product& product,
               const Blocking& blocking) {
  double worthwhile = work / kWorkPerTask;
  if (blocking.copies_b && is_costly_to_read_again(product, blocking))
    worthwhile = std::min<double>(worthwhile, products * down.parts * product.n / kColumnsPerReading);
  const Index tasks_each = static_cast<Index>(std::clamp<double>(worthwhile / threads, 1, kTasksPerThread));
  const Index wanted = divide_up(threads * tasks_each, products);
  if (!blocking.copies_b) down.refine(wanted, blocking.mc);
  const Index most_across = blocking.wide_tasks ? divide_up(threads, products) : wanted;
  across.refine(round_up(std::max(across.parts, divide_up(most_across, down.parts)),
                         down.parts * products > 1 ? 1 : threads),
                across.unit);
  if (!blocking.wide_tasks) down.refine(divide_up(wanted, across.parts), 4 * down.unit);
}

void run_blocked(const Batch& batch, const Microkernels& microkernels, Path path, int threads) {
  const Product& first = batch.first();
  const Blocking blocking = choose_blocking(first, microkernels, path);
  const double work = double(batch.count()) * std::max<Index>(first.m, kFewRows) * first.n * first.k;
  threads = static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, threads));

  Split down{first.m, microkernels.mr, divide_up(first.m, kTallestTask)};
  Split across{first.n, microkernels.nr, divide_up(first.n, blocking.widest_task)};
  if (threads > 1) share_out(down, across, threads, batch.count(), work, first, blocking);
  const Index tasks = batch.count() * down.parts * across.parts;
  KP_LOG_DEBUG("%td x %td x %td with KC %td; tasks: %td, threads: %d", first.m, first.k, first.n, blocking.kc,
               tasks, threads);
  if (tasks == 1) return compute(first, microkernels, blocking, {0, 0, first.m, first.n});

  // Small products are handed out several at a time.
  const Index at_once = threads == 1 ? tasks : std::max<Index>(tasks / (threads * kTasksPerThread * 4), 1);
  parallel_for(divide_up(tasks, at_once), threads, [&](Index run) {
    for (Index task = run * at_once; task < std::min(tasks, (run + 1) * at_once); ++task) {
      const Index i = task / across.parts % down.parts, j = task % across.parts;
      const Index row = down.start(i), column = across.start(j);
      const Product product = batch[task / (down.parts * across.parts)];
      compute(product, microkernels, blocking,
              {row, column, down.start(i + 1) - row, across.start(j + 1) - column});
    }
  });
}

}  // namespace

void run(const Batch& batch, const Microkernels& microkernels, Path path, int threads) {
  const Product& first = batch.first();
  if (first.m == 0 || first.n == 0 || batch.count() == 0) return;
  if (path == Path::kNarrow && suits_narrow(first, microkernels))
    return run_narrow(batch, microkernels, threads);
  if (first.n == 1 && first.m > 1 &&
      (path == Path::kDots || (path == Path::kRows && first.a.column_stride != 1))) {
    // The paths can stream only `b`.
    Batch turned = batch;
    turned.transpose();
    return run_blocked(turned, microkernels, path, threads);
  }
  if (!batch.shares_b() || first.m >= kRowsWithoutStacking)
    return run_blocked(batch, microkernels, path, threads);
  Batch fewer = batch, stacked;
  fewer.stack_rows(stacked);
  run_blocked(fewer, microkernels, path, threads);
}

bool run_in_pairs(const Batch& batch, const Microkernels& microkernels, int threads) try {
  const auto has_lines = [](const Matrix& matrix) {
    return matrix.row_stride == 1 || matrix.column_stride == 1;
  };
  const Product& first = batch.first();
  if (first.a.dtype != KP_BFLOAT16 || first.k == 0 || !has_lines(first.a) ||
      !(first.packed || has_lines(first.b)))
    return false;
  run(batch, microkernels, Path::kBlocked, threads);
  return true;
} catch (const TooSmallForPairs&) {
  KP_LOG_DEBUG("an operand has numbers under 2^-56, so the product is computed in float32");
  return false;
}

}  // namespace kp::gemm::floats
