// What the drivers ask of an instruction set. No vector type crosses this line, and nothing behind it
// allocates, logs or starts threads.
#pragma once

#include <limits>

#include "ops/multiples.h"

namespace kp::norms {

// Consecutive elements. A byte stands for (byte - zero_point) * scale.
struct Array {
  void* data;
  kp_dtype dtype;
  float scale = 1, zero_point = 0;

  Index element_size() const {
    return dtype == KP_FLOAT32 ? 4 : dtype == KP_INT8 || dtype == KP_UINT8 ? 1 : 2;
  }
  Array from(Index start) const {
    return {static_cast<char*>(data) + start * element_size(), dtype, scale, zero_point};
  }
};

// Rows of an array, in elements.
struct Region {
  Index start, rows, width, step;

  Index size() const { return rows * width; }
};

// Rows, `step` elements apart, and where their results go, which may be the same place.
template <class T>
struct BlockOf {
  const T* from;
  T* to;
  Index rows, width, step;
};
using Block = BlockOf<float>;

// Takes x to (x * scale - pivot) * factor + offset, which has a mean of 0 and a variance of 1.
// For one row it holds floats; for columns, an array of each.
template <class T>
struct Standard {
  T scale, pivot, factor, offset;
};

// Of x * scale - pivot, and of its squares.
struct Sums {
  double values, squares;
};

// What is added to a block: rows like its own, and one row for all. Either may be null.
struct Addends {
  const float *skip, *bias;
};

// Each gamma and beta serves `span` elements on end, and they start again after `count`. `beta` may be null.
struct Gains {
  const float *gamma, *beta;
  Index count, span;
};

// The most rows in a block, and so the most terms that a column's float32 sum gets.
constexpr Index kMostRows = 64;

// The rows that share one load of their columns' constants.
constexpr Index kTileRows = 4;

// Where the search for a maximum starts. Unlike -inf, it can be subtracted from -inf.
constexpr float kLowest = std::numeric_limits<float>::lowest();

// A row's results do not depend on the other rows of its block. That is why the number of threads changes
// no bit of a result.
struct Micro {
  // To and from float32, for every other type.
  void (*widen)(const Array& from, Index count, float* to);
  void (*narrow)(const float* from, Index count, const Array& to);

  // Gives each row's sums. With addends, it measures the total, and leaves that in `to`.
  void (*measure_rows)(const Block&, const Addends&, float scale, float pivot, Sums* sums);
  // The rows lie on end, and start at `position` in the gains' cycle.
  void (*normalize_rows)(const Block&, const Standard<float>* standards, const Gains&, Index position);
  // Leaves exp(x - maximum) in `to`, and gives each row's maximum and sum.
  void (*exponentiate_rows)(const Block&, float* maxima, float* sums);
  void (*scale_rows)(const Block&, const float* factors);

  // In these, each array has an element for each column. Sums are added to what is there.
  // The first two take any float type: they do so little that converting apart would double their time.
  // Their arrays are filled up to a multiple of kWidestVector.
  void (*measure_columns)(const Array& x, const Region&, const Standard<float*>&, float* values,
                          float* squares);
  void (*normalize_columns)(const Array& x, const Array& out, const Region&, const Standard<float*>&,
                            const float* gamma, const float* beta);
  void (*raise_maxima)(const Block&, float* maxima);
  void (*exponentiate_columns)(const Block&, const float* maxima, float* sums);
  void (*scale_columns)(const Block&, const float* factors);
};

}  // namespace kp::norms
