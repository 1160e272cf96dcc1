// The driver of qlinear_conv2d. It packs the weights, stages the images and runs an algorithm, all within the
// budget for scratch memory.

#include "ops/conv/float/algorithms.h"
#include "ops/conv/quantized/algorithms.h"
#include "ops/conv/quantized/kernels.h"
#include "ops/conv/staging.h"
#include "ops/parameters.h"

namespace kp::conv::quantized {
namespace {

using gemm::Matrix;

// Depthwise convolution on conv2d's float micro-kernel. The integers minus their zero points, and all their
// sums, are exact in float32.
class FloatDepthwise {
 public:
  FloatDepthwise(const ByteFilters& filters, const Images& w, const Requantizer& requantizer,
                 const Microkernels& microkernels)
      : requantizer_(requantizer),
        microkernels_(microkernels),
        stride_(round_up(w.count, kWidestVector)),
        weights_((filters.depth() + 1) * stride_ * sizeof(float)) {
    // The first row stays zero, and serves as the float bias. The real bias is added later, as an integer.
    std::fill_n(weights_.as<float>(), (filters.depth() + 1) * stride_, 0);
    const int32_t* zeros = reinterpret_cast<const int32_t*>(requantizer.w_zeros());
    for (Index tap = 0; tap < filters.depth(); ++tap) {
      float* const row = weights_.as<float>() + (tap + 1) * stride_;
      microkernels.dequantize(filters.depthwise_row(tap), w.count, flip_of(w.dtype), 0, row);
      for (Index output = 0; output < w.count; ++output) row[output] -= static_cast<float>(zeros[output]);
    }
  }

  // Converted to floats, even a few rows can pass the budget of small images, so those take some channels at
  // a time.
  void run(const Convolution& bytes, int threads) const {
    const Index rows = std::min(lowest_slab(bytes.down), bytes.y.height);
    const Index pixels =
        std::min(rows * bytes.down.stride + bytes.down.span(), bytes.x.height) * bytes.x.width +
        rows * bytes.y.width;
    const Index fitting = bytes.rows_within_budget(2 * pixels * sizeof(float), threads);
    const Index at_once = even_part(bytes.groups, std::max(fitting, kFewestChannels), kWidestVector);
    for (Index first = 0; first < bytes.groups; first += at_once) {
      Convolution part = bytes;
      part.groups = std::min(at_once, bytes.groups - first);
      part.x = bytes.x.some_channels(first, part.groups), part.y = bytes.y.some_channels(first, part.groups);
      const Stage in{KP_FLOAT32, part.groups,
                     [&](const Images& from, const Images& to) { dequantize(from, to); }};
      const Stage out{KP_FLOAT32, part.groups,
                      [&](const Images& from, const Images& to) { requantize(from, to, first); }};
      run_staged(part, in, out, 0, threads, [&](const Convolution& slab, int its_threads) {
        floats::run_depthwise(slab, weights_.as<float>() + stride_ + first, stride_,
                              {weights_.as<float>(), Activation::kNone}, microkernels_, its_threads);
      });
    }
  }

 private:
  static constexpr Index kFewestChannels = 32;

  void dequantize(const Images& source, const Images& target) const {
    for_each_run(source, target, [&](const Matrix& from, const Matrix& to, Index pixels) {
      const Index at_once = from.row_stride == source.channels ? pixels : 1;
      for (Index pixel = 0; pixel < pixels; pixel += at_once) {
        microkernels_.dequantize(static_cast<const uint8_t*>(from.data) + pixel * from.row_stride,
                                 at_once * source.channels, flip_of(from.dtype), requantizer_.x_zero(),
                                 static_cast<float*>(to.data) + pixel * to.row_stride);
      }
    });
  }

  void requantize(const Images& source, const Images& target, Index first) const {
    for_each_run(source, target, [&](const Matrix& from, const Matrix& to, Index pixels) {
      requantizer_.write({from.data, KP_FLOAT32, from.row_stride, pixels, source.channels}, first,
                         static_cast<uint8_t*>(to.data), to.row_stride);
    });
  }

  const Requantizer& requantizer_;
  const Microkernels& microkernels_;
  const Index stride_;
  const Scratch weights_;
};

}  // namespace

kp_status convolve(const kp_call& call, const Microkernels& microkernels, const OwnTiles& own_tiles) {
  const IntegerTransforms* const transforms = own_tiles.transforms;
  const ByteDepthwise* const depthwise = own_tiles.depthwise;
  const Requantizer requantizer(call, microkernels);
  const Images w = Images::of(argument(call, QlinearConv2d::w));
  const Convolution whole = Convolution::of<QlinearConv2d>(call, w);
  if (whole.y.bytes() == 0) return KP_DONE;
  const int threads = whole.threads_for(call.threads);
  const ByteFilters all(w, whole.groups, transforms);

  const auto pack_and_run = [&](Convolution part, const Images& its_w, Index first) {
    const ByteFilters plan(its_w, part.groups, transforms);
    const Scratch scratch(call.packed ? 0 : plan.bytes());
    // Weights that take over half the budget have broken the bound anyway, and charging for them would only
    // force a small, slow MC.
    if (const Index own = call.packed ? 0 : plan.bytes(); own <= part.budget / 2) part.budget -= own;
    part.budget -= requantizer.bytes();
    const ByteFilters filters = plan.in(call.packed ? call.packed : scratch.as<void>());
    if (!call.packed) transforms ? filters.transform(threads) : filters.pack_taps(threads);
    const Stage in = bytes_for(part.x), out = bytes_for(part.y);
    if (depthwise && !requantizer.overflows()) {
      return run_staged(part, in, out, 0, threads, [&](const Convolution& slab, int its_threads) {
        run_depthwise(slab, filters, requantizer, *depthwise, its_threads);
      });
    }
    if (filters.depthwise()) {
      const FloatDepthwise in_floats(filters, w, requantizer, microkernels);
      return run_staged(part, in, out, 0, threads,
                        [&](const Convolution& slab, int its_threads) { in_floats.run(slab, its_threads); });
    }
    const gemm::quantized::DynamicMicrokernels& tiles =
        Used(call).tiles<gemm::quantized::DynamicMicrokernels>();
    const bool seven_bits = !transforms && tiles.seven_bits && filters.fit_seven_bits();
    const BytePiece piece{filters, requantizer, first, seven_bits ? *tiles.seven_bits : tiles, seven_bits};
    const bool indirect = suits_indirect(part, piece);
    Convolution as_staged = part;
    if (in.copy) as_staged.x = in.form_of(part.x, nullptr);
    const bool shallow = own_tiles.shallow && suits_shallow(as_staged, piece);
    if (!transforms) (indirect || shallow ? start_indirect : start_packed_a)(part, piece);
    run_staged(part, in, out, filters.bytes(), threads, [&](const Convolution& slab, int its_threads) {
      transforms ? run_winograd(slab, piece, *transforms, its_threads)
      : shallow  ? run_shallow(slab, piece, own_tiles.shallow, its_threads)
      : indirect ? run_indirect(slab, piece, its_threads)
                 : run_packed_a(slab, piece, its_threads);
    });
  };
  call.packed || all.depthwise() ? pack_and_run(whole, w, 0)
                                 : for_each_piece(whole, w, all.bytes() / w.count, pack_and_run);
  return KP_DONE;
}

}  // namespace kp::conv::quantized
