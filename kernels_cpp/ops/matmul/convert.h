// The way into float32 panels, and the way out through the activation. Included inside a target
// region, after tiles.h.

KP_INLINE float* place_in(const Panels& to, Index row, size_t column) {
  return static_cast<float*>(to.data) + column / kPanel * to.panel_step + row * to.row_step + column % kPanel;
}

// Several rows at once make longer runs in each panel. The hardware cannot foresee the next rows, which
// are on other pages.
template <int Rows, class T>
KP_INLINE void widen_some_rows(const T* from, Index row_step, Index row, Index columns, const Panels& to) {
  from += row * row_step;
  Index column = 0;
  for (float* panel = place_in(to, row, 0); column + kPanel <= columns;
       column += kPanel, panel += to.panel_step) {
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
      KP_UNROLLED_FOR (int at = 0; at < kPanel; at += kLanes) {
        const T* source = from + r * row_step + column + at;
        if (at * sizeof(T) % 64 == 0) __builtin_prefetch(source + 2 * Rows * row_step);
        Simd::store(panel + r * to.row_step + at, Simd::load(source));
      }
    }
  }
  for (; column < columns; column += kLanes) {
    for (int r = 0; r < Rows; ++r)
      Simd::store(place_in(to, row + r, column), load_up_to(from + r * row_step + column, columns - column));
  }
}

template <class T>
void widen_rows(const T* from, Index row_step, Index rows, Index columns, Panels to) {
  Index row = 0;
  for (; row + 4 <= rows; row += 4) widen_some_rows<4>(from, row_step, row, columns, to);
  for (; row < rows; ++row) widen_some_rows<1>(from, row_step, row, columns, to);
}

template <class T>
KP_INLINE void transpose_square(const T* from, Index column_step, Index rows, Index columns, float* to,
                                Index to_step) {
  Float square[kLanes];
  KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i)
    square[i] = i < columns ? load_up_to(from + i * column_step, rows) : Float{};
  Simd::transpose(square);
  KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i) {
    if (i < rows) Simd::store(to + i * to_step, square[i]);
  }
}

template <class T>
void widen_columns(const T* from, Index column_step, Index rows, Index columns, Panels to) {
  for (Index column = 0; column < columns; column += kLanes, from += kLanes * column_step) {
    float* top = place_in(to, 0, column);
    Index row = 0;
    for (; columns - column >= kLanes && rows - row >= kLanes; row += kLanes) {
      transpose_square(from + row, column_step, kLanes, kLanes, top + row * to.row_step, to.row_step);
    }
    for (; row < rows; row += kLanes) {
      transpose_square(from + row, column_step, rows - row, columns - column, top + row * to.row_step,
                       to.row_step);
    }
  }
}

template <class T>
void widen_scattered(const T* from, Index row_step, Index column_step, Index rows, Index columns, Panels to) {
  for (Index row = 0; row < rows; ++row, from += row_step) {
    for (Index column = 0; column < columns; column += kLanes) {
      T gathered[kLanes];
      KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i)
        gathered[i] = column + i < columns ? from[(column + i) * column_step] : T{};
      Simd::store(place_in(to, row, column), Simd::load(gathered));
    }
  }
}

template <class T>
void widen_as(const Matrix& from, Index rows, Index columns, const Panels& to) {
  const T* data = static_cast<const T*>(from.data);
  if (from.column_step == 1) return widen_rows(data, from.row_step, rows, columns, to);
  if (from.row_step == 1) return widen_columns(data, from.column_step, rows, columns, to);
  widen_scattered(data, from.row_step, from.column_step, rows, columns, to);
}

template <Activation kActivation, class T>
void finish_rows(const Matrix& from, Index rows, Index columns, const Matrix& to) {
  for (Index row = 0; row < rows; ++row) {
    const float* sums = static_cast<const float*>(from.data) + row * from.row_step;
    T* out = static_cast<T*>(to.data) + row * to.row_step;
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
