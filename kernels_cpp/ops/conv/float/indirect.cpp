// Indirect GEMM. Each pixel of the result is a row of `a`, which the float GEMM's micro-kernels read through
// the indirection table.

#include "ops/conv/float/algorithms.h"
#include "ops/conv/indirection.h"

namespace kp::conv::floats {
namespace {

// These bound the indirection table, and the copies of segments at the images' edges.
constexpr Index kMinMc = 24, kMaxMc = 192, kMostSegments = 64;

// A range of k: some whole segments, or part of one.
struct KBlock {
  Index segment, segments, offset, depth;
};

// A task is a block of MC pixels. It loops over k blocks, and within each over blocks of NC outputs.
class Indirect {
 public:
  Indirect(const Convolution& convolution, const Filters& filters, const Epilogue& epilogue,
           const gemm::floats::Microkernels& tiles)
      : convolution_(convolution),
        y_(convolution.y),
        channels_(convolution.group_channels()),
        outputs_(convolution.group_outputs()),
        indirection_(convolution, 0),
        filters_(filters),
        epilogue_(epilogue),
        tiles_(tiles),
        depth_(even_part(indirection_.depth(), max_kc(), 16)),
        segments_(even_part(
            indirection_.segments(),
            std::clamp<Index>(max_kc() / std::max<Index>(indirection_.depth(), 1), 1, kMostSegments), 1)),
        nc_(std::max(count_fitting(host->l2_bytes / 8, tiles.nr), tiles.min_nc)) {}

  void run(int threads) const {
    // With several groups, a task takes whole groups.
    const Index unit = outputs_ == y_.channels ? tiles_.nr : outputs_;
    const Index edge_bytes = indirection_.edge_elements(1, segments_) * sizeof(float);
    const Index fitting = edge_bytes ? convolution_.rows_within_budget(edge_bytes, threads) : kMaxMc;
    const Index max_mc =
        std::min({count_fitting(host->l2_bytes, tiles_.mr), kMaxMc, std::max(fitting, kMinMc)});
    Tasks({y_.pixels(), tiles_.mr, max_mc}, {y_.channels, unit, y_.channels}, threads)
        .run([&](Index top, Index rows, Index left, Index columns) {
          row_block(top, rows, left, left + columns);
        });
  }

 private:
  Index max_kc() const { return std::min<Index>(host->l2_bytes / 6 / sizeof(float) / tiles_.nr, kMaxKc); }
  Index count_fitting(size_t bytes, Index unit) const {
    return std::max<Index>(bytes / sizeof(float) / std::max<Index>(depth_ * segments_, 64) / unit, 1) * unit;
  }

  KBlock k_block_at(Index segment, Index offset) const {
    return {segment, std::min(segments_, indirection_.segments() - segment), offset,
            std::min(depth_, indirection_.depth() - offset)};
  }
  KBlock after(const KBlock& k_block) const {
    return k_block.offset + k_block.depth < indirection_.depth()
               ? k_block_at(k_block.segment, k_block.offset + k_block.depth)
               : k_block_at(k_block.segment + k_block.segments, 0);
  }

  // A column block stays within its group, and a narrow last panel is a block of its own.
  Index width_at(Index column, Index right) const {
    const Index rest = std::min(outputs_ - column % outputs_, right - column);
    return std::min(nc_, rest < tiles_.nr ? rest : rest - rest % tiles_.nr);
  }
  gemm::Panels weights_at(const KBlock& k_block, Index column) const {
    return filters_.panels(column / outputs_, k_block.segment * indirection_.depth() + k_block.offset,
                           column % outputs_);
  }

  // The weights to prefetch. After the last block that is the first again, for the next row block.
  gemm::Region block_after(KBlock k_block, Index column, Index left, Index right) const {
    if (column == right) column = left, k_block = after(k_block);
    if (k_block.segments == 0) k_block = k_block_at(0, 0);
    const gemm::Panels b = weights_at(k_block, column);
    return {reinterpret_cast<uintptr_t>(b.data), k_block.segments * k_block.depth * b.row_stride * 4,
            b.panel_stride * 4, divide_up(width_at(column, right), tiles_.nr)};
  }

  void row_block(Index top, Index rows, Index left, Index right) const {
    const Index line = segments_ * depth_ + 16;
    const Scratch table(segments_ * rows * sizeof(float*));
    const Scratch edges(indirection_.edge_elements(rows, segments_) * sizeof(float));
    const Scratch packed_a(tiles_.pack_a ? line * round_up(rows, tiles_.nr) * sizeof(float) : 0);
    for (KBlock k_block = k_block_at(0, 0); k_block.segments; k_block = after(k_block)) {
      if (k_block.offset == 0)
        indirection_.fill(top, rows, k_block.segment, k_block.segments, table.as<const float*>(), rows,
                          edges.as<float>());
      const bool first = k_block.segment == 0 && k_block.offset == 0 && !epilogue_.adds,
                 last = after(k_block).segments == 0;
      for (Index column = left, columns; column < right; column += columns) {
        columns = width_at(column, right);
        float* const c = y_.at<float>(0, 0, top) + column;
        gemm::floats::Block block{.rows = rows,
                                  .columns = columns,
                                  .depth = k_block.depth,
                                  .b = weights_at(k_block, column),
                                  .c = c,
                                  .c_stride = y_.pixel_stride,
                                  .addend = first ? epilogue_.bias + column : c,
                                  .addend_stride = first ? 0 : y_.pixel_stride,
                                  .alpha = 1,
                                  .next = block_after(k_block, column + columns, left, right),
                                  .segments = {table.as<const float*>(), rows, k_block.segments,
                                               column / outputs_ * channels_ + k_block.offset}};
        if (tiles_.pack_a) {
          block.a = packed_a.as<float>(), block.a_stride = line * tiles_.nr, block.depth *= k_block.segments;
          if (column == left || column % outputs_ == 0)
            tiles_.pack_a(
                {nullptr, 0, rows, k_block.depth, packed_a.as<float>(), block.a_stride, block.segments});
          tiles_.tiles(block);
        } else {
          tiles_.indirect(block);
        }
        const gemm::Matrix sums{c, KP_FLOAT32, y_.pixel_stride, 1};
        if (last && epilogue_.activation != Activation::kNone)
          tiles_.finish(sums, rows, columns, epilogue_.activation, sums);
      }
    }
  }

  const Convolution& convolution_;
  const Images y_;
  const Index channels_, outputs_;  // of a group
  const Indirection<float> indirection_;
  const Filters& filters_;
  const Epilogue& epilogue_;
  const gemm::floats::Microkernels& tiles_;
  const Index depth_, segments_;  // of a k block: the depth of each segment, and their number
  const Index nc_;                // of a column block
};

}  // namespace

void run_indirect(const Convolution& convolution, const Filters& filters, const Epilogue& epilogue,
                  const gemm::floats::Microkernels& tiles, int threads) {
  Indirect(convolution, filters, epilogue, tiles).run(threads);
}

}  // namespace kp::conv::floats
