// The layout of prepacked weights. Each matrix of k by n is cut into panels of `panel` columns, and the
// panels follow each other, each in row-major order. The last one is as narrow as what is left, and
// elements keep their type, so the packed form is exactly as large as its source.
#pragma once

#include "ops/matmul/product.h"

namespace kp::matmul {

enum class Direction { kPack, kUnpack };

size_t packed_bytes(const kp_call* call);

// Baseline code, since it only moves elements.
void move_weights(const kp_call& call, bool transposed, Index panel, Direction direction);

template <bool kGemm, Index kPanel, Direction kDirection>
kp_status move_weights(const kp_call& call) {
  move_weights(call, kGemm && argument(call, kTransB).integer, kPanel, kDirection);
  return KP_DONE;
}

template <Index kPanel>
constexpr char kLayoutName[] = {'p', 'a', 'n', 'e', 'l', 's', '0' + kPanel / 10, '0' + kPanel % 10, '\0'};

// The width of a layout's panels. Throws if it is none of these.
Index panel_of(const kp_layout& layout);

template <bool kGemm, Index kPanel>
constexpr kp_layout kLayout{sizeof(kp_layout), kLayoutName<kPanel>, packed_bytes,
                            entry<move_weights<kGemm, kPanel, Direction::kPack>>,
                            entry<move_weights<kGemm, kPanel, Direction::kUnpack>>};

}  // namespace kp::matmul
