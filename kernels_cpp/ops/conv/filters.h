// conv2d's weights as its algorithms read them.
//
// The layout "taps" has a matrix for each group, in matmul's panels: a column for each output, and a row for
// each tap and then channel. Depthwise weights are one row of all the channels for each tap instead.
//
// "taps+winograd2" and "taps+winograd4" go on with the largest norm of an output's weights, in a cache line
// of its own, and then whole panels of the transformed weights: in each, a row for each position and then
// channel.
#pragma once

#include "ops/conv/geometry.h"
#include "ops/conv/micro.h"

namespace kp::conv {

enum Parameter { kX, kW, kBias, kStride, kPadding, kDilation, kGroups, kActivation };

class Filters {
 public:
  // `panel` is that of the tiles, and `size` that of Winograd's tiles of the result, or 0.
  Filters(const Images& w, Index groups, Index panel, Index size, void* memory = nullptr);

  size_t bytes() const { return (taps_floats() + winograd_floats()) * sizeof(float); }

  // The transformed weights of the channels from `first` on.
  Filters from_channel(Index first) const;

  void pack(int threads) const;
  void unpack() const;

  // The panels of a group from `column` on, and from the row `level` on. Only the group's last can be
  // narrower; it may be read to the end of a vector.
  matmul::Panels panels(Index group, Index level, Index column) const;

  const float* depthwise() const { return data_; }
  Index depthwise_step() const { return round_up(w_.count, kWidestVector); }

  // Transformed weights are filled up to whole panels and whole vectors.
  Index column_unit() const { return std::max(panel_, kWidestVector); }
  float largest_norm() const { return data_[taps_floats()]; }
  matmul::Panels transformed(Index position, Index column) const;

 private:
  Index outputs() const { return w_.count / groups_; }
  Index depth() const { return w_.height * w_.width * w_.channels; }
  Index positions() const { return size_ ? (size_ + 2) * (size_ + 2) : 0; }
  Index taps_floats() const;
  Index winograd_floats() const;

  template <class Move>
  void for_each_weight(Index output, const Move& move) const;
  void pack_panel(Index group, Index column, const Index* levels) const;
  float transform_panel(Index column) const;

  const Images w_;
  const Index groups_, panel_, size_;
  float* const data_;
  Index first_channel_ = 0;
};

// By the size of Winograd's tiles.
extern const kp_layout kTapsLayout, kWinograd2Layout, kWinograd4Layout;

}  // namespace kp::conv
