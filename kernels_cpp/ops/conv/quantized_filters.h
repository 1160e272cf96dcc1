// qlinear_conv2d's weights as its algorithms read them. Zero points are no part of them.
//
// The layout "taps" has a matrix for each group, in dynamic_quantize_matmul's layout: a column for each
// output, and a row for each tap and then channel. Depthwise weights are one row of all the channels for each
// tap instead, unchanged.
//
// "taps+winograd2" goes on with the transformed weights, made signed and times 4, as pairs of int16_t: panels
// with a line for each position and then pair of channels. Their last step of channels overlaps the one
// before it, with zeros there. One more panel has a filter of ones, which adds up each window for the zero
// points.
#pragma once

#include "ops/conv/geometry.h"
#include "ops/conv/micro.h"

namespace kp::conv {

struct QuantizedParameter {
  enum {
    kX,
    kXScale,
    kXZero,
    kW,
    kWScale,
    kWZero,
    kYScale,
    kYZero,
    kBias,
    kStride,
    kPadding,
    kDilation,
    kGroups,
    kActivation
  };
};

// What makes an array's bytes unsigned, and keeps their order.
inline uint8_t flip_of(kp_dtype dtype) { return dtype == KP_INT8 ? 0x80 : 0; }

class ByteFilters {
 public:
  static constexpr Index kPositions = 16;

  ByteFilters(const Images& w, Index groups, bool winograd, void* memory = nullptr)
      : w_(w), groups_(groups), winograd_(winograd), data_(static_cast<char*>(memory)) {}

  // Most depthwise kernels add in float32, where sums of up to 256 taps are exact.
  bool depthwise() const { return is_depthwise(w_, groups_) && depth() <= 256; }
  Index depth() const { return w_.height * w_.width * w_.channels; }

  size_t bytes() const {
    return taps_bytes() + (winograd_ ? (ones() + quantized::kPanel) * kPositions * padded_channels() * 2 : 0);
  }
  ByteFilters in(void* memory) const { return {w_, groups_, winograd_, memory}; }

  // A call that runs Winograd's algorithm needs no taps.
  void pack_taps(int threads) const;
  void transform(int threads) const;
  void unpack() const;

  uint8_t flip() const { return flip_of(w_.dtype); }
  const uint8_t* depthwise_row(Index tap) const { return reinterpret_cast<uint8_t*>(data_) + tap * w_.count; }

  // The weights are unsigned, and so are their columns' sums.
  struct Matrix {
    quantized::Lines<uint32_t> words;
    const int64_t* sums;
    int lowest;  // as in DynamicWeights
  };
  Matrix matrix(Index group) const;
  bool fit_seven_bits() const;

  Index padded_channels() const { return round_up(w_.channels, quantized::kStep); }
  Index ones() const { return round_up(w_.count, quantized::kPanel); }  // the column of that filter
  quantized::Lines<uint32_t> transformed(Index position, Index column) const;

 private:
  Index outputs() const { return w_.count / groups_; }
  size_t group_bytes() const;
  size_t taps_bytes() const { return depthwise() ? depth() * w_.count : groups_ * group_bytes(); }

  // Calls use(weights) with a group's matrix, whose columns are at `plain`.
  template <class Use>
  auto with_matrix(Index group, void* plain, const Use& use) const;
  template <class Move>
  void for_each_weight(Index output, uint8_t* to, Index step, const Move& move) const;
  void transform_panel(Index column) const;

  const Images w_;
  const Index groups_;
  const bool winograd_;
  char* const data_;
};

extern const kp_layout kByteTapsLayout, kByteWinogradLayout;

}  // namespace kp::conv
