#include "gemm/float/narrow.h"

#include "base/multiples.h"
#include "gemm/float/blocking.h"
#include "gemm/float/narrow_operands.h"

namespace kp::gemm::floats {
namespace {

constexpr Index kMostColumns = 1024;

// A piece is what one call of the micro-kernel computes: some whole products, or some rows of one. Its
// operands are about this many floats, so they stay in L1 while each of its tiles passes over them.
constexpr Index kPieceFloats = 4096;

// A piece of one product has a multiple of this many rows, which fill whole tiles and whole vectors.
constexpr Index kRowUnit = kWidestVector;

// With its rows along the lanes, a piece reads a run of each column of `a`, which should be several cache
// lines. Tiles need as many rows to repay their call.
constexpr Index kLongRowUnit = 192;

// The multiply-adds of whole vectors that justify one more thread.
constexpr double kWorkPerThread = 1 << 14;
constexpr Index kTasksPerThread = 4;

// Pieces do not depend on the thread count, so that cannot change the rounding.
class Pieces {
 public:
  Pieces(const Product& product, const Batch::Axis& axis, const Microkernels& microkernels)
      : axis_(axis),
        microkernels_(microkernels),
        method_(method_for(product, microkernels.lanes)),
        a_form_(form_of_a(product, method_)),
        b_form_(form_of_b(product, method_)),
        kc_(even_part(product.k, max_kc(product), 16)) {
    const Index m = product.m, n = product.n, each = m * (kc_ + n) + kc_ * n;
    const bool fits = each * axis.size <= kPieceFloats;  // which spares a tiny call the divisions
    count_ = fits ? axis.size : std::clamp<Index>(kPieceFloats / each, 1, axis.size);
    if (m * n == 1 && !fits) count_ = std::min(round_up(count_, kRowUnit), axis.size);
    rows_ = fits || count_ > 1 ? m : std::min(m, round_up(divide_up(kPieceFloats, kc_ + n), kRowUnit));
    if (method_ == Method::kTall) count_ = 1;
    if (method_ == Method::kTall || method_ == Method::kTiles ||
        (method_ == Method::kDots && b_form_ != Form::kInPlace))
      rows_ = std::min(m, round_up(rows_, kLongRowUnit));
    down_ = rows_ == m ? 1 : divide_up(m, rows_);
    total_ = count_ == axis.size ? down_ : down_ * divide_up(axis.size, count_);
  }

  Index total() const { return total_; }

  // Computes the pieces from `first` to `last`, of the products along the axis that start with `product`.
  void compute(const Product& product, Index first, Index last) const {
    if (a_form_ == Form::kInPlace && b_form_ == Form::kInPlace && product.out.dtype == KP_FLOAT32)
      return compute(product, first, last, nullptr);
    const Scratch scratch((a_room() + b_room(product) + count_ * rows_ * product.n) * sizeof(float));
    compute(product, first, last, scratch.as<float>());
  }

 private:
  // A dot product is spread over 16 sums or more. It goes in longer runs, unless they must be copied.
  Index max_kc(const Product& product) const {
    const bool is_dot = method_ == Method::kOneColumn && product.m == 1 && axis_.out_stride == 1;
    return is_dot && a_form_ == Form::kInPlace && b_form_ == Form::kInPlace ? 16 * kMaxKc : kMaxKc;
  }

  Index a_room() const { return a_form_ == Form::kInPlace ? 0 : floats_to_stage(count_, rows_, kc_); }
  Index b_room(const Product& product) const {
    return b_form_ == Form::kInPlace ? 0 : floats_to_stage(count_, kc_, product.n);
  }

  void compute(const Product& product, Index first, Index last, float* scratch) const {
    Stager a(a_form_, scratch, microkernels_),
        b(b_form_, scratch ? scratch + a_room() : nullptr, microkernels_);
    float* const sums = scratch ? scratch + a_room() + b_room(product) : nullptr;
    for (Index piece = first; piece < last; ++piece) {
      const Index start = piece ? piece / down_ * count_ : 0, top = piece ? piece % down_ * rows_ : 0;
      compute_piece(product, start, std::min(count_, axis_.size - start), top,
                    std::min(rows_, product.m - top), a, b, sums);
    }
  }

  void compute_piece(const Product& product, Index start, Index count, Index top, Index rows,
                     Stager& a_stager, Stager& b_stager, float* sums) const {
    const Index n = product.n;
    const Matrix out = product.out.offset(start * axis_.out_stride).from(top, 0);
    NarrowBlock block{.count = count, .rows = rows, .columns = n, .alpha = product.alpha};
    block.c = out.dtype == KP_FLOAT32 ? Stack<float>{static_cast<float*>(out.data), n, axis_.out_stride}
                                      : Stack<float>{sums, n, rows * n};
    if (product.addend.data)
      block.addend = {static_cast<const float*>(product.addend.from(top, 0).data), product.addend.row_stride,
                      0};
    for (Index k0 = 0; k0 < product.k; k0 += kc_) {
      block.depth = std::min(kc_, product.k - k0);
      const Matrix a = product.a.offset(start * axis_.a_stride).from(top, k0);
      const Matrix b = product.b.offset(start * axis_.b_stride).from(k0, 0);
      const Staged its_a = a_stager.read({a, count, rows, block.depth, axis_.a_stride});
      const Staged its_b = b_stager.read({b, count, block.depth, n, axis_.b_stride});
      block.a = its_a.stack, block.a_column_stride = its_a.column_stride, block.b = its_b.stack;
      if (method_ == Method::kDots) {
        multiply_each(microkernels_.dots, block, n, its_b.column_stride);
      } else if (method_ == Method::kTiles) {
        multiply_by_tiles(block);
      } else {
        microkernels_.narrow(block);
      }
      block.addend = {block.c.data, block.c.row_stride, block.c.next};
    }
    if (out.dtype == KP_FLOAT32 && product.activation == Activation::kNone) return;
    const Index runs = axis_.out_stride == rows * n ? 1 : count;
    microkernels_.finish({block.c.data, KP_FLOAT32, block.c.next, 1}, runs, count / runs * rows * n,
                         product.activation, {out.data, out.dtype, axis_.out_stride, 1});
  }

  // Calls a micro-kernel of the blocked driver for the first `columns` of each product.
  void multiply_each(void (*multiply)(const Block&), NarrowBlock all, Index columns, Index b_stride) const {
    Block block{.rows = all.rows,
                .columns = columns,
                .depth = all.depth,
                .a_stride = all.a.row_stride,
                .b = {nullptr, KP_FLOAT32, b_stride, microkernels_.nr},
                .c_stride = all.c.row_stride,
                .addend_stride = all.addend.row_stride,
                .alpha = all.alpha};
    for (Index i = 0; i < all.count; ++i) {
      block.a = all.a.data + i * all.a.next, block.b.data = const_cast<float*>(all.b.data + i * all.b.next);
      block.c = all.c.data + i * all.c.next;
      if (all.addend.data) block.addend = all.addend.data + i * all.addend.next;
      multiply(block);
    }
  }

  void multiply_by_tiles(NarrowBlock block) const {
    const Index whole = block.columns & -microkernels_.lanes;
    multiply_each(microkernels_.tiles, block, whole, block.b.row_stride);
    if ((block.columns -= whole) == 0) return;
    block.b.advance(whole), block.c.advance(whole), block.addend.advance(whole);
    microkernels_.narrow(block);
  }

  const Batch::Axis axis_;
  const Microkernels& microkernels_;
  const Method method_;
  const Form a_form_, b_form_;
  const Index kc_;
  Index count_, rows_;  // of a piece
  Index down_, total_;  // the pieces of one product, and of all along the axis
};

void run_along(const Batch::Axis& axis, const Batch& others, const Microkernels& microkernels, int threads) {
  const Product& first = others.first();
  const Pieces pieces(first, axis, microkernels);
  const Index each = pieces.total(), total = each * others.count();
  KP_LOG_DEBUG("%td x %td x %td in a batch of %td; pieces: %td", first.m, first.k, first.n,
               axis.size * others.count(), total);
  if (total == 1) return pieces.compute(first, 0, 1);

  const double vectors = first.n == 1 ? 0.25 : double(divide_up(first.n, microkernels.lanes));
  const double work = double(axis.size) * others.count() * first.m * first.k * vectors;
  threads = static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, threads));
  const Index per_task = threads == 1 ? total : divide_up(total, threads * kTasksPerThread);
  parallel_for(divide_up(total, per_task), threads, [&](Index task) {
    const Index end = std::min(total, (task + 1) * per_task);
    for (Index at = task * per_task, count; at < end; at += count) {
      count = std::min(end - at, each - at % each);
      pieces.compute(others[at / each], at % each, at % each + count);
    }
  });
}

}  // namespace

bool suits_narrow(const Product& product, const Microkernels& microkernels) {
  const Matrix& addend = product.addend;
  return product.k > 0 &&
         (product.packed ? product.n <= microkernels.nr
                         : product.n <= kMostColumns || (product.m == 1 && product.b.column_stride != 1)) &&
         (!addend.data || (product.beta == 1 && (addend.column_stride == 1 || product.n == 1)));
}

void run_narrow(const Batch& batch, const Microkernels& microkernels, int threads) {
  // A row times a matrix whose columns are contiguous is that matrix's transpose times a column.
  if (const Product& first = batch.first(); first.m == 1 && first.n > 1 && first.b.column_stride != 1) {
    Batch turned = batch;
    turned.transpose();
    return run_narrow(turned, microkernels, threads);
  }
  if (batch.count() == 1) return run_along({1, 0, 0, 1}, batch, microkernels, threads);
  Batch others = batch;
  const Batch::Axis axis = others.take_longest_axis();
  run_along(axis, others, microkernels, threads);
}

}  // namespace kp::gemm::floats
