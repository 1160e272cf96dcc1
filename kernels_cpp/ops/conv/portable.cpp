// The convolutions for any CPU.

#include "ops/conv/drivers.h"

namespace kp::conv {
namespace {

#include "simd/portable.h"

// clang-format off
#include "simd/math.h"
#include "ops/conv/depthwise_tiles.h"
#include "ops/conv/bytes.h"
// clang-format on

constexpr Micro kMicro{.floats = matmul::kPortable,
                       .depthwise = depthwise,
                       .dequantize = dequantize,
                       .requantize = requantize<>};

}  // namespace

KP_CONV_KERNEL(KP_RUN(convolve<kMicro, Method::kDirect>), "matmul.portable tiles", kTapsLayout,
               .name = "portable", .priority = 0);
KP_QLINEAR_KERNEL(KP_RUN(convolve_bytes<kMicro>), "dynamic_quantize_matmul.portable tiles", kByteTapsLayout,
                  .name = "portable", .priority = 0);

}  // namespace kp::conv
