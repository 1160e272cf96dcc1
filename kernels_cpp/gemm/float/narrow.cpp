#include "gemm/float/narrow.h"

#include "base/multiples.h"
#include "gemm/float/blocking.h"

namespace kp::gemm::floats {
namespace {

constexpr Index kMostColumns = 64;

// A piece is what one call of the micro-kernel computes: some whole products, or some rows of one. Its operands
// are about this many floats, so they stay in L1 while each of its tiles passes over them.
constexpr Index kPieceFloats = 4096;

// A piece of one product has a multiple of this many rows, which fill whole tiles and whole vectors.
constexpr Index kRowUnit = kWidestVector;

// The multiply-adds of whole vectors that justify one more thread.
constexpr double kWorkPerThread = 1 << 14;
constexpr Index kTasksPerThread = 4;

// Matrices that lie `next` elements apart.
struct Matrices {
  Matrix first;
  Index count, rows, columns, next;

  Index size() const { return count * rows * columns; }
  bool dense() const {
    return (columns == 1 || first.column_stride == 1) && (rows == 1 || first.row_stride == columns) &&
           (count == 1 || next == rows * columns);
  }
};

template <class T>
void gather(const Matrices& from, void* to) {
  const Index each = from.rows * from.columns;
  for (Index row = 0; row < from.rows; ++row) {
    for (Index column = 0; column < from.columns; ++column) {
      const T* source = static_cast<const T*>(from.first.from(row, column).data);
      T* target = static_cast<T*>(to) + row * from.columns + column;
      for (Index i = 0, count = from.count, next = from.next; i < count; ++i) target[i * each] = source[i * next];
    }
  }
}

// Pieces do not depend on the thread count, so that cannot change the rounding.
class Pieces {
 public:
  Pieces(const Product& product, const Batch::Axis& axis, const Microkernels& microkernels)
      : axis_(axis), microkernels_(microkernels), kc_(even_part(product.k, kMaxKc, 16)) {
    const Index m = product.m, n = product.n, each = m * (kc_ + n) + kc_ * n;
    const bool fits = each * axis.size <= kPieceFloats;  // which spares a tiny call the divisions
    count_ = fits ? axis.size : std::clamp<Index>(kPieceFloats / each, 1, axis.size);
    if (m * n == 1 && !fits) count_ = std::min(round_up(count_, kRowUnit), axis.size);
    rows_ = fits || count_ > 1 ? m : std::min(m, round_up(kPieceFloats / (kc_ + n), kRowUnit));
    down_ = fits ? 1 : divide_up(m, rows_);
    total_ = fits ? 1 : down_ * divide_up(axis.size, count_);
  }

  Index total() const { return total_; }

  // Computes the pieces from `first` to `last`, of the products along the axis that start with `product`.
  void compute(const Product& product, Index first, Index last) const {
    const bool in_place = product.a.dtype == KP_FLOAT32 && reads_in_place(product.b);
    if (in_place && product.out.dtype == KP_FLOAT32) return compute(product, first, last, nullptr);
    const Scratch scratch((room(rows_, kc_) + room(kc_, product.n) + room(rows_, product.n)) * sizeof(float));
    compute(product, first, last, scratch.as<float>());
  }

 private:
  static bool reads_in_place(const Matrix& b) { return b.dtype == KP_FLOAT32 && b.column_stride == 1; }

  // For an operand in float32, and behind it the same gathered in half precision.
  Index room(Index rows, Index columns) const { return 2 * round_up(count_ * rows * columns, kWidestVector); }

  // Copies into dense, row-major float32 matrices.
  Stack<const float> stage(Matrices from, float* to) const {
    if (from.next == 0) from.count = 1;
    if (from.first.dtype == KP_FLOAT32) {
      gather<float>(from, to);
    } else {
      void* halves = from.first.data;
      if (!from.dense()) gather<uint16_t>(from, halves = to + round_up(from.size(), kWidestVector));
      microkernels_.widen({halves, from.first.dtype, 0, 1}, 1, from.size(),
                          {to, KP_FLOAT32, 0, microkernels_.nr});
    }
    return {to, from.columns, from.next ? from.rows * from.columns : 0};
  }

  void compute(const Product& product, Index first, Index last, float* scratch) const {
    for (Index piece = first; piece < last; ++piece) {
      const Index start = piece ? piece / down_ * count_ : 0, top = piece ? piece % down_ * rows_ : 0;
      compute_piece(product, start, std::min(count_, axis_.size - start), top, std::min(rows_, product.m - top),
                    scratch);
    }
  }

  void compute_piece(const Product& product, Index start, Index count, Index top, Index rows,
                     float* scratch) const {
    const Index n = product.n;
    const Matrix out = product.out.offset(start * axis_.out_stride).from(top, 0);
    NarrowBlock block{.count = count, .rows = rows, .columns = n, .alpha = product.alpha};
    block.c = out.dtype == KP_FLOAT32 ? Stack<float>{static_cast<float*>(out.data), n, axis_.out_stride}
                                      : Stack<float>{scratch + room(rows_, kc_) + room(kc_, n), n, rows * n};
    if (product.addend.data)
      block.addend = {static_cast<const float*>(product.addend.from(top, 0).data), product.addend.row_stride, 0};
    for (Index k0 = 0; k0 < product.k; k0 += kc_) {
      block.depth = std::min(kc_, product.k - k0);
      const Matrix a = product.a.offset(start * axis_.a_stride).from(top, k0);
      const Matrix b = product.b.offset(start * axis_.b_stride).from(k0, 0);
      block.a_column_stride = a.dtype == KP_FLOAT32 ? a.column_stride : 1;
      block.a = a.dtype == KP_FLOAT32
                    ? Stack<const float>{static_cast<const float*>(a.data), a.row_stride, axis_.a_stride}
                    : stage({a, count, rows, block.depth, axis_.a_stride}, scratch);
      block.b = reads_in_place(b)
                    ? Stack<const float>{static_cast<const float*>(b.data), b.row_stride, axis_.b_stride}
                    : stage({b, count, block.depth, n, axis_.b_stride}, scratch + room(rows_, kc_));
      microkernels_.narrow(block);
      block.addend = {block.c.data, block.c.row_stride, block.c.next};
    }
    if (out.dtype == KP_FLOAT32 && product.activation == Activation::kNone) return;
    const Index runs = axis_.out_stride == rows * n ? 1 : count;
    microkernels_.finish({block.c.data, KP_FLOAT32, block.c.next, 1}, runs, count / runs * rows * n,
                         product.activation, {out.data, out.dtype, axis_.out_stride, 1});
  }

  const Batch::Axis axis_;
  const Microkernels& microkernels_;
  const Index kc_;
  Index count_, rows_;  // of a piece
  Index down_, total_;  // the pieces of one product, and of all along the axis
};

// A prepacked `b` of one panel is a row-major matrix.
Product unpacked(Product product) {
  if (product.packed) product.b.row_stride = product.n, product.b.column_stride = 1;
  return product;
}

void run_along(const Batch::Axis& axis, const Batch& others, const Microkernels& microkernels, int threads) {
  const Product& first = others.first();
  const Pieces pieces(first, axis, microkernels);
  const Index each = pieces.total(), total = each * others.count();
  if (total == 1) return first.packed ? pieces.compute(unpacked(first), 0, 1) : pieces.compute(first, 0, 1);

  const double vectors = first.n == 1 ? 0.25 : double(divide_up(first.n, microkernels.lanes));
  const double work = double(axis.size) * others.count() * first.m * first.k * vectors;
  threads = static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, threads));
  const Index per_task = threads == 1 ? total : divide_up(total, threads * kTasksPerThread);
  parallel_for(divide_up(total, per_task), threads, [&](Index task) {
    const Index end = std::min(total, (task + 1) * per_task);
    for (Index at = task * per_task, count; at < end; at += count) {
      count = std::min(end - at, each - at % each);
      pieces.compute(unpacked(others[at / each]), at % each, at % each + count);
    }
  });
}

}  // namespace

bool suits_narrow(const Product& product, const Microkernels& microkernels) {
  const Matrix& addend = product.addend;
  return product.k > 0 && product.n <= (product.packed ? microkernels.nr : kMostColumns) &&
         (!addend.data || (product.beta == 1 && (addend.column_stride == 1 || product.n == 1)));
}

void run_narrow(const Batch& batch, const Microkernels& microkernels, int threads) {
  if (batch.count() == 1) return run_along({1, 0, 0, 1}, batch, microkernels, threads);
  Batch others = batch;
  const Batch::Axis axis = others.take_longest_axis();
  run_along(axis, others, microkernels, threads);
}

}  // namespace kp::gemm::floats
