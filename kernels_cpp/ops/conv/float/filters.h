// The packed forms of conv2d's weights.
//
// The layout "taps" has a matrix for each group, in the float GEMM's panels. It has a column for each output,
// and k runs over the taps and, within each, the channels. Depthwise weights are instead a row of all the
// channels for each tap.
//
// "taps+winograd2" and "taps+winograd4" append the largest 2-norm of one output's weights, in a cache line of
// its own, and then the transformed weights in whole panels. In a panel, rows run over the positions and,
// within each, the channels.
#pragma once

#include "ops/conv/geometry.h"
#include "ops/conv/microkernels.h"

namespace kp::conv::floats {

class Filters {
 public:
  // `nr` is the borrowed GEMM's. `size` is that of Winograd's output tiles, or 0.
  Filters(const Images& w, Index groups, Index nr, Index size, void* memory = nullptr);

  size_t bytes() const { return (taps_floats() + winograd_floats()) * sizeof(float); }

  // A view whose transformed weights start at the channel `first`.
  Filters from_channel(Index first) const;

  void pack(int threads) const;
  void unpack() const;

  // A group's panels from (k0, column) on. Only its last can be narrower than NR, and that may still be read
  // in whole vectors.
  gemm::Panels panels(Index group, Index k0, Index column) const;

  // The k by outputs matrix of a group from `column` on, up to the end of its panel. Depthwise weights have
  // it too.
  gemm::Matrix weights_from(Index group, Index column) const;

  const float* depthwise() const { return data_; }
  Index depthwise_stride() const { return round_up(w_.count, kWidestVector); }

  // The transformed weights' columns are padded to whole panels and whole vectors.
  Index column_unit() const { return std::max(nr_, kWidestVector); }
  float largest_norm() const { return data_[taps_floats()]; }
  gemm::Panels transformed(Index position, Index column) const;
  Index position_stride() const { return w_.channels * nr_; }

 private:
  Index outputs() const { return w_.count / groups_; }
  Index depth() const { return w_.height * w_.width * w_.channels; }
  Index positions() const { return size_ ? (size_ + 2) * (size_ + 2) : 0; }
  Index taps_floats() const;
  Index winograd_floats() const;

  template <class Move>
  void for_each_weight(Index output, const Move& move) const;
  void pack_panel(Index group, Index column, const Index* k_of) const;
  float transform_panel(Index column) const;

  const Images w_;
  const Index groups_, nr_, size_;
  float* const data_;
  Index first_channel_ = 0;
};

// For the direct algorithms, for F(2 x 2, 3 x 3) and for F(4 x 4, 3 x 3).
extern const kp_layout kTapsLayout, kWinograd2Layout, kWinograd4Layout;

}  // namespace kp::conv::floats
