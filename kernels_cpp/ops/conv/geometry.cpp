#include "ops/conv/geometry.h"

#include <numeric>

namespace kp::conv {
namespace {

// Multiply-adds that pay for one more thread. Each element of the result counts as some more.
constexpr double kWorkPerThread = 1 << 18, kWorkPerResult = 8;

// Bands enough that an odd one out hardly matters.
constexpr Index kBandsPerThread = 4;

Images moved(Images images, Index elements) {
  images.data = static_cast<char*>(images.data) + (images.data ? elements * bytes_of(images.dtype) : 0);
  return images;
}

}  // namespace

Images Images::of(const kp_value& array) {
  const Index *shape = array.shape, *strides = array.strides, size = bytes_of(array.dtype);
  Images images{array.data, array.dtype,       shape[0],          shape[2],          shape[3],
                shape[1],   strides[0] / size, strides[2] / size, strides[3] / size, strides[1] / size};
  // No step is ever taken along an axis of size 1, so it may as well fit in with the others.
  if (images.channels <= 1) images.channel_step = 1;
  if (images.width == 1) images.pixel_step = images.height == 1 ? images.image_step : images.row_step;
  if (images.height == 1) images.row_step = images.width * images.pixel_step;
  return images;
}

Images Images::some_images(Index first, Index how_many) const {
  Images some = moved(*this, first * image_step);
  some.count = how_many;
  return some;
}

Images Images::some_rows(Index first, Index how_many) const {
  Images some = moved(*this, first * row_step);
  some.height = how_many;
  return some;
}

Images Images::some_channels(Index first, Index how_many) const {
  Images some = moved(*this, first * channel_step);
  some.channels = how_many;
  return some;
}

Images Images::staged(void* memory, kp_dtype type, Index pitch) const {
  return {memory, type, count, height, width, channels, height * width * pitch, width * pitch, pitch, 1};
}

Images Images::flattened() const {
  Images flat = *this;
  if (row_step == width * pixel_step) flat.width *= std::exchange(flat.height, 1);
  return flat;
}

Convolution Convolution::of(const kp_call& call, const Images& w, int stride) {
  const int64_t *strides = data<int64_t>(argument(call, stride)),
                *padding = data<int64_t>(argument(call, stride + 1)),
                *dilations = data<int64_t>(argument(call, stride + 2));
  const Images x = Images::of(argument(call, 0)), y = Images::of(*call.out);
  // Twice the images, less some for tables and other small things that nothing counts.
  return {.x = x,
          .y = y,
          .down = {w.height, Index(strides[0]), Index(dilations[0]), Index(padding[0])},
          .across = {w.width, Index(strides[1]), Index(dilations[1]), Index(padding[1])},
          .groups = Index(argument(call, stride + 3).integer),
          .budget = (x.bytes() + y.bytes()) / 8 * 15};
}

Extent Convolution::bands_of(Index rows, const Band& band, int threads) const {
  const Index fitting = (budget / threads - band.fixed) / band.row_bytes;
  const Index most = std::clamp(fitting, band.lowest, band.tallest), unit = most < band.unit ? 1 : band.unit;
  return {rows, unit, fitting < band.tallest ? most / unit * unit : most};
}

int Convolution::threads_for(int threads) const {
  const double work = double(y.pixels()) * y.channels * (taps() * group_channels() + kWorkPerResult);
  return static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, threads));
}

Tasks::Tasks(const Extent& rows, const Extent& columns, int threads)
    : rows_(rows.size),
      columns_(columns.size),
      height_(even_part(rows.size, rows.most, rows.unit)),
      width_(even_part(columns.size, columns.most, columns.unit)),
      threads_(threads) {
  const Index bands = divide_up(rows_, height_);
  if (threads == 1 || bands >= kBandsPerThread * threads) return;
  // Lower bands read the weights more often, and narrower parts the images.
  const Index lowest = std::max(rows.most / 2, rows.unit);
  const Index shared = std::min(round_up(bands, threads), std::max(rows_ / lowest, bands));
  height_ = std::min(height_, round_up(divide_up(rows_, shared), rows.unit));
  const Index parts = threads / std::gcd<Index>(divide_up(rows_, height_), threads);
  width_ = std::min(width_, round_up(divide_up(columns_, parts), columns.unit));
  if (divide_up(rows_, height_) * divide_up(columns_, width_) < threads)
    height_ = round_up(divide_up(rows_, divide_up(threads, divide_up(columns_, width_))), rows.unit);
}

}  // namespace kp::conv
