// What layer_norm, rms_norm and group_norm have in common.
#pragma once

#include "ops/norms/moments.h"
#include "ops/norms/stage.h"

namespace kp::norms {

// `count` groups of `size` elements each, which are standardised and then given their gains.
struct Normalization {
  Operands operands;
  Index count, size;
  Gains gains;
  Moments moments;  // before any measuring
  Array skip{};     // if it has data: `skip_count` groups, which repeat
  Index skip_count = count;
  const float* bias = nullptr;

  bool adds() const { return skip.data || bias; }
};

// For groups that lie on end.
void normalize_rows(const Normalization& job, int threads);

// For samples of `pixels` by `channels`, whose groups are runs of channels. It adds no skip or bias.
void normalize_channels_last(const Normalization& job, Index pixels, Index channels, int threads);

}  // namespace kp::norms
