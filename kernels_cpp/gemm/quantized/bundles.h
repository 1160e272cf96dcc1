// Packs weights of 5 and 6 bits into the bundles of panels.h, and back. This is baseline code, since a
// layout's functions must run on any CPU.
#pragma once

#include "gemm/quantized/panels.h"

namespace kp::gemm::quantized {

// Some columns of weights, each a stream of bits with the first weight lowest.
struct Streams {
  uint8_t* data;
  Index column_stride;  // in bytes
  Index columns, bits;
};

// `depth` weights of each column become whole bundles of one panel, of `stored_bits`.
void bundles_from_streams(const Streams& from, Index depth, Index stored_bits, uint32_t* to);
void streams_from_bundles(const uint32_t* from, Index depth, Index stored_bits, const Streams& to);

}  // namespace kp::gemm::quantized
