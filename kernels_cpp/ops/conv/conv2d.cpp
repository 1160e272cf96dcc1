// The driver of conv2d: from a call to an algorithm, through the weights' layout and the stages.

#include "ops/conv/algorithms.h"
#include "ops/conv/drivers.h"
#include "ops/conv/staging.h"

namespace kp::conv {
namespace {

void convolve_piece(const Convolution& whole, const Filters& filters, Index size, const Epilogue& epilogue,
                    const Micro& micro, const matmul::Micro* tiles, int threads) {
  const Stage in = floats_from(whole.x, micro.floats), out = floats_to(whole.y, micro.floats);
  if (size) {
    Magnitudes magnitudes;
    run_staged(whole, in, out, filters.bytes(), threads, [&](const Convolution& slab, int its_threads) {
      run_winograd(slab, filters, size, epilogue, micro, *tiles, magnitudes, its_threads);
    });
    if (magnitudes.are_safe(filters.largest_norm(), size)) return;
    KP_LOG_INFO(
        "conv2d: a number is not finite, or the sums cancel, so Winograd's result is computed again "
        "directly");
  }
  run_staged(whole, in, out, filters.bytes(), threads, [&](const Convolution& slab, int its_threads) {
    tiles ? run_indirect(slab, filters, epilogue, *tiles, its_threads)
          : run_depthwise(slab, filters.depthwise(), filters.depthwise_step(), epilogue, micro, its_threads);
  });
}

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

  const auto pack_and_run = [&](const Convolution& piece, const Images& its_w, Index first) {
    const Filters plan(its_w, piece.groups, panel, size);
    const Scratch scratch(call.packed ? 0 : plan.bytes());
    const Filters filters = plan.in(call.packed ? call.packed : scratch.as<void>());
    if (!call.packed) filters.pack(threads);
    convolve_piece(piece, filters, size, {bias.as<float>() + first, activation}, micro, tiles, threads);
  };
  call.packed || !tiles
      ? pack_and_run(whole, w, 0)
      : for_each_piece(whole, w, Filters(w, whole.groups, panel, size).bytes() / w.count, pack_and_run);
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
