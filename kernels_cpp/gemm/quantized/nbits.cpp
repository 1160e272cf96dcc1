// The driver of matmul_nbits.

#include "gemm/float/driver.h"
#include "gemm/quantized/drivers.h"
#include "gemm/quantized/rows.h"
#include "gemm/quantized/schedule.h"

namespace kp::gemm::quantized {
namespace {

// A KC by NR block of unpacked weights shares the L1 cache with the activations that stream past it.
constexpr Index kUnpackedBytes = 24 << 10;

// Rounding errors can all have one sign. This limits a float sum to 512 quantisation blocks.
constexpr Index kMaxKc = 8192;

// NC for prepacked weights that are read only once, so that the streams are long.
constexpr Index kStreamedColumns = 4096;

// A product, with its arrays as the jobs read and write them.
struct Operands {
  Operands(const NbitsProduct& product, const floats::Microkernels& microkernels)
      : weights(product.weights),
        a(product.a, microkernels),
        bias(product.bias),
        activation(product.activation),
        out{product.out.data, product.out.dtype, weights.n, 1},
        floats(microkernels) {}

  const NbitsWeights& weights;
  const Activations a;
  const kp_value& bias;
  const Activation activation;
  const Matrix out;
  const floats::Microkernels& floats;
};

class NbitsJob final : public Job {
 public:
  NbitsJob(const Operands& operands, const NbitsMethod& method, Path path)
      : Job(sizes_of(operands, method, path), method, path),
        operands_(operands),
        method_(method),
        block_unrolls_(operands.weights.block_size / kUnroll) {}

 private:
  static Sizes sizes_of(const Operands& operands, const NbitsMethod& method, Path path) {
    const Index depth = operands.weights.blocks * operands.weights.block_size, m = operands.a.rows();
    const Microkernel& tiles = method.tiles(path);
    const bool streams = path == Path::kRows;
    const Index max_kc = streams ? kMaxKc : kUnpackedBytes / tiles.nr / method.element_bytes;
    const bool all_prepacked = operands.weights.scratch_bytes(1, 1, path) == 0;
    return {.m = m,
            .n = operands.weights.n,
            .depth = depth,
            .kc = even_part(depth, max_kc, operands.weights.block_size),
            .nc = streams && all_prepacked && m <= tiles.mr ? kStreamedColumns : tiles.nr,
            .term_bytes = operands.weights.blocks * Index{sizeof(BlockTerms)}};
  }

  Index blocks_in(Index depth) const { return depth >> std::countr_zero(size_t(block_unrolls_ * kUnroll)); }
  BlockTerms* terms_at(const RowBlock& row_block, Index k0) const {
    return reinterpret_cast<BlockTerms*>(row_block.terms) + blocks_in(k0) * row_block.rows;
  }

  void prepare(const RowBlock& row_block, Index first, Index last) const override {
    const Scratch scratch(sizes_.kc * sizeof(float));
    for (Index row = first; row < last; ++row) {
      const Index in_group = row % tiles_.mr;
      for (Index k0 = 0; k0 < sizes_.depth; k0 += sizes_.kc) {
        const Index depth = depth_at(k0);
        const float* values = operands_.a.read(row_block.top + row, k0, depth, scratch.as<float>());
        method_.prepare(place_of(row_block, row, k0, values), block_unrolls_, operands_.weights.symmetric(),
                        terms_at(row_block, k0) + (row - in_group) * blocks_in(depth) + in_group);
      }
    }
  }

  Region source_after(Index k0, Index left) const {
    if (!advance(k0, left)) return {};
    return operands_.weights.source_of(left, std::min(sizes_.nc, sizes_.n - left), blocks_in(k0),
                                       blocks_in(depth_at(k0)));
  }

  void multiply(const RowBlock& row_block, Index left, Index right) const override {
    const Index width = round_up(std::min(sizes_.nc, right - left), kPanel);
    const Scratch workspace(workspace_bytes()), partial((row_block.rows + 1) * width * sizeof(float));
    const Scratch packed(operands_.weights.scratch_bytes(width, blocks_in(sizes_.kc), path_));
    float* const bias =
        operands_.bias.kind == KP_ARRAY ? partial.as<float>() + row_block.rows * width : nullptr;
    for (; left < right; left += sizes_.nc) {
      const Index columns = std::min(sizes_.nc, right - left);
      const Output output(operands_.out.from(row_block.top, left), row_block.rows, columns,
                          partial.as<float>());
      if (bias) read_columns<float>(operands_.bias, left, columns, bias);
      Index k0 = 0;
      do {
        const Index depth = depth_at(k0);
        Block block{.rows = row_block.rows,
                    .panels = divide_up(columns, kPanel),
                    .unrolls = depth / kUnroll,
                    .a = a_block_at(row_block, k0),
                    .b = operands_.weights.weight_panels(left, columns, blocks_in(k0), blocks_in(depth),
                                                         path_, operands_.floats, packed.as<char>()),
                    .addend = bias,
                    .workspace = workspace.as<char>(),
                    .next = source_after(k0, left),
                    .block_unrolls = block_unrolls_,
                    .block_terms = terms_at(row_block, k0)};
        output.aim(block, k0 == 0, k0 + depth == sizes_.depth);
        tiles_.multiply(block);
        k0 += depth;
      } while (k0 < sizes_.depth);
      output.finish(operands_.activation, operands_.floats);
    }
  }

  const Operands& operands_;
  const NbitsMethod& method_;
  const Index block_unrolls_;
};

// Dequantises blocks of weights for the float GEMM.
class Dequantizer final : public floats::Decoder {
 public:
  Dequantizer(const Operands& operands, const NbitsMethod& method) : operands_(operands), method_(method) {}

  void write(Index k0, Index column, Index depth, Index columns, const Panels& to) const override {
    const NbitsWeights& weights = operands_.weights;
    const Index skipped = k0 % weights.block_size, blocks = divide_up(skipped + depth, weights.block_size);
    const Index panel = operands_.floats.nr, piece = std::min(panel, kPanel);
    const Scratch scratch(weights.scratch_bytes(kPanel, blocks, Path::kBlocked));
    for (Index done = 0; done < columns; done += piece) {
      const Index inside = (column + done) % kPanel;
      const WeightPanels weight_panels =
          weights.weight_panels(column + done - inside, kPanel, k0 / weights.block_size, blocks,
                                Path::kBlocked, operands_.floats, scratch.as<char>());
      method_.dequantize(weight_panels.from_column(inside), weights.block_size, skipped, depth,
                         std::min(piece, columns - done),
                         static_cast<float*>(to.data) + done / panel * to.panel_stride + done % panel,
                         to.row_stride);
    }
  }

  Region source_of(Index k0, Index column, Index depth, Index columns) const override {
    const Index size = operands_.weights.block_size;
    return operands_.weights.source_of(column - column % kPanel, columns, k0 / size, divide_up(depth, size));
  }

 private:
  const Operands& operands_;
  const NbitsMethod& method_;
};

void run_in_float(const kp_value& a, const Operands& operands, const NbitsMethod& method, int threads) {
  const Dequantizer dequantizer(operands, method);
  const floats::Product product{
      .m = operands.a.rows(),
      .n = operands.weights.n,
      .k = operands.a.k(),
      .a = {a.data, a.dtype, operands.a.k(), 1},
      .b = {nullptr, KP_FLOAT32, 1, 0},
      .out = operands.out,
      .addend = {operands.bias.kind == KP_ARRAY ? operands.bias.data : nullptr, KP_FLOAT32, 0, 1},
      .alpha = 1,
      .beta = 1,
      .activation = operands.activation,
      .decoder = &dequantizer};
  floats::run(floats::Batch(product), operands.floats, floats::Path::kBlocked, threads);
}

}  // namespace

void run(const NbitsProduct& product, const NbitsMicrokernels& microkernels, Path path, int threads) {
  const Operands operands(product, microkernels.floats);
  const NbitsMethod& method = microkernels.method(operands.weights.stored_bits);
  if (path == Path::kBlocked && method.dequantize) {
    run_in_float(product.a, operands, method, threads);
  } else {
    NbitsJob(operands, method, path).run(threads);
  }
}

}  // namespace kp::gemm::quantized
