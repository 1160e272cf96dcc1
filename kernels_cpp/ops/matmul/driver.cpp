#include "ops/matmul/driver.h"

#include "ops/matmul/task.h"

namespace kp::matmul {
namespace {

// Bounds a task's scratch memory, together with Blocking::widest_task.
constexpr Index kTallestTask = 1024;

// Multiply-adds that pay for one more thread, and for one more task. A product of few rows waits for memory,
// and counts as taller.
constexpr double kWorkPerThread = 1 << 17, kWorkPerTask = 1 << 20;

// Tasks go to threads as they come free, so a slow core holds up only a small one.
constexpr Index kTasksPerThread = 8;

// The columns that pay for a task's own copy of `a`, or for fetching it from beyond L2.
constexpr Index kColumnsPerReading = 384;

bool is_costly_to_read_again(const Product& product, const Blocking& blocking) {
  return blocking.copies_a || product.a.dtype != KP_FLOAT32 || product.a.column_step != 1 ||
         double(product.m) * product.k * sizeof(float) > host->l2_bytes / 2;
}

// An axis in `parts` nearly equal runs of whole units.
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

// Threads split rows and columns, never depth. Rows go first where that copies nothing twice.
void share_out(Split& down, Split& across, int threads, Index products, double work, const Product& product,
               const Blocking& blocking) {
  double worthwhile = work / kWorkPerTask;
  if (blocking.copies_b && is_costly_to_read_again(product, blocking))
    worthwhile = std::min<double>(worthwhile, products * down.parts * product.n / kColumnsPerReading);
  const Index tasks_each = static_cast<Index>(std::clamp<double>(worthwhile / threads, 1, kTasksPerThread));
  const Index wanted = divide_up(threads * tasks_each, products);
  if (!blocking.copies_b) down.refine(wanted, blocking.height);
  const Index most_across = blocking.wide_tasks ? divide_up(threads, products) : wanted;
  across.refine(round_up(std::max(across.parts, divide_up(most_across, down.parts)),
                         down.parts * products > 1 ? 1 : threads),
                across.unit);
  if (!blocking.wide_tasks) down.refine(divide_up(wanted, across.parts), 4 * down.unit);
}

// A matrix times a vector, as that vector times the transposed matrix: the paths stream only `b`.
Product turned(const Product& product) {
  Product turned = product;
  std::swap(turned.m, turned.n);
  turned.a = {product.b.data, product.b.dtype, 1, product.packed ? 1 : product.b.row_step};
  turned.b = product.a.transposed();
  turned.addend = product.addend.transposed();
  turned.out.row_step = turned.n;
  turned.packed = false;
  return turned;
}

}  // namespace

void run(const Batch& batch, const Micro& micro, Path path, int threads) {
  const bool by_vector = batch.first().n == 1 && batch.first().m > 1;
  const bool turns =
      by_vector && (path == Path::kDots || (path == Path::kRows && batch.first().a.column_step != 1));
  const Product first = turns ? turned(batch.first()) : batch.first();
  if (first.m == 0 || first.n == 0 || batch.count() == 0) return;
  const Blocking blocking = choose_blocking(first, micro, path);
  const double work = double(batch.count()) * std::max<Index>(first.m, kFewRows) * first.n * first.k;
  threads = static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, threads));

  Split down{first.m, micro.rows, divide_up(first.m, kTallestTask)};
  Split across{first.n, micro.panel, divide_up(first.n, blocking.widest_task)};
  if (threads > 1) share_out(down, across, threads, batch.count(), work, first, blocking);
  const Index tasks = batch.count() * down.parts * across.parts;
  KP_LOG_DEBUG("%td x %td x %td in layers of %td; tasks: %td, threads: %d", first.m, first.k, first.n,
               blocking.depth, tasks, threads);
  if (tasks == 1) return compute(first, micro, blocking, {0, 0, first.m, first.n});

  parallel_for(tasks, threads, [&](Index task) {
    const Index i = task / across.parts % down.parts, j = task % across.parts;
    const Index row = down.start(i), column = across.start(j);
    const Product product = batch[task / (down.parts * across.parts)];
    compute(turns ? turned(product) : product, micro, blocking,
            {row, column, down.start(i + 1) - row, across.start(j + 1) - column});
  });
}

}  // namespace kp::matmul
