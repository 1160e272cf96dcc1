// The quantised GEMMs' entries, for any instruction set. Both take `a` as floats, and give floats.
#pragma once

#include "gemm/quantized/dynamic_weights.h"
#include "gemm/quantized/microkernels.h"
#include "gemm/quantized/nbits_weights.h"

namespace kp::gemm::quantized {

// matmul_nbits: weights of 2 to 8 bits, with a scale for each quantisation block.
struct NbitsProduct {
  const kp_value& a;
  const NbitsWeights& weights;
  const kp_value& bias;
  Activation activation;
  const kp_value& out;
};

// dynamic_quantize_matmul: weights of 8 bits, with a scale for each column or for all.
struct DynamicProduct {
  const kp_value& a;
  const DynamicWeights& weights;
  const kp_value &scale, &zero_point, &bias;
  Activation activation;
  bool per_row;  // whether each row of `a` is quantised by its own range
  const kp_value& out;
};

void run(const NbitsProduct& product, const NbitsMicrokernels& microkernels, Path path, int threads);
void run(const DynamicProduct& product, const DynamicMicrokernels& microkernels, Path path, int threads);

}  // namespace kp::gemm::quantized
