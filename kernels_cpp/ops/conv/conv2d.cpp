// The driver of conv2d: from a call to an algorithm, through the weights' layout and the stages.

#include <cmath>

#include "ops/conv/algorithms.h"
#include "ops/conv/drivers.h"
#include "ops/conv/staging.h"

namespace kp::conv {
namespace {

// In channels. A thinner layer would spend most of its time on the result.
constexpr Index kThinnestLayer = 32;

// Under this, scratch memory is not worth any speed.
constexpr Index kLeastBudget = 256 << 10;

// Some outputs of a call. Where the images are small beside the channels, those go a layer at a time, and
// each layer adds to the result. The layers must not depend on the threads, since they round the sums.
class Piece {
 public:
  struct Tools {
    const Micro& micro;
    const matmul::Micro* tiles;  // null for depthwise weights
    void* packed;                // or null
  };

  // `size` is that of Winograd's tiles, or 0.
  Piece(const Convolution& whole, const Images& w, Index size, const Tools& tools)
      : whole_(whole), w_(w), size_(size), tools_(tools) {}

  // False if Winograd's result is not to be trusted.
  bool run(const Epilogue& epilogue, int threads) {
    const Stage out = floats_to(whole_.y, tools_.micro.floats);
    const Index layer = layer_for(out.copy || floats_from(whole_.x, tools_.micro.floats).copy);
    if (layer >= w_.channels) {
      const float norm = run_layer(whole_, 0, w_.channels, out, epilogue, threads);
      return !size_ || magnitudes_.are_safe(norm, size_);
    }
    std::atomic<float> norm;  // each slab finds the same
    run_staged(whole_, {}, out, whole_.budget, threads, [&](const Convolution& slab, int its_threads) {
      float squares = 0;
      for (Index first = 0, count; first < w_.channels; first += count) {
        const bool last = w_.channels - first < layer + kWidestVector;
        count = last ? w_.channels - first : layer;
        Convolution part = slab;
        part.x = slab.x.some_channels(first, count);
        const Epilogue its{epilogue.bias, last ? epilogue.activation : Activation::kNone, first > 0, last};
        const float its_norm = run_layer(part, first, count, {}, its, its_threads);
        squares = its_norm * its_norm + (tools_.packed ? 0 : squares);
      }
      norm = std::sqrt(squares);
    });
    return !size_ || magnitudes_.are_safe(norm, size_);
  }

 private:
  Filters filters_of(const Images& w, void* memory) const {
    return {w, whole_.groups, tools_.tiles ? tools_.tiles->panel : 1, size_, memory};
  }

  // Weights in half precision pass through float32 on their way to be packed.
  Stage widening(const Images& w) const {
    return w.dtype == KP_FLOAT32 ? Stage{} : floats_from(w, tools_.micro.floats);
  }

  Index layer_for(bool staged) const {
    if (whole_.groups > 1 || w_.channels <= kThinnestLayer || (tools_.packed && !size_)) return w_.channels;
    const Index band = size_ ? winograd_bytes_per_channel(whole_, size_) : 0;
    const Index copies = filters_of(w_, nullptr).bytes() + (widening(w_).copy ? 2 * w_.bytes() : 0);
    const Index per_channel = band + (tools_.packed ? 0 : copies / w_.channels);
    const Index room = std::max(whole_.budget, kLeastBudget) / (staged ? 2 : 1) - band * kWinogradSums;
    if (room / per_channel >= w_.channels) return w_.channels;
    const Index fitting = room / per_channel / kWidestVector * kWidestVector;
    return even_part(w_.channels, std::max(fitting, kThinnestLayer), kWidestVector);
  }

  void pack(Images w, void* memory, int threads) const {
    const Stage stage = widening(w);
    const Scratch widened(stage.copy ? (w.pixels() * stage.pitch + kWidestVector) * sizeof(float) : 0);
    if (stage.copy) {
      const Images narrow = std::exchange(w, w.staged(widened.as<void>(), KP_FLOAT32, stage.pitch));
      stage.copy(narrow, w);
    }
    filters_of(w, memory).pack(threads);
  }

  // Returns the largest norm of an output's weights: over all their channels, if they are prepacked.
  float run_layer(Convolution part, Index first, Index count, const Stage& out, const Epilogue& epilogue,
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
      const Micro& micro = tools_.micro;
      const matmul::Micro* const tiles = tools_.tiles;
      if (size_) return run_winograd(slab, filters, size_, epilogue, micro, *tiles, magnitudes_, its_threads);
      if (tiles) return run_indirect(slab, filters, epilogue, *tiles, its_threads);
      run_depthwise(slab, filters.depthwise(), filters.depthwise_step(), epilogue, micro, its_threads);
    };
    run_staged(part, floats_from(part.x, tools_.micro.floats), out, filters.bytes(), threads, algorithm);
    return size_ ? filters.largest_norm() : 0;
  }

  const Convolution& whole_;
  const Images& w_;
  const Index size_;
  const Tools tools_;
  Magnitudes magnitudes_;
};

}  // namespace

kp_status convolve(const kp_call& call, const Micro& micro, Method method) {
  const Images w = Images::of(argument(call, kW));
  const Convolution whole = Convolution::of(call, w, kStride);
  if (whole.y.bytes() == 0) return KP_DONE;
  const matmul::Micro* tiles = is_depthwise(w, whole.groups) ? nullptr : &Used(call).tiles<matmul::Micro>();
  const Index size = static_cast<Index>(method), panel = tiles ? tiles->panel : 1;
  const int threads = whole.threads_for(call.threads);

  const Scratch bias((w.count + kWidestVector) * sizeof(float));
  std::fill_n(bias.as<float>(), w.count + kWidestVector, 0);
  if (const kp_value& given = argument(call, kBias); given.kind == KP_ARRAY) {
    for (Index output = 0; output < w.count; ++output)
      bias.as<float>()[output] = data<float>(given)[output * (given.strides[0] / Index{sizeof(float)})];
  }
  const Activation activation = activation_of(argument(call, kActivation));

  const auto run = [&](const Convolution& piece, const Images& its_w, Index first) {
    const Epilogue epilogue{bias.as<float>() + first, activation};
    if (Piece(piece, its_w, size, {micro, tiles, call.packed}).run(epilogue, threads)) return;
    KP_LOG_INFO(
        "conv2d: a number is not finite, or the sums cancel, so Winograd's result is computed again "
        "directly");
    Piece(piece, its_w, 0, {micro, tiles, call.packed}).run(epilogue, threads);
  };
  call.packed || !tiles
      ? run(whole, w, 0)
      : for_each_piece(whole, w, Filters(w, whole.groups, panel, size).bytes() / w.count, run);
  return KP_DONE;
}

// With one tap, the layout "taps" is the used kernel's own.
kp_status pointwise(const kp_call& call) {
  const Images x = Images::of(argument(call, kX)), w = Images::of(argument(call, kW));
  const View a(x.data, KP_FLOAT32, {x.pixels(), x.channels});
  const View b(w.data, KP_FLOAT32, {w.channels, w.count}, {w.channel_step, w.image_step});
  const View out(call.out->data, KP_FLOAT32, {x.pixels(), w.count});
  const kp_value arguments[] = {a.value(), b.value(), argument(call, kBias), argument(call, kActivation)};
  Used(call).run(arguments, out.value(), call.packed, call.threads);
  return KP_DONE;
}

}  // namespace kp::conv
