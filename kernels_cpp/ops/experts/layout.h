// The layout of prepacked experts: a header, and then each expert's two matrices, in the layout of the
// kernels that multiply by them.
#pragma once

#include "ops/experts/matrices.h"

namespace kp::experts {

struct alignas(64) Header {
  size_t bytes[2];  // of one matrix, for each stage

  size_t offset_of(Index expert, Stage stage) const {
    return sizeof(Header) + expert * (bytes[kFirst] + bytes[kSecond]) +
           (stage == kSecond ? bytes[kFirst] : 0);
  }
};

// Null if the call is not prepacked.
inline char* packed_matrix(const kp_call& call, Index expert, Stage stage) {
  if (!call.packed) return nullptr;
  return static_cast<char*>(call.packed) + static_cast<const Header*>(call.packed)->offset_of(expert, stage);
}

extern const kp_layout kFloatLayout, kQuantizedLayout;

}  // namespace kp::experts
