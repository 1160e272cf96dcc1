// qlinear_conv2d's driver, and what a target's file needs to declare kernels over it.
#pragma once

#include "ops/conv/kernels.h"
#include "ops/conv/quantized/filters.h"

namespace kp::conv::quantized {

// What a kernel has beside the usual micro-kernels.
struct OwnTiles {
  const IntegerTransforms* transforms = nullptr;  // with these, it uses Winograd's algorithm
  const ByteDepthwise* depthwise = nullptr;       // without it, a depthwise call runs in floats
  ShallowBytes::Run shallow = nullptr;
};

kp_status convolve(const kp_call& call, const Microkernels& microkernels, const OwnTiles& own);

constexpr OwnTiles kNoOwnTiles;

// Static, or GCC 14 lets the linker merge the instances for different files' own kMicrokernels.
template <const Microkernels& kMicrokernels, const OwnTiles& kOwn = kNoOwnTiles>
static kp_status run(const kp_call& call) {
  return convolve(call, kMicrokernels, kOwn);
}

constexpr Variant kLastResort{.uses = "dynamic_quantize_matmul.portable tiles", .layout = &kByteTapsLayout};
constexpr Variant kIndirect{
    .when = "not depthwise", .uses = "dynamic_quantize_matmul tiles", .layout = &kByteTapsLayout};
constexpr Variant kDepthwise{.when = "depthwise", .layout = &kByteTapsLayout};

constexpr Variant kShallow{
    .when = "groups == 1",
    .prefer = "dtype == 'uint8' and (channels <= 28 or (channels <= 256 and window == (1, 1)))",
    .uses = "dynamic_quantize_matmul.avx512_vnni tiles",
    .layout = &kByteTapsLayout};

constexpr Variant winograd(const char* uses) {
  return {kWhenWinograd, "pixels >= 300 or prepacked and pixels >= 16", uses, &kByteWinogradLayout};
}

}  // namespace kp::conv::quantized

// Declares a kernel over the file's kMicrokernels.
#define KP_QLINEAR_KERNEL(name, target, offset, variant)                             \
  KP_CONV_KERNEL("qlinear_conv2d", name, target, offset, "", "", quantized::variant, \
                 quantized::run<kMicrokernels>)

// The same with the file's kForWinograd, on the 16-bit micro-kernel of the same target's GEMM. VNNI
// multiplies bytes twice as fast as 16-bit integers, which leaves Winograd's algorithm nothing to gain there.
#define KP_QLINEAR_WINOGRAD_KERNEL(name, target, offset)                                              \
  KP_CONV_KERNEL("qlinear_conv2d", name, target, offset, " and not avx_vnni and not avx512_vnni", "", \
                 quantized::winograd("dynamic_quantize_matmul." #target " tiles"),                    \
                 quantized::run<kMicrokernels, kForWinograd>)
