// The driver of matmul_nbits.

#include "ops/matmul/driver.h"
#include "ops/quantized/drivers.h"
#include "ops/quantized/rows.h"
#include "ops/quantized/schedule.h"

namespace kp::quantized {
namespace {

// The unpacked weights of a layer share the L1 cache with the activations that pass by.
constexpr Index kUnpackedBytes = 24 << 10;

// Rounding errors can all fall one way, so no float sum has more than 512 terms.
constexpr Index kDeepestLayer = 8192;

// Weights that are read only once can be read in long streams.
constexpr Index kStreamedColumns = 4096;

struct Call {
  Call(const kp_call& call, const matmul::Micro& micro)
      : weights(call, /*of_layout=*/false),
        a(argument(call, NbitsWeights::kA), micro),
        bias(argument(call, NbitsWeights::kBias)),
        activation(activation_of(argument(call, NbitsWeights::kActivation))),
        out{call.out->data, call.out->dtype, weights.n, 1},
        floats(micro) {}

  const NbitsWeights weights;
  const Activations a;
  const kp_value& bias;
  const Activation activation;
  const Matrix out;
  const matmul::Micro& floats;
};

class NbitsJob final : public Job {
 public:
  NbitsJob(const Call& call, const NbitsMethod& method, Path path)
      : Job(sizes_of(call, method, path), method, path),
        call_(call),
        method_(method),
        block_steps_(call.weights.block_size / kStep) {}

 private:
  static Sizes sizes_of(const Call& call, const NbitsMethod& method, Path path) {
    const Index depth = call.weights.blocks * call.weights.block_size, m = call.a.rows();
    const Tiles& tiles = method.tiles(path);
    const bool streams = path == Path::kRows;
    const Index deepest = streams ? kDeepestLayer : kUnpackedBytes / tiles.columns / method.element_bytes;
    const bool all_prepacked = call.weights.scratch_bytes(1, 1) == 0;
    return {.m = m,
            .n = call.weights.n,
            .depth = depth,
            .layer = even_part(depth, deepest, call.weights.block_size),
            .chunk = streams && all_prepacked && m <= tiles.rows ? kStreamedColumns : tiles.columns,
            .term_bytes = call.weights.blocks * Index{sizeof(BlockTerms)}};
  }

  Index blocks_in(Index depth) const { return depth >> std::countr_zero(size_t(block_steps_ * kStep)); }
  BlockTerms* terms_at(const Band& band, Index level) const {
    return reinterpret_cast<BlockTerms*>(band.terms) + blocks_in(level) * band.rows;
  }

  void prepare(const Band& band, Index first, Index last) const override {
    const Scratch scratch(sizes_.layer * sizeof(float));
    for (Index row = first; row < last; ++row) {
      const Index in_group = row % tiles_.rows;
      for (Index level = 0; level < sizes_.depth; level += sizes_.layer) {
        const Index depth = depth_at(level);
        const float* values = call_.a.read(band.top + row, level, depth, scratch.as<float>());
        method_.prepare(place_of(band, row, level, values), block_steps_, call_.weights.symmetric(),
                        terms_at(band, level) + (row - in_group) * blocks_in(depth) + in_group);
      }
    }
  }

  Region source_after(Index level, Index left) const {
    if (!advance(level, left)) return {};
    return call_.weights.source_of(left, std::min(sizes_.chunk, sizes_.n - left), blocks_in(level),
                                   blocks_in(depth_at(level)));
  }

  void multiply(const Band& band, Index left, Index right) const override {
    const Index width = round_up(std::min(sizes_.chunk, right - left), kPanel);
    const Scratch workspace(workspace_bytes()), partial((band.rows + 1) * width * sizeof(float));
    const Scratch packed(call_.weights.scratch_bytes(width, blocks_in(sizes_.layer)));
    float* const bias = call_.bias.kind == KP_ARRAY ? partial.as<float>() + band.rows * width : nullptr;
    for (; left < right; left += sizes_.chunk) {
      const Index columns = std::min(sizes_.chunk, right - left);
      const Output output(call_.out.from(band.top, left), band.rows, columns, partial.as<float>());
      if (bias) read_columns<float>(call_.bias, left, columns, bias);
      Index level = 0;
      do {
        const Index depth = depth_at(level);
        Block block{.rows = band.rows,
                    .panels = divide_up(columns, kPanel),
                    .steps = depth / kStep,
                    .a = layer_at(band, level),
                    .b = call_.weights.strip(left, columns, blocks_in(level), blocks_in(depth), call_.floats,
                                             packed.as<char>()),
                    .addend = bias,
                    .workspace = workspace.as<char>(),
                    .next = source_after(level, left),
                    .block_steps = block_steps_,
                    .block_terms = terms_at(band, level)};
        output.aim(block, level == 0, level + depth == sizes_.depth);
        tiles_.multiply(block);
        level += depth;
      } while (level < sizes_.depth);
      output.finish(call_.activation, call_.floats);
    }
  }

  const Call& call_;
  const NbitsMethod& method_;
  const Index block_steps_;
};

// Gives matmul's driver the weights as floats.
class Dequantizer final : public matmul::Decoder {
 public:
  Dequantizer(const Call& call, const NbitsMethod& method) : call_(call), method_(method) {}

  void write(Index level, Index column, Index depth, Index columns, const matmul::Panels& to) const override {
    const NbitsWeights& weights = call_.weights;
    const Index skipped = level % weights.block_size, blocks = divide_up(skipped + depth, weights.block_size);
    const Index panel = call_.floats.panel, piece = std::min(panel, kPanel);
    const Scratch scratch(weights.scratch_bytes(kPanel, blocks));
    for (Index done = 0; done < columns; done += piece) {
      const Index inside = (column + done) % kPanel;
      const Strip strip = weights.strip(column + done - inside, kPanel, level / weights.block_size, blocks,
                                        call_.floats, scratch.as<char>());
      method_.dequantize(
          strip.from_column(inside), weights.block_size, skipped, depth, std::min(piece, columns - done),
          static_cast<float*>(to.data) + done / panel * to.panel_step + done % panel, to.row_step);
    }
  }

  Region source_of(Index level, Index column, Index depth, Index columns) const override {
    const Index size = call_.weights.block_size;
    return call_.weights.source_of(column - column % kPanel, columns, level / size, divide_up(depth, size));
  }

 private:
  const Call& call_;
  const NbitsMethod& method_;
};

void run_in_float(const kp_call& given, const Call& call, const NbitsMethod& method) {
  const kp_value& a = argument(given, NbitsWeights::kA);
  const Dequantizer dequantizer(call, method);
  const matmul::Product product{
      .m = call.a.rows(),
      .n = call.weights.n,
      .k = call.a.k(),
      .a = {a.data, a.dtype, call.a.k(), 1},
      .b = {nullptr, KP_FLOAT32, 1, 0},
      .out = call.out,
      .addend = {call.bias.kind == KP_ARRAY ? call.bias.data : nullptr, KP_FLOAT32, 0, 1},
      .alpha = 1,
      .beta = 1,
      .activation = call.activation,
      .decoder = &dequantizer};
  matmul::run(matmul::Batch(product), call.floats, matmul::Path::kBlocked, given.threads);
}

}  // namespace

kp_status run(const kp_call& given, const NbitsMicro& micro, Path path) {
  const Call call(given, micro.floats);
  const NbitsMethod& method = micro.by_bits[call.weights.bits / 4];
  if (path == Path::kBlocked && method.dequantize) {
    run_in_float(given, call, method);
  } else {
    NbitsJob(call, method, path).run(given.threads);
  }
  return KP_DONE;
}

}  // namespace kp::quantized
