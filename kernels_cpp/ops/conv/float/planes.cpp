// Direct convolution on planes, with neighbouring pixels along the lanes. So it needs no transposition, and
// fills its vectors however few channels and outputs a group has.
//
// A rectangle of the input is first copied with its padding. With a stride, each phase gets a plane of its
// own: the even and the odd columns, for example. Each tap then reads a plane at a fixed offset from the
// output pixel's index, so the rectangle is computed as one long row. The few results that fall between its
// rows are dropped.

#include <numeric>

#include "ops/conv/float/algorithms.h"

namespace kp::conv::floats {
namespace {

// The most pixels in a rectangle, and the fewest. 48 are a tile's.
constexpr Index kMostPixels = 1536, kFewestPixels = 48;

// The outputs that are computed before they are written out.
constexpr Index kOutputsAtOnce = 8;

constexpr Index kTasksPerThread = 4;

// One axis of the copy.
struct Phases {
  // With `apart`, each tap has a plane of its own.
  explicit Phases(const Axis& its_axis, bool apart = false)
      : axis(its_axis),
        period(apart ? axis.taps : axis.stride / std::gcd(axis.stride, axis.dilation)),
        count(std::min(period, axis.taps)),
        halo(shift_of(axis.taps - 1)) {}

  Index shift_of(Index tap) const { return tap / period * (period * axis.dilation / axis.stride); }

  // Which of a phase's `size` places, from the output pixel `first` on, lie inside an image of `extent`.
  struct Inside {
    Index skipped, count, start;
  };
  Inside inside(Index phase, Index first, Index size, Index extent) const {
    const Index origin = first * axis.stride + phase * axis.dilation - axis.before;
    const Index skipped = divide_up(std::max<Index>(-origin, 0), axis.stride);
    const Index end = std::min(size, divide_up(std::max<Index>(extent - origin, 0), axis.stride));
    return {skipped, std::max<Index>(end - skipped, 0), origin + skipped * axis.stride};
  }

  const Axis axis;
  const Index period;  // taps that are this far apart read the same phase
  const Index count;
  const Index halo;  // how much longer a plane is than the rectangle of the result
};

bool is_pointwise(const Convolution& convolution) {
  const Images &x = convolution.x, &y = convolution.y;
  return convolution.taps() == 1 && convolution.down.stride == 1 && convolution.across.stride == 1 &&
         convolution.down.before == 0 && convolution.across.before == 0 && x.height == y.height &&
         x.width == y.width;
}

// A pointwise convolution's planes may as well be single rows.
Convolution flattened(Convolution convolution) {
  const Images x = convolution.x.flattened(), y = convolution.y.flattened();
  if (is_pointwise(convolution) && x.height == 1 && y.height == 1) convolution.x = x, convolution.y = y;
  return convolution;
}

// Whether the sliding tile takes it. That adds in another order, so this must not depend on a slab's height.
bool slides(const Convolution& convolution) {
  return convolution.group_outputs() == 1 && convolution.down.dilation == 1 &&
         convolution.down.taps > convolution.down.stride &&
         convolution.taps() * convolution.group_channels() <= kMaxKc;
}

// A plane for each tap of a row costs more copying. But then no result is dropped, so they are written in
// place, and loads cross fewer cache lines.
bool separates_taps(const Convolution& convolution) {
  const Index planes =
      convolution.group_channels() * Phases(convolution.down).count * convolution.across.taps;
  return convolution.y.height > 1 && planes <= 48 && !slides(convolution);
}

class Planes {
 public:
  Planes(const Convolution& convolution, const Filters& filters, const Epilogue& epilogue,
         const Microkernels& microkernels, int threads)
      : convolution_(convolution),
        filters_(filters),
        epilogue_(epilogue),
        microkernels_(microkernels),
        down_(convolution.down),
        across_(convolution.across, separates_taps(convolution)),
        channels_(convolution.group_channels()),
        outputs_(convolution.group_outputs()),
        in_place_(is_pointwise(convolution) && y_.height == 1 && outputs_ <= kOutputsAtOnce),
        slides_(slides(convolution)),
        row_unit_(slides_ ? kSlidingRows : 1),
        planes_(channels_ * down_.count * across_.count),
        pixels_(pixels_for(threads)),
        columns_(even_part(y_.width,
                           std::max(pixels_ / (slides_ ? kSlidingRows / 2 : 1 + down_.halo), kFewestPixels),
                           kFewestPixels)),
        pitch_(columns_ + across_.halo),
        rows_(even_part(y_.height, std::max<Index>(pixels_ / pitch_, 1), row_unit_)),
        // An odd number of cache lines, so that the planes do not map to the same sets.
        plane_stride_(
            (divide_up((round_up(rows_, row_unit_) + down_.halo) * pitch_ + slides_ * kWidestVector, 16) |
             1) *
            16),
        table_((convolution.taps() * channels_ + 1) * (slides_ ? sizeof(TapColumn) : sizeof(Index))) {
    slides_ ? list_columns(table_.as<TapColumn>()) : list_offsets(table_.as<Index>());
  }

  void run(int threads) const {
    const Index across = divide_up(y_.width, columns_), down = divide_up(y_.height, rows_);
    const Index rectangles = y_.count * down * across, groups = convolution_.groups;
    const Index parts = threads == 1 ? 1 : std::min(groups, divide_up(threads * kTasksPerThread, rectangles));
    parallel_for(rectangles * parts, threads, [&](Index task) {
      const Index part = task / rectangles, index = task % rectangles;
      const Index top = index / across % down * rows_, left = index % across * columns_;
      compute({index / across / down, top, left, std::min(rows_, y_.height - top),
               std::min(columns_, y_.width - left)},
              groups * part / parts, groups * (part + 1) / parts);
    });
  }

 private:
  struct Rectangle {
    Index image, top, left, rows, columns;
  };

  // The copy stays in L2 and within the budget, and each thread gets some rectangles.
  Index pixels_for(int threads) const {
    const Index bytes = ((in_place_ ? 0 : planes_) + std::min(outputs_, kOutputsAtOnce)) * sizeof(float);
    const Index fitting =
        std::min<Index>(host->l2_bytes / 4 / bytes, convolution_.rows_within_budget(2 * bytes, threads));
    const Index share =
        threads == 1 ? kMostPixels : y_.pixels() * convolution_.groups / (threads * kTasksPerThread);
    return std::clamp(std::min(fitting, share), kFewestPixels, kMostPixels);
  }

  Index plane_at(Index channel, Index row_phase, Index column_phase) const {
    return ((row_phase * across_.count + column_phase) * channels_ + channel) * plane_stride_;
  }

  Index offset_of(Index row, Index tap, Index channel) const {
    if (in_place_) return channel * x_.channel_stride;
    return plane_at(channel, row % down_.period, tap % across_.period) + down_.shift_of(row) * pitch_ +
           across_.shift_of(tap);
  }

  // In the order of the weights.
  void list_offsets(Index* offset) const {
    for (Index row = 0; row < down_.axis.taps; ++row) {
      for (Index tap = 0; tap < across_.axis.taps; ++tap) {
        const Index first = offset_of(row, tap, 0), stride = offset_of(0, 0, 1);
        for (Index channel = 0; channel < channels_; ++channel) *offset++ = first + channel * stride;
      }
    }
  }

  void list_columns(TapColumn* column) const {
    const Index weights_stride = filters_.weights_from(0, 0).row_stride, height = down_.axis.taps,
                period = down_.period;
    for (Index taps = kMostSlidingTaps; taps; --taps) {
      for (Index row = 0; row < height; ++row) {
        if (row / period % kMostSlidingTaps ||
            std::min<Index>(divide_up(height - row, period), kMostSlidingTaps) != taps)
          continue;
        for (Index tap = 0; tap < across_.axis.taps; ++tap) {
          for (Index channel = 0; channel < channels_; ++channel)
            *column++ = {taps, offset_of(row, tap, channel),
                         ((row * across_.axis.taps + tap) * channels_ + channel) * weights_stride};
        }
      }
    }
    *column = {};
  }

  // Leaves the padding as it is.
  void copy_in(const Rectangle& area, Index group, float* copy) const {
    for (Index i = 0; i < down_.count; ++i) {
      const Phases::Inside rows = down_.inside(i, area.top, area.rows + down_.halo, x_.height);
      for (Index j = 0; j < across_.count && rows.count; ++j) {
        const Phases::Inside columns = across_.inside(j, area.left, area.columns + across_.halo, x_.width);
        for (Index channel = 0; channel < channels_ && columns.count; ++channel) {
          float* const from = x_.at<float>(area.image, rows.start, columns.start) +
                              (group * channels_ + channel) * x_.channel_stride;
          microkernels_.sample_plane(
              {from, KP_FLOAT32, down_.axis.stride * x_.row_stride, across_.axis.stride}, rows.count,
              columns.count, copy + plane_at(channel, i, j) + rows.skipped * pitch_ + columns.skipped,
              pitch_);
        }
      }
    }
  }

  float* result_at(const Rectangle& area, Index output) const {
    return y_.at<float>(area.image, area.top, area.left) + output * y_.channel_stride;
  }

  // Applies the activation, and moves the sums into the result unless they are there.
  void finish(const Rectangle& area, Index output, float* sums, Index stride) const {
    float* const result = result_at(area, output);
    if (sums == result && epilogue_.activation == Activation::kNone) return;
    microkernels_.floats.finish({sums, KP_FLOAT32, stride, 1}, area.rows, area.columns, epilogue_.activation,
                                {result, KP_FLOAT32, y_.row_stride, 1});
  }

  void slide(const Rectangle& area, Index group, const float* x) const {
    const gemm::Matrix weights = filters_.weights_from(group, 0);
    float* const result = result_at(area, group);
    microkernels_.slide({.rows = area.rows,
                         .columns = area.columns,
                         .x = x,
                         .pitch = pitch_,
                         .taps = table_.as<TapColumn>(),
                         .weights = static_cast<const float*>(weights.data),
                         .weights_stride = down_.period * across_.axis.taps * channels_ * weights.row_stride,
                         .bias = epilogue_.bias[group],
                         .out = result,
                         .out_stride = y_.row_stride});
    finish(area, group, result, y_.row_stride);
  }

  Index sums_stride() const { return round_up(rows_ * pitch_, 16) + 16; }

  // Without `sums`, it writes straight into the result.
  void multiply(const Rectangle& area, Index group, const float* x, float* sums) const {
    for (Index column = 0; column < outputs_; column += kOutputsAtOnce) {
      const Index output = group * outputs_ + column;
      const gemm::Matrix weights = filters_.weights_from(group, column);
      const PlanesBlock block{.outputs = std::min(kOutputsAtOnce, outputs_ - column),
                              .pixels = (area.rows - 1) * pitch_ + area.columns,
                              .depth = convolution_.taps() * channels_,
                              .x = x,
                              .offsets = table_.as<Index>(),
                              .weights = static_cast<const float*>(weights.data),
                              .weights_stride = weights.row_stride,
                              .bias = epilogue_.bias + output,
                              .out = sums ? sums : result_at(area, output),
                              .out_stride = sums ? sums_stride() : y_.channel_stride,
                              .streams = in_place_};
      microkernels_.planes(block);
      for (Index i = 0; i < block.outputs; ++i)
        finish(area, output + i, block.out + i * block.out_stride, pitch_);
    }
  }

  void compute(const Rectangle& area, Index first_group, Index last_group) const {
    const bool to_result = slides_ || area.rows == 1 || (pitch_ == area.columns && pitch_ == y_.row_stride);
    const Scratch copy(in_place_ ? 0 : planes_ * plane_stride_ * sizeof(float));
    const Scratch sums(to_result ? 0 : std::min(outputs_, kOutputsAtOnce) * sums_stride() * sizeof(float));
    if (!in_place_ && !(is_pointwise(convolution_) && area.rows == 1))
      std::fill_n(copy.as<float>(), planes_ * plane_stride_, 0);
    for (Index group = first_group; group < last_group; ++group) {
      if (!in_place_) copy_in(area, group, copy.as<float>());
      const float* const x =
          in_place_ ? x_.at<float>(area.image, 0, area.left) + group * channels_ * x_.channel_stride
                    : copy.as<float>();
      slides_ ? slide(area, group, x) : multiply(area, group, x, to_result ? nullptr : sums.as<float>());
    }
  }

  const Convolution& convolution_;
  const Images &x_ = convolution_.x, &y_ = convolution_.y;
  const Filters& filters_;
  const Epilogue& epilogue_;
  const Microkernels& microkernels_;
  const Phases down_, across_;
  const Index channels_, outputs_;  // of a group
  const bool in_place_;             // whether the input is read only once, and needs no copy
  const bool slides_;
  const Index row_unit_;
  const Index planes_;  // in the copy
  const Index pixels_;  // about how many a rectangle has
  const Index columns_, pitch_, rows_, plane_stride_;
  const Scratch table_;  // of offsets, or of columns of taps
};

}  // namespace

bool suits_planes(const Convolution& convolution) {
  const Phases down(convolution.down), across(convolution.across);
  const double smallest_copy = double(convolution.group_channels()) * down.count * across.count *
                               ((slides(convolution) ? kSlidingRows : 1) + down.halo) *
                               (kFewestPixels + across.halo) * sizeof(float);
  const Index depth = convolution.taps() * convolution.group_channels();
  return depth > 0 && depth <= 64 * kMaxKc && smallest_copy <= 512 << 10 && convolution.x.bytes() > 0;
}

void run_planes(const Convolution& convolution, const Filters& filters, const Epilogue& epilogue,
                const Microkernels& microkernels, int threads) {
  const Convolution flat = flattened(convolution);
  Planes(flat, filters, epilogue, microkernels, threads).run(threads);
}

}  // namespace kp::conv::floats
