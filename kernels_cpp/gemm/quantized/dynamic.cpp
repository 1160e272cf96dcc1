// The driver of dynamic_quantize_matmul.

#include <cmath>
#include <limits>

#include "gemm/quantized/drivers.h"
#include "gemm/quantized/rows.h"
#include "gemm/quantized/schedule.h"

namespace kp::gemm::quantized {
namespace {

// The largest k at which a sum of 255 * 255 fits 32 bits. Beyond it, the k blocks are added up in 64.
constexpr Index kMaxKIn32Bits = 32768;

// Bounds on a block of weights: one that a whole row block runs over, and one that is packed during the call.
constexpr Index kSweptBytes = 64 << 10, kPackedBytes = 128 << 10;

constexpr Index kStreamedColumns = 2048;

// NC for a row-major `b` that is not prepacked, and so the length of the runs in which it is read.
constexpr Index kPackedColumns = 384;

// The outlier split needs a row whose range is set by a few large values, which a shorter one seldom has.
// Fewer columns do not repay the splitting.
constexpr Index kMinKToSplit = 192, kMinNToSplit = 128;

// It stops paying once half the lines have an outlier, on average over the rows. The first rows may borrow
// from a few after them.
constexpr Index kDepthPerOutlier = 8, kRowsOfGrace = 4;

Range join(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), a.high > b.high || std::isnan(a.high) ? a.high : b.high};
}

// NaN or infinity makes the scale NaN. A range so small that its scale underflows counts as zeros.
RowTerms terms_for(const Range& range) {
  const float quotient = (range.high - range.low) / 255;
  if (!(quotient <= std::numeric_limits<float>::max())) return {std::numeric_limits<float>::quiet_NaN()};
  const float scale = quotient == 0 ? 1 : quotient;
  return {scale, static_cast<int32_t>(std::nearbyint(std::clamp(-range.low / scale, 0.f, 255.f))) - 128};
}

// Holds the ColumnTerms of one column block.
class Columns {
 public:
  explicit Columns(Index width) : width_(width), scratch_(width * (sizeof(int64_t) + 4 * 4)) {}

  int64_t* exact_sums() const { return scratch_.as<int64_t>(); }

  // Call it once `exact_sums` is complete.
  ColumnTerms read(const DynamicProduct& product, Index left, Index count) const {
    const DynamicWeights& weights = product.weights;
    const Index whole = round_up(count, kPanel);
    float *scales = reinterpret_cast<float*>(exact_sums() + width_), *bias = scales + width_;
    uint32_t *zeros = reinterpret_cast<uint32_t*>(bias + width_), *sums = zeros + width_;
    read_columns<float>(product.scale, left, count, scales);
    if (weights.k == 0)
      std::fill_n(scales, whole, 0);  // an empty sum is zero, even if its scale is not finite
    read_columns<float>(product.bias, left, count, bias);
    const kp_value& zero_point = product.zero_point;
    read_columns<uint8_t>(zero_point, left, count, zeros);
    const uint32_t added = weights.offset + (zero_point.kind == KP_INTEGER ? zero_point.integer : 0);
    for (Index j = 0; j < whole; ++j) zeros[j] = (zeros[j] + added) & 0xFF;
    std::copy_n(exact_sums(), whole, sums);
    return {scales, bias, zeros, sums};
  }

 private:
  const Index width_;
  const Scratch scratch_;
};

class DynamicJob final : public Job {
 public:
  DynamicJob(const DynamicProduct& product, const Activations& a, const DynamicMicrokernels& microkernels,
             Path path, int lowest)
      : Job(sizes_of(product.weights, a, microkernels, path), microkernels, path),
        product_(product),
        weights_(product.weights),
        a_(a),
        microkernels_(microkernels),
        lowest_(lowest),
        per_row_(product.per_row),
        shared_(per_row_ ? RowTerms{} : terms_for(range_of_all())) {}

 private:
  static Sizes sizes_of(const DynamicWeights& weights, const Activations& a,
                        const DynamicMicrokernels& microkernels, Path path) {
    const Microkernel& tiles = microkernels.tiles(path);
    const bool streams = path == Path::kRows;
    Index nc = streams && a.rows() <= tiles.mr ? kStreamedColumns : tiles.nr;
    Index max_kc = streams ? kMaxKIn32Bits : kSweptBytes / tiles.nr / microkernels.element_bytes;
    if (!streams && microkernels.kc) max_kc = microkernels.kc;
    if (!weights.prepacked()) {
      nc = weights.by_rows() ? kPackedColumns : tiles.nr;
      max_kc = std::min(max_kc, kPackedBytes / nc);
    }
    return {a.rows(), weights.n,       weights.depth, even_part(weights.depth, max_kc, kUnroll),
            nc,       sizeof(RowTerms)};
  }

  Range range_of(Index row, float* scratch) const {
    Range range{};
    for (Index k0 = 0; k0 < sizes_.depth; k0 += sizes_.kc) {
      const Index depth = depth_at(k0);
      range = join(range, microkernels_.range_with_zero(a_.read(row, k0, depth, scratch), depth / kUnroll));
    }
    return range;
  }

  Range range_of_all() const {
    const Scratch scratch(sizes_.kc * sizeof(float));
    Range range{};
    for (Index row = 0; row < sizes_.m; ++row) range = join(range, range_of(row, scratch.as<float>()));
    return range;
  }

  void prepare(const RowBlock& row_block, Index first, Index last) const override {
    const Scratch scratch(sizes_.kc * sizeof(float));
    Index outliers = 0;
    for (Index row = first; row < last && !too_many_outliers_; ++row) {
      RowTerms terms = per_row_ ? terms_for(range_of(row_block.top + row, scratch.as<float>())) : shared_;
      for (Index k0 = 0; k0 < sizes_.depth; k0 += sizes_.kc) {
        const Index depth = depth_at(k0);
        const float* values = a_.read(row_block.top + row, k0, depth, scratch.as<float>());
        microkernels_.quantize(place_of(row_block, row, k0, values), path_, terms);
      }
      terms.excess += excess_of(terms, weights_.k, lowest_);
      terms.zero += microkernels_.offset - terms.centre;
      outliers += terms.outliers;
      const Index allowed =
          std::min(row - first + kRowsOfGrace, last - first) * (sizes_.depth / kDepthPerOutlier);
      if (terms.overflowed || outliers > allowed) too_many_outliers_ = true;
      reinterpret_cast<RowTerms*>(row_block.terms)[row] = terms;
    }
  }

  bool gave_up() const override { return too_many_outliers_; }

  Region source_after(Index k0, Index left) const {
    if (!weights_.prepacked() || !advance(k0, left)) return {};
    return region_of(weights_.words().from(k0 / 4, left), depth_at(k0) / 4,
                     std::min(sizes_.nc, sizes_.n - left));
  }

  Lines<uint32_t> words_at(Index k0, Index left, Index columns, uint32_t* scratch, int64_t* sums) const {
    if (weights_.prepacked()) return weights_.words().from(k0 / 4, left);
    const Index depth = depth_at(k0),
                // One spare line, so that panels map to different cache sets.
        panel_stride = (depth / 4 + 1) * kPanel;
    weights_.pack(left, columns, k0, depth, scratch, panel_stride, sums);
    return {scratch, panel_stride};
  }

  void multiply(const RowBlock& row_block, Index left, Index right) const override {
    const Index width = round_up(std::min(sizes_.nc, right - left), kPanel);
    const bool needs_int64 = sizes_.depth > kMaxKIn32Bits;
    const Scratch workspace(workspace_bytes()), partial(row_block.rows * width * 4);
    const Scratch packed(weights_.prepacked() ? 0 : width * (sizes_.kc + 4));
    const Scratch totals(needs_int64 ? row_block.rows * width * sizeof(int64_t) : 0);
    const Columns terms(width);
    const Matrix out{product_.out.data, KP_FLOAT32, sizes_.n, 1};
    const RowTerms* row_terms = reinterpret_cast<const RowTerms*>(row_block.terms);
    for (; left < right; left += sizes_.nc) {
      const Index columns = std::min(sizes_.nc, right - left), whole = round_up(columns, kPanel);
      const Output output(out.from(row_block.top, left), row_block.rows, columns, partial.as<char>());
      weights_.prepacked() ? std::copy_n(weights_.sums() + left, whole, terms.exact_sums())
                           : std::fill_n(terms.exact_sums(), whole, 0);
      if (needs_int64) std::fill_n(totals.as<int64_t>(), row_block.rows * whole, 0);
      Index k0 = 0;
      do {
        const Index depth = depth_at(k0);
        Block block{.rows = row_block.rows,
                    .panels = whole / kPanel,
                    .unrolls = depth / kUnroll,
                    .a = a_block_at(row_block, k0),
                    .b = {.words = words_at(k0, left, columns, packed.as<uint32_t>(), terms.exact_sums()),
                          .shared_zero = float(lowest_)},
                    .workspace = workspace.as<char>(),
                    .next = source_after(k0, left)};
        const bool scales_now = !needs_int64 && k0 + depth == sizes_.depth;
        if (scales_now) block.row_terms = row_terms, block.column_terms = terms.read(product_, left, columns);
        output.aim(block, needs_int64 || k0 == 0, scales_now);
        tiles_.multiply(block);
        for (Index i = 0; needs_int64 && i < row_block.rows * whole; ++i)
          totals.as<int64_t>()[i] += partial.as<int32_t>()[i];
        k0 += depth;
      } while (k0 < sizes_.depth);
      if (needs_int64) {
        scale_int64(totals.as<int64_t>(), row_terms, row_block.rows, terms.read(product_, left, columns),
                    terms.exact_sums(), whole, output.last());
      }
      output.finish(product_.activation, microkernels_.floats);
    }
  }

  // The tiles' epilogue, for sums in 64 bits.
  static void scale_int64(const int64_t* totals, const RowTerms* rows, Index row_count,
                          const ColumnTerms& columns, const int64_t* column_sums, Index column_count,
                          const Matrix& to) {
    for (Index i = 0; i < row_count; ++i, totals += column_count) {
      float* out = static_cast<float*>(to.from(i, 0).data);
      for (Index j = 0; j < column_count; ++j) {
        const int64_t sum =
            totals[j] - rows[i].excess - columns.zeros[j] * rows[i].sum - column_sums[j] * rows[i].zero;
        out[j] = static_cast<float>(sum) * columns.scales[j] * rows[i].scale + columns.bias[j];
      }
    }
  }

  const DynamicProduct& product_;
  const DynamicWeights& weights_;
  const Activations& a_;
  const DynamicMicrokernels& microkernels_;
  const int lowest_;  // what the tiles subtract from the weights
  const bool per_row_;
  const RowTerms shared_;
  mutable std::atomic<bool> too_many_outliers_ = false;
};

}  // namespace

void run(const DynamicProduct& product, const DynamicMicrokernels& microkernels, Path path, int threads) {
  const DynamicWeights& weights = product.weights;
  const Activations a(product.a, microkernels.floats);
  const bool narrow = path == Path::kBlocked && microkernels.seven_bits && weights.lowest() >= 0;
  Index done = 0;
  if (microkernels.outlier_split && !narrow && weights.k >= kMinKToSplit && weights.n >= kMinNToSplit) {
    done = DynamicJob(product, a, *microkernels.outlier_split, path, 0).run(threads);
    if (done == a.rows()) return;
    KP_LOG_DEBUG(
        "dynamic_quantize_matmul: the rows are too widely spread for the outlier split; going on from %td",
        done);
  }
  DynamicJob(product, a, narrow ? *microkernels.seven_bits : microkernels, path,
             narrow ? weights.lowest() : 0)
      .run(threads, done);
}

}  // namespace kp::gemm::quantized
