// The drivers of conv2d and qlinear_conv2d, once for all instruction sets.
#pragma once

#include "ops/conv/filters.h"
#include "ops/conv/quantized_filters.h"

namespace kp::conv {

// kDirect is depthwise or indirect, as the weights' shape says.
enum class Method { kDirect, kWinograd2 = 2, kWinograd4 = 4 };

kp_status convolve(const kp_call& call, const Micro& micro, Method method);
kp_status pointwise(const kp_call& call);

// With `transforms`, by Winograd's algorithm. Without `depthwise`, such a call runs in floats.
kp_status convolve_bytes(const kp_call& call, const Micro& micro, const IntegerTransforms* transforms,
                         const ByteDepthwise* depthwise);

template <const Micro& kMicro, Method kMethod>
kp_status convolve(const kp_call& call) {
  return convolve(call, kMicro, kMethod);
}

template <const Micro& kMicro, const IntegerTransforms* kTransforms = nullptr,
          const ByteDepthwise* kDepthwise = nullptr>
kp_status convolve_bytes(const kp_call& call) {
  return convolve_bytes(call, kMicro, kTransforms, kDepthwise);
}

constexpr char kWhenWinograd[] =
    "window == (3, 3) and stride == dilation == (1, 1) and groups == 1 and 16 <= channels <= 1024";
constexpr char kWhenPointwise[] =
    "window == stride == (1, 1) and padding == (0, 0, 0, 0) and groups == 1 and channels_last and dtype == "
    "'float32'";

// Transforming the weights takes as long as some hundred pixels do, and reading them as about a dozen. Larger
// tiles save more, until their weights outgrow the caches.
constexpr char kPreferWinograd4[] =
    "outputs >= 16 and channels * outputs <= 131072 and (pixels >= 400 or prepacked and pixels >= 16)";
constexpr char kPreferWinograd2[] = "outputs >= 16 and (pixels >= 100 or prepacked and pixels >= 16)";

}  // namespace kp::conv

// Each takes one of the KP_RUN macros with its function, what it uses, and then the fields of kp_kernel from
// `name` to `priority`.
#define KP_CONV_KERNEL(function, used, its_layout, ...)                                             \
  KP_KERNEL(.op = "conv2d", __VA_ARGS__, .takes = "bias stride padding dilation groups activation", \
            .strided = true, .layout = &its_layout, function, .uses = used)
#define KP_QLINEAR_KERNEL(function, used, its_layout, ...)                                                  \
  KP_KERNEL(.op = "qlinear_conv2d", __VA_ARGS__, .takes = "bias stride padding dilation groups activation", \
            .strided = true, .layout = &its_layout, function, .uses = used)

// An instruction set's kernels, from its kMicro.
#define KP_CONV_KERNELS(run_on, prefix, features, rank)                                                     \
  KP_CONV_KERNEL(run_on(convolve<kMicro, Method::kDirect>), "matmul tiles", kTapsLayout,                    \
                 .name = prefix "_indirect", .needs = features, .when = "not depthwise", .priority = rank); \
  KP_CONV_KERNEL(run_on(convolve<kMicro, Method::kDirect>), "", kTapsLayout, .name = prefix "_depthwise",   \
                 .needs = features, .when = "depthwise", .priority = rank + 1);                             \
  KP_CONV_KERNEL(run_on(pointwise), "matmul", kTapsLayout, .name = prefix "_pointwise", .needs = features,  \
                 .when = kWhenPointwise, .priority = rank + 2);                                             \
  KP_CONV_KERNEL(run_on(convolve<kMicro, Method::kWinograd2>), "matmul tiles", kWinograd2Layout,            \
                 .name = prefix "_winograd2", .needs = features, .when = kWhenWinograd,                     \
                 .prefer = kPreferWinograd2, .priority = rank + 3);                                         \
  KP_CONV_KERNEL(run_on(convolve<kMicro, Method::kWinograd4>), "matmul tiles", kWinograd4Layout,            \
                 .name = prefix "_winograd4", .needs = features, .when = kWhenWinograd,                     \
                 .prefer = kPreferWinograd4, .priority = rank + 4);                                         \
  KP_QLINEAR_KERNEL(run_on(convolve_bytes<kMicro>), "dynamic_quantize_matmul tiles", kByteTapsLayout,       \
                    .name = prefix "_indirect", .needs = features, .when = "not depthwise",                 \
                    .priority = rank);                                                                      \
  KP_QLINEAR_KERNEL(run_on(convolve_bytes<kMicro>), "", kByteTapsLayout, .name = prefix "_depthwise",       \
                    .needs = features, .when = "depthwise", .priority = rank + 1)

// From kMicro and kIntegerTransforms, on the tiles of `product`. VNNI multiplies bytes twice as fast as
// halves, which leaves nothing to gain.
#define KP_BYTE_WINOGRAD_KERNEL(prefix, product, features, rank)                                            \
  KP_QLINEAR_KERNEL(KP_RUN_ON_X86_64(convolve_bytes<kMicro, &kIntegerTransforms>),                          \
                    "dynamic_quantize_matmul." product " tiles", kByteWinogradLayout,                       \
                    .name = prefix "_winograd2", .needs = features " and not avx_vnni and not avx512_vnni", \
                    .when = kWhenWinograd, .prefer = "pixels >= 300 or prepacked and pixels >= 16",         \
                    .priority = rank)
