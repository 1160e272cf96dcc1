// The driver of dynamic_quantize_matmul.

#include <cmath>
#include <limits>

#include "ops/quantized/drivers.h"
#include "ops/quantized/rows.h"
#include "ops/quantized/schedule.h"

namespace kp::quantized {
namespace {

// 255 * 255 times this fits 32 bits. The layers of a deeper product are added up in 64.
constexpr Index kDeepestIn32Bits = 32768;

// Bounds the weights that all rows of a band run over, and those that are packed at once.
constexpr Index kSweptBytes = 64 << 10, kPackedBytes = 128 << 10;

constexpr Index kStreamedColumns = 2048;

// A row-major `b` that is not prepacked is read in runs as long as this.
constexpr Index kPackedColumns = 384;

// A shorter row has too little of a tail to set its range, and fewer columns do not repay sifting it.
constexpr Index kShallowestSifted = 192, kNarrowestSifted = 128;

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

// ColumnTerms for one chunk, with what they are made from.
class Columns {
 public:
  explicit Columns(Index width) : width_(width), scratch_(width * (sizeof(int64_t) + 4 * 4)) {}

  int64_t* exact_sums() const { return scratch_.as<int64_t>(); }

  // Once the sums are complete.
  ColumnTerms read(const kp_call& call, const DynamicWeights& weights, Index left, Index count) const {
    const Index whole = round_up(count, kPanel);
    float *scales = reinterpret_cast<float*>(exact_sums() + width_), *bias = scales + width_;
    uint32_t *zeros = reinterpret_cast<uint32_t*>(bias + width_), *sums = zeros + width_;
    read_columns<float>(argument(call, DynamicWeights::kScale), left, count, scales);
    if (weights.k == 0)
      std::fill_n(scales, whole, 0);  // an empty sum is zero, even if its scale is not finite
    read_columns<float>(argument(call, DynamicWeights::kBias), left, count, bias);
    const kp_value& zero_point = argument(call, DynamicWeights::kZeroPoint);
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
  DynamicJob(const kp_call& call, const DynamicWeights& weights, const Activations& a,
             const DynamicMicro& micro, Path path, int lowest)
      : Job(sizes_of(weights, a, micro, path), micro, path),
        call_(call),
        weights_(weights),
        a_(a),
        micro_(micro),
        lowest_(lowest),
        per_row_(argument(call, DynamicWeights::kPerRow).integer),
        shared_(per_row_ ? RowTerms{} : terms_for(range_of_all())) {}

 private:
  static Sizes sizes_of(const DynamicWeights& weights, const Activations& a, const DynamicMicro& micro,
                        Path path) {
    const Tiles& tiles = micro.tiles(path);
    const bool streams = path == Path::kRows;
    Index chunk = streams && a.rows() <= tiles.rows ? kStreamedColumns : tiles.columns;
    Index deepest = streams ? kDeepestIn32Bits : kSweptBytes / tiles.columns / micro.element_bytes;
    if (!streams && micro.layer) deepest = micro.layer;
    if (!weights.prepacked()) {
      chunk = weights.by_rows() ? kPackedColumns : tiles.columns;
      deepest = std::min(deepest, kPackedBytes / chunk);
    }
    return {a.rows(), weights.n,       weights.depth, even_part(weights.depth, deepest, kStep),
            chunk,    sizeof(RowTerms)};
  }

  Range range_of(Index row, float* scratch) const {
    Range range{};
    for (Index level = 0; level < sizes_.depth; level += sizes_.layer) {
      const Index depth = depth_at(level);
      range = join(range, micro_.range_with_zero(a_.read(row, level, depth, scratch), depth / kStep));
    }
    return range;
  }

  Range range_of_all() const {
    const Scratch scratch(sizes_.layer * sizeof(float));
    Range range{};
    for (Index row = 0; row < sizes_.m; ++row) range = join(range, range_of(row, scratch.as<float>()));
    return range;
  }

  void prepare(const Band& band, Index first, Index last) const override {
    const Scratch scratch(sizes_.layer * sizeof(float));
    for (Index row = first; row < last && !crowded_; ++row) {
      RowTerms terms = per_row_ ? terms_for(range_of(band.top + row, scratch.as<float>())) : shared_;
      for (Index level = 0; level < sizes_.depth; level += sizes_.layer) {
        const Index depth = depth_at(level);
        const float* values = a_.read(band.top + row, level, depth, scratch.as<float>());
        micro_.quantize(place_of(band, row, level, values), path_, terms);
      }
      terms.excess += excess_of(terms, weights_.k, lowest_);
      terms.zero += micro_.offset - terms.centre;
      if (terms.crowded) crowded_ = true;
      reinterpret_cast<RowTerms*>(band.terms)[row] = terms;
    }
  }

  bool gave_up() const override { return crowded_; }

  Region source_after(Index level, Index left) const {
    if (!weights_.prepacked() || !advance(level, left)) return {};
    return region_of(weights_.words().from(level / 4, left), depth_at(level) / 4,
                     std::min(sizes_.chunk, sizes_.n - left));
  }

  Lines<uint32_t> words_at(Index level, Index left, Index columns, uint32_t* scratch, int64_t* sums) const {
    if (weights_.prepacked()) return weights_.words().from(level / 4, left);
    const Index depth = depth_at(level),
                panel_step = (depth / 4 + 1) * kPanel;  // spread over the cache's sets
    weights_.pack(left, columns, level, depth, scratch, panel_step, sums);
    return {scratch, panel_step};
  }

  void multiply(const Band& band, Index left, Index right) const override {
    const Index width = round_up(std::min(sizes_.chunk, right - left), kPanel);
    const bool deep = sizes_.depth > kDeepestIn32Bits;
    const Scratch workspace(workspace_bytes()), partial(band.rows * width * 4);
    const Scratch packed(weights_.prepacked() ? 0 : width * (sizes_.layer + 4));
    const Scratch totals(deep ? band.rows * width * sizeof(int64_t) : 0);
    const Columns terms(width);
    const Matrix out{call_.out->data, KP_FLOAT32, sizes_.n, 1};
    const RowTerms* row_terms = reinterpret_cast<const RowTerms*>(band.terms);
    for (; left < right; left += sizes_.chunk) {
      const Index columns = std::min(sizes_.chunk, right - left), whole = round_up(columns, kPanel);
      const Output output(out.from(band.top, left), band.rows, columns, partial.as<char>());
      weights_.prepacked() ? std::copy_n(weights_.sums() + left, whole, terms.exact_sums())
                           : std::fill_n(terms.exact_sums(), whole, 0);
      if (deep) std::fill_n(totals.as<int64_t>(), band.rows * whole, 0);
      Index level = 0;
      do {
        const Index depth = depth_at(level);
        Block block{.rows = band.rows,
                    .panels = whole / kPanel,
                    .steps = depth / kStep,
                    .a = layer_at(band, level),
                    .b = {.words = words_at(level, left, columns, packed.as<uint32_t>(), terms.exact_sums()),
                          .middle = float(lowest_)},
                    .workspace = workspace.as<char>(),
                    .next = source_after(level, left)};
        const bool scales_now = !deep && level + depth == sizes_.depth;
        if (scales_now)
          block.row_terms = row_terms, block.column_terms = terms.read(call_, weights_, left, columns);
        output.aim(block, deep || level == 0, scales_now);
        tiles_.multiply(block);
        for (Index i = 0; deep && i < band.rows * whole; ++i)
          totals.as<int64_t>()[i] += partial.as<int32_t>()[i];
        level += depth;
      } while (level < sizes_.depth);
      if (deep) {
        scale_deep(totals.as<int64_t>(), row_terms, band.rows, terms.read(call_, weights_, left, columns),
                   terms.exact_sums(), whole, output.last());
      }
      output.finish(activation_of(argument(call_, DynamicWeights::kActivation)), micro_.floats);
    }
  }

  // What the tiles do to their last sums, in 64 bits.
  static void scale_deep(const int64_t* totals, const RowTerms* rows, Index row_count,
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

  const kp_call& call_;
  const DynamicWeights& weights_;
  const Activations& a_;
  const DynamicMicro& micro_;
  const int lowest_;  // what the tiles take off the weights
  const bool per_row_;
  const RowTerms shared_;
  mutable std::atomic<bool> crowded_ = false;
};

}  // namespace

kp_status run(const kp_call& call, const DynamicMicro& micro, Path path) {
  const DynamicWeights weights(call);
  const Activations a(argument(call, DynamicWeights::kA), micro.floats);
  const bool narrow = path == Path::kBlocked && micro.seven_bits && weights.lowest() >= 0;
  Index done = 0;
  if (micro.sifted && !narrow && weights.k >= kShallowestSifted && weights.n >= kNarrowestSifted) {
    done = DynamicJob(call, weights, a, *micro.sifted, path, 0).run(call.threads);
    if (done == a.rows()) return KP_DONE;
    KP_LOG_DEBUG("dynamic_quantize_matmul: a row is too widely spread to be sifted; going on from %td", done);
  }
  DynamicJob(call, weights, a, narrow ? *micro.seven_bits : micro, path, narrow ? weights.lowest() : 0)
      .run(call.threads, done);
  return KP_DONE;
}

}  // namespace kp::quantized
