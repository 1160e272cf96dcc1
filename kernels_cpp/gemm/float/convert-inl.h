// Packing into float32 panels, and the epilogue: the activation and the rounding to the result's type.
// Included inside a target region, after tiles-inl.h and transpose-inl.h.

KP_INLINE float* place_in(const Panels& to, Index row, size_t column) {
  return static_cast<float*>(to.data) + column / kNr * to.panel_stride + row * to.row_stride + column % kNr;
}

// Packing several rows at once writes longer contiguous runs into each panel. The rows after them are on
// other pages, which the hardware prefetcher does not cross.
template <int Rows, class T>
KP_INLINE void widen_some_rows(const T* from, Index row_stride, Index row, Index columns, const Panels& to) {
  from += row * row_stride;
  Index column = 0;
  for (float* panel = place_in(to, row, 0); column + kNr <= columns;
       column += kNr, panel += to.panel_stride) {
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
      KP_UNROLLED_FOR (int at = 0; at < kNr; at += kLanes) {
        const T* source = from + r * row_stride + column + at;
        if (at * sizeof(T) % 64 == 0) __builtin_prefetch(source + 2 * Rows * row_stride);
        Simd::store(panel + r * to.row_stride + at, Simd::load(source));
      }
    }
  }
  for (; column < columns; column += kLanes) {
    for (int r = 0; r < Rows; ++r)
      Simd::store(place_in(to, row + r, column),
                  load_up_to(from + r * row_stride + column, columns - column));
  }
}

template <class T>
void widen_rows(const T* from, Index row_stride, Index rows, Index columns, Panels to) {
  Index row = 0;
  for (; row + 4 <= rows; row += 4) widen_some_rows<4>(from, row_stride, row, columns, to);
  for (; row < rows; ++row) widen_some_rows<1>(from, row_stride, row, columns, to);
}

template <class T>
void widen_columns(const T* from, Index column_stride, Index rows, Index columns, Panels to) {
  if (rows == column_stride && deinterleaves(rows)) {
    for (Index column = 0; column < columns; column += kNr) {
      deinterleave_rows<true>(from + column * rows, std::min<Index>(kNr, columns - column), rows,
                              place_in(to, 0, column), to.row_stride);
    }
    return;
  }
  for (Index column = 0; column < columns; column += kLanes, from += kLanes * column_stride) {
    float* top = place_in(to, 0, column);
    Index row = 0;
    for (; columns - column >= kLanes && rows - row >= kLanes; row += kLanes) {
      transpose_square(from + row, column_stride, kLanes, kLanes, top + row * to.row_stride, to.row_stride);
    }
    if (row < rows && columns - column >= kLanes) {
      transpose_square(from + row, column_stride, (rows - row) % kLanes, kLanes, top + row * to.row_stride,
                       to.row_stride);
      continue;
    }
    for (; row < rows; row += kLanes) {
      transpose_square(from + row, column_stride, rows - row, columns - column, top + row * to.row_stride,
                       to.row_stride);
    }
  }
}

template <class T>
void widen_scattered(const T* from, Index row_stride, Index column_stride, Index rows, Index columns,
                     Panels to) {
  for (Index row = 0; row < rows; ++row, from += row_stride) {
    for (Index first = 0; first < columns; first += kNr) {
      // A whole panel at once, so that the loads do not wait for the stores just before them.
      const Index count = std::min<Index>(kNr, columns - first);
      T gathered[kNr] = {};
      for (Index i = 0; i < count; ++i) gathered[i] = from[(first + i) * column_stride];
      for (Index i = 0; i < count; i += kLanes)
        Simd::store(place_in(to, row, first + i), Simd::load(gathered + i));
    }
  }
}

// For every other column, as a slice or the real parts of complex numbers have.
template <class T>
void widen_alternate(const T* from, Index row_stride, Index rows, Index columns, Panels to) {
  for (Index row = 0; row < rows; ++row, from += row_stride) {
    for (Index column = 0; column < columns; column += kLanes) {
      Float pair[2];
      columns - column > kLanes ? load_vectors(pair, from + 2 * column)
                                : load_vectors(pair, from + 2 * column, 2 * (columns - column) - 1);
      Simd::store(place_in(to, row, column), every_other<0>(pair[0], pair[1], kEachLane));
    }
  }
}

template <class T>
void widen_as(const Matrix& from, Index rows, Index columns, const Panels& to) {
  const T* data = static_cast<const T*>(from.data);
  if (from.column_stride == 1) return widen_rows(data, from.row_stride, rows, columns, to);
  if (from.row_stride == 1) return widen_columns(data, from.column_stride, rows, columns, to);
  if (from.column_stride == 2) return widen_alternate(data, from.row_stride, rows, columns, to);
  widen_scattered(data, from.row_stride, from.column_stride, rows, columns, to);
}

template <Activation kActivation, class T>
void finish_rows(const Matrix& from, Index rows, Index columns, const Matrix& to) {
  for (Index row = 0; row < rows; ++row) {
    const float* sums = static_cast<const float*>(from.data) + row * from.row_stride;
    T* out = static_cast<T*>(to.data) + row * to.row_stride;
    for (Index column = 0; column < columns; column += kLanes) {
      store_up_to(out + column, activate<kActivation>(load_up_to(sums + column, columns - column)),
                  columns - column);
    }
  }
}

template <class T>
void finish_as(const Matrix& from, Index rows, Index columns, Activation activation, const Matrix& to) {
  switch (activation) {
    case Activation::kNone:
      return finish_rows<Activation::kNone, T>(from, rows, columns, to);
    case Activation::kRelu:
      return finish_rows<Activation::kRelu, T>(from, rows, columns, to);
    case Activation::kRelu6:
      return finish_rows<Activation::kRelu6, T>(from, rows, columns, to);
    case Activation::kGelu:
      return finish_rows<Activation::kGelu, T>(from, rows, columns, to);
    case Activation::kGeluTanh:
      return finish_rows<Activation::kGeluTanh, T>(from, rows, columns, to);
    case Activation::kSilu:
      return finish_rows<Activation::kSilu, T>(from, rows, columns, to);
  }
}
