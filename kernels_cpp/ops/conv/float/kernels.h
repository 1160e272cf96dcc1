// conv2d's driver, and what a target's file needs to declare kernels over it.
#pragma once

#include "ops/conv/float/filters.h"
#include "ops/conv/kernels.h"

namespace kp::conv::floats {

// kDirect is depthwise or indirect, as the weights' shape says. Winograd's are the size of their output
// tiles.
enum class Method { kPlanes = -2, kPointwise = -1, kDirect, kWinograd2 = 2, kWinograd4 = 4 };

void convolve(const kp_call& call, const Microkernels& microkernels, Method method);

// Static, or GCC 14 lets the linker merge the instances for different files' own kMicrokernels.
template <const Microkernels& kMicrokernels, Method kMethod>
static kp_status run(const kp_call& call) {
  convolve(call, kMicrokernels, kMethod);
  return KP_DONE;
}

struct FloatVariant : Variant {
  Method method = Method::kDirect;
};

constexpr FloatVariant kLastResort{{.uses = "matmul.portable tiles", .layout = &kTapsLayout}};
constexpr FloatVariant kIndirect{{.when = "not depthwise", .uses = "matmul tiles", .layout = &kTapsLayout}};
constexpr FloatVariant kDepthwise{{.when = "depthwise", .layout = &kTapsLayout}};
constexpr FloatVariant kPointwise{
    {.when = "window == stride == (1, 1) and padding == (0, 0, 0, 0) and groups == 1 and channels_last and "
             "dtype == 'float32'",
     .uses = "matmul",
     .layout = &kTapsLayout},
    Method::kPointwise};

// Channels-last tiles waste the lanes that a group's outputs do not fill, and planes must be transposed for
// them. Small planes waste lanes in turn.
constexpr char kPreferPlanes[] =
    "(depthwise and (channels < 8 or (not channels_last and pixels >= 400 * batch))) or "
    "(not depthwise and pixels >= 32 * batch and stride <= (4, 4) and ("
    "(not channels_last and (channels <= 12 * groups or (window == (1, 1) and channels <= 384 * groups))) or "
    "(outputs <= 12 * groups and ((window != (1, 1) and stride == (1, 1)) or "
    "(channels <= 32 * groups and (window != (1, 1) or stride == (1, 1)))))))";
constexpr FloatVariant kPlanes{{.prefer = kPreferPlanes, .uses = "matmul tiles", .layout = &kTapsLayout},
                               Method::kPlanes};

// NEON's vectors are short, so fewer layers waste their lanes. The others keep the GEMM's tiles, which may be
// SME's.
constexpr FloatVariant kFewPlanes{
    {.prefer = "outputs <= 4 * groups and pixels >= 32 * batch and stride <= (2, 2) and "
               "(not channels_last or channels < 4)",
     .uses = "matmul tiles",
     .layout = &kTapsLayout},
    Method::kPlanes};

// Transforming the weights costs as much as some hundred pixels do, and reading them as much as about a
// dozen. Larger tiles save more multiplications, until their transformed weights outgrow the caches.
constexpr FloatVariant kWinograd2{
    {.when = kWhenWinograd,
     .prefer = "outputs >= 16 and (pixels >= 100 or prepacked and pixels >= 16)",
     .uses = "matmul tiles",
     .layout = &kWinograd2Layout},
    Method::kWinograd2};
constexpr FloatVariant kWinograd4{
    {.when = kWhenWinograd,
     .prefer =
         "outputs >= 16 and channels * outputs <= 131072 and (pixels >= 400 or prepacked and pixels >= 16)",
     .uses = "matmul tiles",
     .layout = &kWinograd4Layout},
    Method::kWinograd4};

}  // namespace kp::conv::floats

// Declares a kernel over the file's kMicrokernels.
#define KP_CONV2D_KERNEL(name, target, offset, variant)                            \
  KP_CONV_KERNEL("conv2d", name, target, offset, "", " residual", floats::variant, \
                 floats::run<kMicrokernels, floats::variant.method>)
