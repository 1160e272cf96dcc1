// Normalises groups that lie on end.

#include "ops/norms/normalize.h"
#include "ops/norms/sharing.h"

namespace kp::norms {
namespace {

// Whether the total with the addends lies so far from zero that rounding it spoilt its differences.
bool drowns(const Normalization& job, const Sums& sums) {
  return job.adds() && sums.values * sums.values > 0.99 * sums.squares * job.size;
}

// Takes blocks of whole rows, or pieces of one, through their passes.
class Pass {
 public:
  Pass(const Normalization& job, Index capacity)
      : job_(job),
        stage_(job.operands, capacity),
        skip_(job.skip.data && job.skip.dtype != KP_FLOAT32 ? capacity : 0) {}

  Block read(const Region& region) const { return stage_.read(region); }

  // Returns the block with its addends. The skip must not start again within it.
  Block measure(const Block& block, Index skip_row, Index column, const Moments& moments, Sums* sums) const {
    const Micro& micro = job_.operands.micro;
    Addends addends{nullptr, job_.bias ? job_.bias + column : nullptr};
    if (job_.skip.data) {
      const Array skip = job_.skip.from(skip_row * job_.size + column);
      addends.skip = as_floats(micro, skip, block.rows * block.width, skip_.data());
    }
    micro.measure_rows(block, addends, moments.scale(), moments.pivot(), sums);
    return job_.adds() ? in_place(block) : block;
  }

  // As `measure`, for one row or piece, but `centre` comes off the total before it is rounded.
  Block measure_about(double centre, const Region& region, float* to, Index skip_row, const Moments& moments,
                      Sums* sums) const {
    const Micro& micro = job_.operands.micro;
    const Index width = region.width, column = region.start % job_.size;
    const float* x = as_floats(micro, job_.operands.x.from(region.start), width, to);
    const float* skip =
        job_.skip.data ? as_floats(micro, job_.skip.from(skip_row * job_.size + column), width, skip_.data())
                       : nullptr;
    const float* bias = job_.bias ? job_.bias + column : nullptr;
    for (Index at = 0; at < width; ++at)
      to[at] = static_cast<float>(double(x[at]) + (skip ? skip[at] : 0) + (bias ? bias[at] : 0) - centre);
    const Block block{to, to, 1, width, width};
    micro.measure_rows(block, {}, moments.scale(), moments.pivot(), sums);
    return block;
  }

  void finish(const Block& block, const Region& region, const Standard<float>* standards) const {
    const Gains& gains = job_.gains;
    job_.operands.micro.normalize_rows(block, standards, gains, region.start % (gains.count * gains.span));
    stage_.write(region);
  }

 private:
  const Normalization& job_;
  Stage stage_;
  Floats skip_;
};

void normalize_short_rows(const Normalization& job, Index first, Index end) {
  const Index width = job.size, height = rows_per_block(width);
  const Pass pass(job, height * width);
  Sums sums[kMostRows];
  Standard<float> standards[kMostRows];
  while (first < end) {
    const Index skip_row = first % job.skip_count;
    const Region region{first * width, std::min({height, end - first, job.skip_count - skip_row}), width,
                        width};
    const Block block = pass.measure(pass.read(region), skip_row, 0, job.moments, sums);
    for (Index row = 0; row < block.rows; ++row) {
      Moments moments = job.moments;
      if (drowns(job, sums[row])) {
        pass.measure_about(sums[row].values / width, {(first + row) * width, 1, width, width},
                           block.to + row * width, skip_row + row, moments, &sums[row]);
      }
      while (!moments.accept(sums[row])) {
        const Block again{block.from + row * width, block.to + row * width, 1, width, width};
        job.operands.micro.measure_rows(again, {}, moments.scale(), moments.pivot(), &sums[row]);
      }
      standards[row] = moments.standard();
    }
    pass.finish(block, region, standards);
    first += region.rows;
  }
}

void normalize_long_row(const Normalization& job, Index row, int threads) {
  const Index pieces = divide_up(job.size, kBlockSize), skip_row = row % job.skip_count;
  const auto region_of = [&](Index piece) { return piece_of(row * job.size, job.size, piece); };
  Moments moments = job.moments;
  double totals[2], centre = 0;
  const auto measure = [&](const Pass& pass, const Block& block, Index piece, Sums* sums) {
    return centre ? pass.measure_about(centre, region_of(piece), block.to, skip_row, moments, sums)
                  : pass.measure(block, skip_row, piece * kBlockSize, moments, sums);
  };
  const auto measure_all = [&] {
    reduce(Reduction::kSum, pieces, kBlockSize, threads, 2, totals, [&](Index piece, double* part) {
      const Pass pass(job, kBlockSize);
      Sums own;
      measure(pass, pass.read(region_of(piece)), piece, &own);
      part[0] += own.values, part[1] += own.squares;
    });
    return Sums{totals[0], totals[1]};
  };
  Sums sums = measure_all();
  if (drowns(job, sums)) centre = sums.values / job.size, sums = measure_all();
  while (!moments.accept(sums)) sums = measure_all();

  const Standard<float> standard = moments.standard();
  share_ranges(pieces, kBlockSize, threads, [&](Index first, Index end) {
    const Pass pass(job, kBlockSize);
    for (Index piece = first; piece < end; ++piece) {
      Block block = pass.read(region_of(piece));
      // Only a float32 result has kept the total with the addends.
      if (Sums unused; job.adds())
        block = job.operands.staged() ? measure(pass, block, piece, &unused) : in_place(block);
      pass.finish(block, region_of(piece), &standard);
    }
  });
}

}  // namespace

void normalize_rows(const Normalization& job, int threads) {
  if (job.size > kLongestRow) {
    share_items(job.count, job.size, threads, [&](Index row, int own) { normalize_long_row(job, row, own); });
  } else {
    share_ranges(job.count, job.size, threads,
                 [&](Index first, Index end) { normalize_short_rows(job, first, end); });
  }
}

}  // namespace kp::norms
