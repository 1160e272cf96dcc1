// How a quantised product is cut up for the caches and for threads.
//
// The rows go in bands. A band's activations are converted once, and then its columns are multiplied a
// chunk at a time, in layers of depth. Threads split rows and columns, never depth.
#pragma once

#include "ops/quantized/micro.h"

namespace kp::quantized {

// Converted activations: a layer of all the rows, in groups, and then the next layer.
struct Band {
  Index top, rows;
  char *values, *terms;
};

class Job {
 public:
  // `layer` sets the order of float sums, so it may not depend on the number of threads.
  struct Sizes {
    Index m, n;
    Index depth;  // in whole steps
    Index layer, chunk;
    Index term_bytes;  // for each row
  };

  Job(const Sizes& sizes, const Method& method, Path path)
      : sizes_(sizes), element_bytes_(method.element_bytes), tiles_(method.tiles(path)), path_(path) {}

  // Computes the rows from `first_row` on. Returns the first that it left undone, or else `m`.
  Index run(int threads, Index first_row = 0) const;

 protected:
  // Converts the band's rows from `first` to `last`.
  virtual void prepare(const Band& band, Index first, Index last) const = 0;

  // Whether `prepare` met a row that it could not convert.
  virtual bool gave_up() const { return false; }

  // Computes the band's columns from `left` to `right`.
  virtual void multiply(const Band& band, Index left, Index right) const = 0;

  Index depth_at(Index level) const { return std::min(sizes_.layer, sizes_.depth - level); }
  char* layer_at(const Band& band, Index level) const {
    return band.values + level * band.rows * element_bytes_;
  }
  size_t workspace_bytes() const {
    return path_ == Path::kRows ? 0 : tiles_.columns * (sizes_.layer + kStep) * element_bytes_;
  }

  // Where a row's share of a layer goes.
  Row place_of(const Band& band, Index row, Index level, const float* values) const {
    const Index top = row - row % tiles_.rows, depth = depth_at(level);
    return {values, depth / kStep,
            layer_at(band, level) + (top * depth + (row - top) * kStep) * element_bytes_,
            std::min(tiles_.rows, band.rows - top), row - top};
  }

  // Moves on to the next layer, or to the top of the next chunk. False at the end of all columns.
  bool advance(Index& level, Index& left) const {
    if ((level += sizes_.layer) >= sizes_.depth) level = 0, left += sizes_.chunk;
    return left < sizes_.n;
  }

  const Sizes sizes_;
  const Index element_bytes_;
  const Tiles& tiles_;
  const Path path_;
};

}  // namespace kp::quantized
