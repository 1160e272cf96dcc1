// The algorithms read and write one type, channels last. Other arrays pass through a slab of rows at a time.
#pragma once

#include <functional>

#include "ops/conv/geometry.h"

namespace kp::conv {

// The form in which an algorithm has one of its arrays. Without `copy`, that is the array as it is.
struct Stage {
  kp_dtype dtype;
  Index pitch;
  std::function<void(const Images& from, const Images& to)> copy;
};

using Algorithm = std::function<void(const Convolution&, int threads)>;

// Slabs start at multiples of this many rows, so Winograd's tiles lie as they would in the whole.
constexpr Index kSlabUnit = 4;

// In rows of the result. Neighbours copy the rows of `x` that they share twice.
inline Index lowest_slab(const Axis& down) { return std::max(kSlabUnit, down.span() / down.stride); }

// Each slab reads all the weights, and so is no smaller than they are, as far as the images allow.
void run_staged(const Convolution& whole, const Stage& in, const Stage& out, Index weight_bytes, int threads,
                const Algorithm& algorithm);

// For algorithms on float32.
Stage floats_from(const Images& x, const matmul::Micro& floats);
Stage floats_to(const Images& y, const matmul::Micro& floats);

// For algorithms on bytes, either way.
Stage bytes_for(const Images& images);

// Calls visit(from, to, pixels) for runs of pixels that are evenly spaced in both, as matrices with a row for
// each pixel.
template <class Visit>
void for_each_run(const Images& from, const Images& to, const Visit& visit) {
  const bool flat = from.flattened().height == 1 && to.flattened().height == 1;
  const auto run = [](const Images& images, Index image, Index row) {
    return matmul::Matrix{images.some_images(image, 1).some_rows(row, 1).data, images.dtype,
                          images.pixel_step, images.channel_step};
  };
  for (Index image = 0; image < from.count; ++image) {
    for (Index row = 0; row < from.height; row += flat ? from.height : 1)
      visit(run(from, image, row), run(to, image, row), flat ? from.height * from.width : from.width);
  }
}

}  // namespace kp::conv
