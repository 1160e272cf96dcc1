// The driver of conv2d. It packs the weights, stages the images and runs an algorithm, all within the budget
// for scratch memory.

#include <cmath>

#include "ops/conv/float/algorithms.h"
#include "ops/conv/float/kernels.h"
#include "ops/conv/float/patches.h"
#include "ops/conv/float/residual.h"
#include "ops/parameters.h"

namespace kp::conv::floats {
namespace {

// With fewer input channels in a block, updating the result would take most of the time.
constexpr Index kMinChannelBlock = 32;

// Scratch memory below this is not worth saving at any cost in speed.
constexpr Index kLeastBudget = 256 << 10;

// A range of a call's output channels. If the images are small and the input channels many, those are taken
// in blocks, each of which adds to the result. This split along k ignores the thread count, so that cannot
// change the rounding.
class Piece {
 public:
  struct Tools {
    const Microkernels& microkernels;
    const gemm::floats::Microkernels* tiles;  // the borrowed GEMM's; null for depthwise
    void* packed;                             // null unless prepacked
    Magnitudes* magnitudes;                   // for Winograd's algorithm
    bool on_planes;
  };

  // `size` is that of Winograd's output tiles, or 0 for a direct algorithm.
  Piece(const Convolution& whole, const Images& w, Index size, const Tools& tools)
      : whole_(whole), w_(w), size_(size), tools_(tools) {}

  // With Winograd's algorithm, it returns the largest 2-norm of one output's weights.
  float run(const Epilogue& epilogue, int threads) {
    if (tools_.on_planes)
      return run_channels(whole_, 0, w_.channels, planes_to(whole_.y, tools_.microkernels.floats), epilogue,
                          threads);
    const Stage out = floats_to(whole_.y, tools_.microkernels.floats);
    const Index channel_block =
        channel_block_for(out.copy || floats_from(whole_.x, tools_.microkernels.floats).copy);
    if (channel_block >= w_.channels) return run_channels(whole_, 0, w_.channels, out, epilogue, threads);
    std::atomic<float> norm;  // every slab stores the same value
    run_staged(whole_, {}, out, whole_.budget, threads, [&](const Convolution& slab, int its_threads) {
      float squares = 0;
      for (Index first = 0, count; first < w_.channels; first += count) {
        const bool last = w_.channels - first < channel_block + kWidestVector;
        count = last ? w_.channels - first : channel_block;
        Convolution part = slab;
        part.x = slab.x.some_channels(first, count);
        const Epilogue its{epilogue.bias, last ? epilogue.activation : Activation::kNone, first > 0, last};
        const float its_norm = run_channels(part, first, count, {}, its, its_threads);
        squares = its_norm * its_norm + (tools_.packed ? 0 : squares);
      }
      norm = std::sqrt(squares);
    });
    return norm;
  }

 private:
  Filters filters_of(const Images& w, void* memory) const {
    return {w, whole_.groups, tools_.tiles ? tools_.tiles->nr : 1, size_, memory};
  }

  // Half-precision weights are converted to float32 before they are packed.
  Stage widening(const Images& w) const {
    return w.dtype == KP_FLOAT32 ? Stage{} : floats_from(w, tools_.microkernels.floats);
  }

  Index channel_block_for(bool staged) const {
    if (whole_.groups > 1 || w_.channels <= kMinChannelBlock || (tools_.packed && !size_)) return w_.channels;
    const Index transformed = size_ ? winograd_bytes_per_channel(whole_, size_) : 0;
    const Index copies = filters_of(w_, nullptr).bytes() + (widening(w_).copy ? 2 * w_.bytes() : 0);
    const Index per_channel = transformed + (tools_.packed ? 0 : copies / w_.channels);
    const Index room = std::max(whole_.budget, kLeastBudget) / (staged ? 2 : 1) - transformed * kWinogradSums;
    if (room / per_channel >= w_.channels) return w_.channels;
    const Index fitting = room / per_channel / kWidestVector * kWidestVector;
    return even_part(w_.channels, std::max(fitting, kMinChannelBlock), kWidestVector);
  }

  void pack(Images w, void* memory, int threads) const {
    const Stage stage = widening(w);
    const Scratch widened(stage.copy ? (w.pixels() * stage.pitch + kWidestVector) * sizeof(float) : 0);
    if (stage.copy) {
      const Images given = std::exchange(w, w.staged(widened.as<void>(), KP_FLOAT32, stage.pitch));
      stage.copy(given, w);
    }
    filters_of(w, memory).pack(threads);
  }

  // Computes one block of input channels. Returns the largest 2-norm of one output's weights: over this
  // block, or over all channels if they are prepacked.
  float run_channels(Convolution part, Index first, Index count, const Stage& out, const Epilogue& epilogue,
                     int threads) {
    void* const packed = tools_.packed;
    const Images w = w_.some_channels(first, count);
    const Index own_bytes = packed ? 0 : filters_of(w, nullptr).bytes();
    const Scratch own(own_bytes);
    if (!packed) pack(w, own.as<void>(), threads);
    const Filters filters =
        packed ? filters_of(w_, packed).from_channel(first) : filters_of(w, own.as<void>());
    part.budget -= own_bytes;
    const auto algorithm = [&](const Convolution& slab, int its_threads) {
      const Microkernels& microkernels = tools_.microkernels;
      const gemm::floats::Microkernels* const tiles = tools_.tiles;
      if (size_)
        return run_winograd(slab, filters, size_, epilogue, microkernels, *tiles, *tools_.magnitudes,
                            its_threads);
      if (tools_.on_planes) return run_planes(slab, filters, epilogue, microkernels, its_threads);
      if (tiles) return run_indirect(slab, filters, epilogue, *tiles, its_threads);
      run_depthwise(slab, filters.depthwise(), filters.depthwise_stride(), epilogue, microkernels,
                    its_threads);
    };
    const Stage in = (tools_.on_planes ? planes_from : floats_from)(part.x, tools_.microkernels.floats);
    run_staged(part, in, out, filters.bytes(), threads, algorithm);
    return size_ ? filters.largest_norm() : 0;
  }

  const Convolution& whole_;
  const Images& w_;
  const Index size_;
  const Tools tools_;
};

// Returns what Piece::run does, for all the outputs.
float run_pieces(const Convolution& whole, const Images& w, Index size, const Piece::Tools& tools,
                 const Epilogue& epilogue, int threads) {
  if (tools.packed || !tools.tiles) return Piece(whole, w, size, tools).run(epilogue, threads);
  float norm = 0;
  const Index bytes_per_output = Filters(w, whole.groups, tools.tiles->nr, size).bytes() / w.count;
  for_each_piece(whole, w, bytes_per_output, [&](const Convolution& piece, const Images& its_w, Index first) {
    const Epilogue its{epilogue.bias + first, epilogue.activation};
    norm = std::max(norm, Piece(piece, its_w, size, tools).run(its, threads));
  });
  return norm;
}

void run_judged_winograd(const Convolution& whole, const Images& w, Index size, Piece::Tools tools,
                         const Epilogue& epilogue, int threads) {
  Magnitudes magnitudes(whole, size);
  tools.magnitudes = &magnitudes;
  const float norm = run_pieces(whole, w, size, tools, epilogue, threads);
  const auto [nan, doubtful] =
      magnitudes.judge(norm, epilogue.bias, epilogue.activation, tools.microkernels.floats);
  if (!nan.empty()) fill_with_nan(whole.y, nan, tools.microkernels.floats);
  if (doubtful.empty()) return;
  KP_LOG_INFO(
      "conv2d: %zu of %td pixels lie near an outlier, or their sums cancel, so they are computed again "
      "without Winograd's algorithm",
      doubtful.size(), whole.y.pixels());
  run_on_patches(whole, doubtful, tools.microkernels.floats, threads,
                 [&](const Convolution& batch, int its_threads) {
                   run_pieces(batch, w, 0, tools, epilogue, its_threads);
                 });
}

void run_windows(const kp_call& call, const Images& y, const kp_value& activation,
                 const Microkernels& microkernels, Method method) {
  const Images w = Images::of(argument(call, Conv2d::w));
  Convolution whole = Convolution::of<Conv2d>(call, w);
  whole.y = y;
  const gemm::floats::Microkernels* tiles =
      is_depthwise(w, whole.groups) ? nullptr : &Used(call).tiles<gemm::floats::Microkernels>();
  const Index size = std::max<Index>(static_cast<Index>(method), 0);
  const int threads = whole.threads_for(call.threads);

  const Scratch bias((w.count + kWidestVector) * sizeof(float));
  std::fill_n(bias.as<float>(), w.count + kWidestVector, 0);
  if (const kp_value& given = argument(call, Conv2d::bias); given.kind == KP_ARRAY) {
    for (Index output = 0; output < w.count; ++output)
      bias.as<float>()[output] = data<float>(given)[output * (given.strides[0] / Index{sizeof(float)})];
  }
  const Epilogue epilogue{bias.as<float>(), activation_of(activation)};
  const Piece::Tools tools{microkernels, tiles, call.packed, nullptr,
                           method == Method::kPlanes && suits_planes(whole)};
  if (size) {
    run_judged_winograd(whole, w, size, tools, epilogue, threads);
  } else {
    run_pieces(whole, w, 0, tools, epilogue, threads);
  }
}

// A 1 by 1 convolution is a matmul. With one tap, the layout "taps" is the same as the used kernel's own.
void run_pointwise(const kp_call& call, const kp_value& activation) {
  const Images x = Images::of(argument(call, Conv2d::x)), w = Images::of(argument(call, Conv2d::w));
  const View a(x.data, KP_FLOAT32, {x.pixels(), x.channels});
  const View b(w.data, KP_FLOAT32, {w.channels, w.count}, {w.channel_stride, w.image_stride});
  const View out(call.out->data, KP_FLOAT32, {x.pixels(), w.count});
  auto arguments = blank_arguments<Matmul>();
  arguments[Matmul::a] = a.value();
  arguments[Matmul::b] = b.value();
  arguments[Matmul::bias] = argument(call, Conv2d::bias);
  arguments[Matmul::activation] = activation;
  Used(call).run(arguments, out.value(), call.packed, call.threads);
}

}  // namespace

void convolve(const kp_call& call, const Microkernels& microkernels, Method method) {
  const Images y = Images::of(*call.out);
  if (y.bytes() == 0) return;
  const auto run = [&](const Images& to, const kp_value& activation) {
    method == Method::kPointwise ? run_pointwise(call, activation)
                                 : run_windows(call, to, activation, microkernels, method);
  };
  const kp_value &activation = argument(call, Conv2d::activation),
                 &residual = argument(call, Conv2d::residual);
  if (residual.kind == KP_NONE) return run(y, activation);

  // Rounding the sums to half precision before the residual is added would round twice.
  const Scratch wide(y.dtype == KP_FLOAT32 ? 0 : 2 * y.bytes());
  Images sums = y;
  if (y.dtype != KP_FLOAT32) sums.data = wide.as<void>(), sums.dtype = KP_FLOAT32;
  run(sums, {.size = sizeof(kp_value), .kind = KP_NONE});
  add_residual(static_cast<float*>(sums.data), Images::of(residual), activation_of(activation), y,
               microkernels, call.threads);
}

}  // namespace kp::conv::floats
