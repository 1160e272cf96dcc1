// Where the tiles of Winograd's algorithm lie. They count row by row, through all the images.
#pragma once

#include "ops/conv/geometry.h"

namespace kp::conv {

class Tiling {
 public:
  struct Place {
    Index image, top, left;  // in the result
  };

  static constexpr Index kMostPositions = 36;

  Tiling(const Convolution& convolution, Index size)
      : of_(convolution),
        size_(size),
        down_(divide_up(of_.y.height, size)),
        across_(divide_up(of_.y.width, size)) {}

  Index count() const { return of_.y.count * down_ * across_; }
  Index positions() const { return (size_ + 2) * (size_ + 2); }

  Place place_of(Index tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * size_, tile % across_ * size_};
  }
  void advance(Place& place) const {
    if ((place.left += size_) < of_.y.width) return;
    place.left = 0;
    if ((place.top += size_) >= of_.y.height) place.top = 0, ++place.image;
  }

  template <class T>
  void find_input(const Place& place, const T* blanks, const T** pixels) const {
    find(of_.x, {place.image, place.top - of_.down.before, place.left - of_.across.before}, size_ + 2, blanks,
         pixels);
  }
  template <class T>
  void find_result(const Place& place, T** pixels) const {
    find<T>(of_.y, place, size_, nullptr, pixels);
  }

 private:
  template <class T>
  static void find(const Images images, const Place place, Index size, T* outside, T** pixels) {
    for (Index row = place.top; row < place.top + size; ++row) {
      for (Index column = place.left; column < place.left + size; ++column) {
        const bool inside = size_t(row) < size_t(images.height) && size_t(column) < size_t(images.width);
        *pixels++ = inside ? images.at<T>(place.image, row, column) : outside;
      }
    }
  }

  const Convolution& of_;
  const Index size_, down_, across_;
};

}  // namespace kp::conv
