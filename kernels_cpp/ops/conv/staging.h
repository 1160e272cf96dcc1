// The algorithms read and write one type, in one order. Any other array is staged: converted in scratch
// memory, a slab of rows at a time.
#pragma once

#include <functional>

#include "gemm/float/microkernels.h"
#include "ops/conv/geometry.h"

namespace kp::conv {

// The form in which an algorithm needs one of its arrays. Without `copy`, the array is used in place.
struct Stage {
  kp_dtype dtype;
  Index pitch;
  std::function<void(const Images& from, const Images& to)> copy;
  bool in_planes = false;  // or else channels last

  Images form_of(const Images& images, void* memory) const {
    return in_planes ? images.staged_in_planes(memory, dtype) : images.staged(memory, dtype, pitch);
  }
};

using Algorithm = std::function<void(const Convolution&, int threads)>;

// Slabs start at multiples of this many rows, so that Winograd's tiles are the same as without staging.
constexpr Index kSlabUnit = 4;

// The least height of a slab, in rows of the result. Rows of `x` that two slabs share are copied twice.
inline Index lowest_slab(const Axis& down) { return std::max(kSlabUnit, down.span() / down.stride); }

// Runs `algorithm` on each slab. Every slab reads all the weights, so it is made at least as large as they
// are, if the images allow.
void run_staged(const Convolution& whole, const Stage& in, const Stage& out, Index weight_bytes, int threads,
                const Algorithm& algorithm);

// Copies to float32 with contiguous channels; and back, also from planes.
void widen(const Images& from, const Images& to, const gemm::floats::Microkernels& floats);
void narrow(const Images& from, const Images& to, const gemm::floats::Microkernels& floats);

// For algorithms on float32.
Stage floats_from(const Images& x, const gemm::floats::Microkernels& floats);
Stage floats_to(const Images& y, const gemm::floats::Microkernels& floats);

// For the algorithm on float32 planes.
Stage planes_from(const Images& x, const gemm::floats::Microkernels& floats);
Stage planes_to(const Images& y, const gemm::floats::Microkernels& floats);

// For algorithms on bytes, either way.
Stage bytes_for(const Images& images);

// Calls visit(from, to, pixels) for runs of pixels that are evenly spaced in both, as matrices with a row for
// each pixel.
template <class Visit>
void for_each_run(const Images& from, const Images& to, const Visit& visit) {
  const bool flat = from.flattened().height == 1 && to.flattened().height == 1;
  const auto run = [](const Images& images, Index image, Index row) {
    return gemm::Matrix{images.some_images(image, 1).some_rows(row, 1).data, images.dtype,
                        images.pixel_stride, images.channel_stride};
  };
  for (Index image = 0; image < from.count; ++image) {
    for (Index row = 0; row < from.height; row += flat ? from.height : 1)
      visit(run(from, image, row), run(to, image, row), flat ? from.height * from.width : from.width);
  }
}

}  // namespace kp::conv
