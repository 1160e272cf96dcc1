// Indirect GEMM: matmul's tiles, with a row for each pixel of the result, which they reach through a table.

#include "ops/conv/algorithms.h"
#include "ops/conv/windows.h"

namespace kp::conv {
namespace {

// Rounding errors can all fall one way, and over many more float32 terms than this they pass 1e-4.
constexpr Index kDeepestLayer = 1280;

// These bound the table, and the copies at the edges.
constexpr Index kLowestBand = 24, kTallestBand = 192, kMostSegments = 64;

// Whole segments, or part of one.
struct Layer {
  Index segment, segments, offset, depth;
};

// A task is a band of pixels. It is cut into layers of depth, and a layer into blocks of columns.
class Indirect {
 public:
  Indirect(const Convolution& convolution, const Filters& filters, const Epilogue& epilogue,
           const matmul::Micro& tiles)
      : of_(convolution),
        y_(convolution.y),
        channels_(convolution.group_channels()),
        outputs_(convolution.group_outputs()),
        windows_(convolution, 0),
        filters_(filters),
        epilogue_(epilogue),
        tiles_(tiles),
        depth_(even_part(windows_.depth(), deepest(), 16)),
        segments_(even_part(
            windows_.segments(),
            std::clamp<Index>(deepest() / std::max<Index>(windows_.depth(), 1), 1, kMostSegments), 1)),
        width_(std::max(lines_in(host->l2_bytes / 8, tiles.panel), tiles.least_width)) {}

  void run(int threads) const {
    // With several groups, threads share out whole ones.
    const Index unit = outputs_ == y_.channels ? tiles_.panel : outputs_;
    const Index edge_bytes = windows_.edge_elements(1, segments_) * sizeof(float);
    const Index fitting = edge_bytes ? of_.rows_within_budget(edge_bytes, threads) : kTallestBand;
    const Index tallest =
        std::min({lines_in(host->l2_bytes, tiles_.rows), kTallestBand, std::max(fitting, kLowestBand)});
    Tasks({y_.pixels(), tiles_.rows, tallest}, {y_.channels, unit, y_.channels}, threads)
        .run(
            [&](Index top, Index rows, Index left, Index columns) { band(top, rows, left, left + columns); });
  }

 private:
  Index deepest() const {
    return std::min<Index>(host->l2_bytes / 6 / sizeof(float) / tiles_.panel, kDeepestLayer);
  }
  Index lines_in(size_t bytes, Index unit) const {
    return std::max<Index>(bytes / sizeof(float) / std::max<Index>(depth_ * segments_, 64) / unit, 1) * unit;
  }

  Layer layer_at(Index segment, Index offset) const {
    return {segment, std::min(segments_, windows_.segments() - segment), offset,
            std::min(depth_, windows_.depth() - offset)};
  }
  Layer after(const Layer& layer) const {
    return layer.offset + layer.depth < windows_.depth() ? layer_at(layer.segment, layer.offset + layer.depth)
                                                         : layer_at(layer.segment + layer.segments, 0);
  }

  // A block stays within its group, and a narrow last panel is a block of its own.
  Index width_at(Index column, Index right) const {
    const Index rest = std::min(outputs_ - column % outputs_, right - column);
    return std::min(width_, rest < tiles_.panel ? rest : rest - rest % tiles_.panel);
  }
  matmul::Panels weights_at(const Layer& layer, Index column) const {
    return filters_.panels(column / outputs_, layer.segment * windows_.depth() + layer.offset,
                           column % outputs_);
  }

  // After the last block comes the first again, for the next band.
  matmul::Region block_after(Layer layer, Index column, Index left, Index right) const {
    if (column == right) column = left, layer = after(layer);
    if (layer.segments == 0) layer = layer_at(0, 0);
    const matmul::Panels b = weights_at(layer, column);
    return {reinterpret_cast<uintptr_t>(b.data), layer.segments * layer.depth * b.row_step * 4,
            b.panel_step * 4, divide_up(width_at(column, right), tiles_.panel)};
  }

  void band(Index top, Index rows, Index left, Index right) const {
    const Index line = segments_ * depth_ + 16;
    const Scratch table(segments_ * rows * sizeof(float*));
    const Scratch edges(windows_.edge_elements(rows, segments_) * sizeof(float));
    const Scratch arranged(tiles_.arrange ? line * round_up(rows, tiles_.panel) * sizeof(float) : 0);
    for (Layer layer = layer_at(0, 0); layer.segments; layer = after(layer)) {
      if (layer.offset == 0)
        windows_.fill(top, rows, layer.segment, layer.segments, table.as<const float*>(), rows,
                      edges.as<float>());
      const bool first = layer.segment == 0 && layer.offset == 0 && !epilogue_.adds,
                 last = after(layer).segments == 0;
      for (Index column = left, columns; column < right; column += columns) {
        columns = width_at(column, right);
        float* const c = y_.at<float>(0, 0, top) + column;
        matmul::Block block{.rows = rows,
                            .columns = columns,
                            .depth = layer.depth,
                            .b = weights_at(layer, column),
                            .c = c,
                            .c_step = y_.pixel_step,
                            .addend = first ? epilogue_.bias + column : c,
                            .addend_step = first ? 0 : y_.pixel_step,
                            .alpha = 1,
                            .next = block_after(layer, column + columns, left, right),
                            .segments = {table.as<const float*>(), rows, layer.segments,
                                         column / outputs_ * channels_ + layer.offset}};
        if (tiles_.arrange) {
          block.a = arranged.as<float>(), block.a_step = line * tiles_.panel, block.depth *= layer.segments;
          if (column == left || column % outputs_ == 0)
            tiles_.arrange(
                {nullptr, 0, rows, layer.depth, arranged.as<float>(), block.a_step, block.segments});
          tiles_.tiles(block);
        } else {
          tiles_.indirect(block);
        }
        const matmul::Matrix sums{c, KP_FLOAT32, y_.pixel_step, 1};
        if (last && epilogue_.activation != Activation::kNone)
          tiles_.finish(sums, rows, columns, epilogue_.activation, sums);
      }
    }
  }

  const Convolution& of_;
  const Images y_;
  const Index channels_, outputs_;  // of a group
  const Windows<float> windows_;
  const Filters& filters_;
  const Epilogue& epilogue_;
  const matmul::Micro& tiles_;
  const Index depth_, segments_;  // of a layer
  const Index width_;             // of a block
};

}  // namespace

void run_indirect(const Convolution& convolution, const Filters& filters, const Epilogue& epilogue,
                  const matmul::Micro& tiles, int threads) {
  Indirect(convolution, filters, epilogue, tiles).run(threads);
}

}  // namespace kp::conv
