// The register tile: a few rows of `a`, broadcast, times a few vectors of `b`. Included inside a target
// region, after simd/math.h and the constants kRows, kVectors and kAccumulators.

constexpr int kPanel = kVectors * kLanes;

// With few rows a tile spans several panels, so that it has enough sums under way to hide their latency.
constexpr int vectors_for(int rows) { return kVectors * std::clamp(kAccumulators / (rows * kVectors), 1, 8 / kVectors); }

template <int Rows, int Vectors, class T>
KP_INLINE void accumulate(Float (&sums)[Rows][Vectors], const float* a, Index a_step, const T* b, Index panel_step) {
  Float row[Vectors];
  KP_UNROLL for (int v = 0; v < Vectors; ++v) row[v] = Simd::load(b + v / kVectors * panel_step + v % kVectors * kLanes);
  KP_UNROLL for (int r = 0; r < Rows; ++r) {
    const Float factor = Simd::broadcast(a[r * a_step]);
    KP_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = Simd::multiply_add(factor, row[v], sums[r][v]);
  }
}

// The end of a tile whose last vector is not whole. Kept apart so that tiles stay small.
[[gnu::noinline]] void store_ragged(const Block& block, const Float* sums, int rows, int vectors, Index column) {
  for (int r = 0; r < rows; ++r) {
    for (int v = 0; v < vectors; ++v) {
      const Index at = column + v * kLanes, count = block.columns - at;
      Float value = sums[r * vectors + v];
      if (block.addend) value += load_up_to(block.addend + r * block.addend_step + at, count);
      store_up_to(block.c + r * block.c_step + at, value, count);
    }
  }
}

template <int Rows, int Vectors, class T>
KP_INLINE void tile(const Block& block, const T* b, Index column, bool ragged) {
  Float sums[Rows][Vectors];
  KP_UNROLL for (int r = 0; r < Rows; ++r) KP_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = Float{};

  const Index a_step = block.a_step, b_step = block.b.row_step, panel_step = block.b.panel_step;
  const float *a = block.a, *const end = a + block.depth;
  KP_PRAGMA(GCC unroll 2) for (; a != end; ++a, b += b_step) accumulate(sums, a, a_step, b, panel_step);

  if (block.alpha != 1) {
    KP_UNROLL for (int r = 0; r < Rows; ++r) KP_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] *= block.alpha;
  }
  if (ragged) {
    Float spilled[Rows * Vectors];
    KP_UNROLL for (int i = 0; i < Rows * Vectors; ++i) spilled[i] = sums[i / Vectors][i % Vectors];
    return store_ragged(block, spilled, Rows, Vectors, column);
  }
  if (block.addend) {
    const float* addend = block.addend + column;
    KP_UNROLL for (int r = 0; r < Rows; ++r, addend += block.addend_step) {
      KP_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] += Simd::load(addend + v * kLanes);
    }
  }
  float* c = block.c + column;
  const Index c_step = block.c_step;
  KP_UNROLL for (int r = 0; r < Rows; ++r, c += c_step) {
    KP_UNROLL for (int v = 0; v < Vectors; ++v) Simd::store(c + v * kLanes, sums[r][v]);
  }
}

// Covers `Rows` rows from `column` on, with the widest tiles that fit and then narrower ones.
template <int Rows, int Vectors, class T>
[[gnu::noinline]] void strip(const Block& block, const T* b, Index column) {
  constexpr int kWidth = Vectors * kLanes;
  for (; block.columns - column > kWidth - kLanes; column += kWidth) {
    tile<Rows, Vectors>(block, b, column, block.columns - column < kWidth);
    b += Vectors / kVectors * block.b.panel_step;
  }
  constexpr int kNarrower = Vectors > kVectors ? Vectors / kVectors / 2 * kVectors : Vectors - 1;
  if constexpr (kNarrower > 0) {
    if (column < block.columns) strip<Rows, kNarrower>(block, b, column);
  }
}

template <class T, int Rows = kRows>
KP_INLINE void strip_of(Index rows, const Block& block) {
  if (rows == Rows) return strip<Rows, vectors_for(Rows)>(block, static_cast<const T*>(block.b.data), 0);
  if constexpr (Rows > 1) strip_of<T, Rows - 1>(rows, block);
}

template <class T>
void multiply_as(Block block) {
  while (block.rows > 0) {
    // The last two strips share their rows evenly: 4 and 4 keep the multipliers busy, 6 and 2 do not.
    const Index rows = block.rows <= kRows ? block.rows : std::min<Index>(kRows, (block.rows + 1) / 2);
    strip_of<T>(rows, block);
    block.rows -= rows;
    block.a += rows * block.a_step;
    block.c += rows * block.c_step;
    if (block.addend) block.addend += rows * block.addend_step;
  }
}
