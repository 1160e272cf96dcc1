#include "ops/conv/geometry.h"

#include <numeric>

namespace kp::conv {
namespace {

// The multiply-adds that justify one more thread, and how many more each element of the result counts for.
constexpr double kWorkPerThread = 1 << 18, kWorkPerResult = 8;

// With this many, an uneven split among the threads hardly matters.
constexpr Index kRowBlocksPerThread = 4;

Images moved(Images images, Index elements) {
  images.data = static_cast<char*>(images.data) + (images.data ? elements * bytes_of(images.dtype) : 0);
  return images;
}

}  // namespace

Images Images::of(const kp_value& array) {
  const Index *shape = array.shape, *strides = array.strides, size = bytes_of(array.dtype);
  Images images{array.data, array.dtype,       shape[0],          shape[2],          shape[3],
                shape[1],   strides[0] / size, strides[2] / size, strides[3] / size, strides[1] / size};
  // The stride of an axis of size 1 is never used, so it is set to whatever makes the array look contiguous.
  if (images.channels <= 1) images.channel_stride = 1;
  if (images.width == 1) images.pixel_stride = images.height == 1 ? images.image_stride : images.row_stride;
  if (images.height == 1) images.row_stride = images.width * images.pixel_stride;
  return images;
}

Images Images::some_images(Index first, Index how_many) const {
  Images some = moved(*this, first * image_stride);
  some.count = how_many;
  return some;
}

Images Images::some_rows(Index first, Index how_many) const {
  Images some = moved(*this, first * row_stride);
  some.height = how_many;
  return some;
}

Images Images::some_columns(Index first, Index how_many) const {
  Images some = moved(*this, first * pixel_stride);
  some.width = how_many;
  return some;
}

Images Images::some_channels(Index first, Index how_many) const {
  Images some = moved(*this, first * channel_stride);
  some.channels = how_many;
  return some;
}

Images Images::staged(void* memory, kp_dtype type, Index pitch) const {
  return {memory, type, count, height, width, channels, height * width * pitch, width * pitch, pitch, 1};
}

Images Images::staged_in_planes(void* memory, kp_dtype type) const {
  return {memory, type, count, height, width, channels, channels * height * width, width, 1, height * width};
}

Images Images::flattened() const {
  Images flat = *this;
  if (row_stride == width * pixel_stride) flat.width *= std::exchange(flat.height, 1);
  return flat;
}

Convolution Convolution::of(const Images& x, const Images& w, const Images& y, const int64_t* strides,
                            const int64_t* padding, const int64_t* dilations, Index groups) {
  // The budget is twice the images, less a margin for tables and other small buffers that are not counted.
  return {.x = x,
          .y = y,
          .down = {w.height, Index(strides[0]), Index(dilations[0]), Index(padding[0])},
          .across = {w.width, Index(strides[1]), Index(dilations[1]), Index(padding[1])},
          .groups = groups,
          .budget = (x.bytes() + y.bytes()) / 8 * 15};
}

Extent Convolution::row_blocks_of(Index rows, const RowBlock& row_block, int threads) const {
  const Index fitting = (budget / threads - row_block.fixed) / row_block.row_bytes;
  const Index most = std::clamp(fitting, row_block.min_mc, row_block.max_mc),
              unit = most < row_block.unit ? 1 : row_block.unit;
  return {rows, unit, fitting < row_block.max_mc ? most / unit * unit : most};
}

int Convolution::threads_for(int threads) const {
  const double work = double(y.pixels()) * y.channels * (taps() * group_channels() + kWorkPerResult);
  return static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, threads));
}

Tasks::Tasks(const Extent& rows, const Extent& columns, int threads)
    : rows_(rows.size),
      columns_(columns.size),
      mc_(even_part(rows.size, rows.most, rows.unit)),
      nc_(even_part(columns.size, columns.most, columns.unit)),
      threads_(threads) {
  const Index row_blocks = divide_up(rows_, mc_);
  if (threads == 1 || row_blocks >= kRowBlocksPerThread * threads) return;
  // A smaller MC reads the weights more often, and a smaller NC reads the images more often.
  const Index min_mc = std::max(rows.most / 2, rows.unit);
  const Index shared = std::min(round_up(row_blocks, threads), std::max(rows_ / min_mc, row_blocks));
  mc_ = std::min(mc_, round_up(divide_up(rows_, shared), rows.unit));
  const Index parts = threads / std::gcd<Index>(divide_up(rows_, mc_), threads);
  nc_ = std::min(nc_, round_up(divide_up(columns_, parts), columns.unit));
  if (divide_up(rows_, mc_) * divide_up(columns_, nc_) < threads)
    mc_ = round_up(divide_up(rows_, divide_up(threads, divide_up(columns_, nc_))), rows.unit);
}

}  // namespace kp::conv
