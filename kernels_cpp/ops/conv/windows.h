// The table of pointers through which a convolution reads its input, in place of an im2col copy.
#pragma once

#include "ops/conv/geometry.h"

namespace kp::conv {

// A window is a run of segments, each of adjacent elements: the channels of one tap, or with few channels,
// of a whole row of taps. A segment in the padding points at blanks. `x` has adjacent channels.
template <class T>
class Windows {
 public:
  Windows(const Convolution& convolution, T blank, bool may_join = true)
      : of_(convolution),
        joined_(may_join && joins(convolution) ? of_.across.taps : 1),
        blanks_(joined_ * of_.x.channels * sizeof(T)) {
    std::fill_n(blanks_.as<T>(), joined_ * of_.x.channels, blank);
  }

  Index segments() const { return of_.taps() / joined_; }
  Index depth() const { return joined_ * of_.group_channels(); }  // of a segment, within one group
  const T* blanks() const { return blanks_.as<T>(); }

  // A joined segment that is partly in the padding is copied. This bounds the copies of one `fill`.
  Index edge_elements(Index pixels, Index segments) const {
    const Index in_a_row = 2 * divide_up(joined_ - 1, of_.across.stride);
    return std::min(pixels, (pixels / of_.y.width + 2) * in_a_row) * segments * depth();
  }

  // Sets table[s * step + p], for some pixels of the result and some segments.
  void fill(Index first_pixel, Index pixels, Index first_segment, Index segments, const T** table, Index step,
            T* edges = nullptr) const {
    const Images &x = of_.x, &y = of_.y;
    const Index stride = of_.across.stride, per_row = of_.across.taps / joined_;
    const Index first_row = first_pixel / y.width, first_image = first_row / y.height;
    const T* const blanks = this->blanks();
    for (Index segment = first_segment; segment < first_segment + segments; ++segment, table += step) {
      const Index top = segment / per_row * of_.down.dilation - of_.down.before;
      const Index left = segment % per_row * of_.across.dilation - of_.across.before;
      // The columns of the result at which the whole segment lies inside.
      const Index inside_from = divide_up(std::max<Index>(-left, 0), stride);
      const Index inside_to = divide_up(std::max<Index>(x.width - joined_ + 1 - left, 0), stride);

      Index image = first_image, row = first_row - image * y.height, from = first_pixel - first_row * y.width;
      for (Index done = 0; done < pixels; from = 0) {
        const Index to = std::min(y.width, from + pixels - done), source_row = top + row * of_.down.stride;
        const T** const run = table + done;
        done += to - from;
        if (source_row < 0 || source_row >= x.height) {
          std::fill_n(run, to - from, blanks);
        } else {
          const T* const line = x.at<T>(image, source_row, 0);
          const Index low = std::clamp(inside_from, from, to), high = std::clamp(inside_to, low, to);
          for (Index at = from; at < low; ++at) run[at - from] = at_edge(line, left + at * stride, edges);
          if (low < high)
            fill_evenly(run + low - from, high - low, line + (left + low * stride) * x.pixel_step,
                        stride * x.pixel_step);
          for (Index at = high; at < to; ++at) run[at - from] = at_edge(line, left + at * stride, edges);
        }
        if (++row == y.height) row = 0, ++image;
      }
    }
  }

 private:
  // With under 16 channels, fetching the pointers would take as long as multiplying. Bytes gain up to 64,
  // unless a wide window has many copies to make at the edges.
  static bool joins(const Convolution& of) {
    const Index few = of.across.taps <= 5 ? 64 / sizeof(T) : 16;
    return of.groups == 1 && of.x.channels < few && of.x.pixel_step == of.x.channels &&
           of.across.dilation == 1;
  }

  // In vectors, which compilers do not find for themselves.
  static void fill_evenly(const T** to, Index count, const T* first, Index step) {
    using Pair = uintptr_t __attribute__((vector_size(2 * sizeof(uintptr_t))));
    const uintptr_t start = reinterpret_cast<uintptr_t>(first), bytes = step * sizeof(T);
    Pair low{start, start + bytes}, high = low + 2 * bytes;
    Index done = 0;
    for (; done + 4 <= count; done += 4, low += 4 * bytes, high += 4 * bytes) {
      std::memcpy(to + done, &low, sizeof low);
      std::memcpy(to + done + 2, &high, sizeof high);
    }
    for (; done < count; ++done) to[done] = first + done * step;
  }

  const T* at_edge(const T* line, Index column, T*& edges) const {
    if (column + joined_ <= 0 || column >= of_.x.width) return blanks();
    const Index channels = of_.x.channels;
    T* const copy = std::exchange(edges, edges + joined_ * channels);
    const Index from = std::max<Index>(column, 0), to = std::min(column + joined_, of_.x.width);
    std::copy_n(blanks(), joined_ * channels, copy);
    std::copy(line + from * channels, line + to * channels, copy + (from - column) * channels);
    return copy;
  }

  const Convolution of_;
  const Index joined_;  // taps in a segment
  const Scratch blanks_;
};

}  // namespace kp::conv
