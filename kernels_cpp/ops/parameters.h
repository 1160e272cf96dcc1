// The parameters of the ops that several files read, or that another op calls. Any other op states its own
// beside its driver.
#pragma once

#include "base/parameters.h"

namespace kp {

KP_PARAMETERS(Matmul, "matmul", a, b, bias, activation);
KP_PARAMETERS(Gemm, "gemm", a, b, c, alpha, beta, trans_a, trans_b);

KP_PARAMETERS(MatmulNbits, "matmul_nbits", a, b, scales, zero_points, bits, block_size, k, bias, activation,
              compute);
KP_PARAMETERS(DynamicQuantizeMatmul, "dynamic_quantize_matmul", a, b, scale, zero_point, bias, activation,
              per_row);

KP_PARAMETERS(Conv2d, "conv2d", x, w, bias, stride, padding, dilation, groups, activation, residual);
KP_PARAMETERS(QlinearConv2d, "qlinear_conv2d", x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale,
              y_zero_point, bias, stride, padding, dilation, groups, activation);

KP_PARAMETERS(Attention, "attention", q, k, v, mask, causal, scale, length, window, softcap);
KP_PARAMETERS(Rotary, "rotary", x, cos, sin, positions, interleaved);

KP_PARAMETERS(Moe, "moe", x, router_logits, w1, w2, bias1, bias2, top_k, normalize, activation, alpha, beta,
              limit);
KP_PARAMETERS(Qmoe, "qmoe", x, router_logits, w1, scales1, w2, scales2, zero_points1, zero_points2, bits,
              block_size, compute, bias1, bias2, top_k, normalize, activation, alpha, beta, limit);

}  // namespace kp
