// The micro-kernels for many queries. Included inside a target region, after weights-inl.h.

template <bool kAdds>
KP_INLINE void transpose_rows(const float* const* rows, Index width, Index count, float factor, float* to,
                              Index stride) {
  for (Index first = 0; first < width; first += kLanes) {
    for (Index at = 0; at < count; at += kLanes) {
      Float square[kLanes];
      if (at + kLanes <= count) {
        KP_UNROLLED_FOR (int r = 0; r < kLanes; ++r) square[r] = Simd::load(rows[first + r] + at);
      } else {
        KP_UNROLLED_FOR (int r = 0; r < kLanes; ++r)
          square[r] = Simd::load_first(rows[first + r] + at, count - at);
      }
      Simd::transpose(square);
      float* line = to + at * stride + first;
      KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i, line += stride)
        Simd::store(line, kAdds ? Simd::load(line) + square[i] : square[i] * factor);
    }
  }
}

void transpose(const float* const* rows, Index width, Index count, float factor, float* to, Index stride) {
  transpose_rows<false>(rows, width, count, factor, to, stride);
}

void add_transposed(const float* const* rows, Index width, Index count, float* to) {
  transpose_rows<true>(rows, width, count, 1, to, width);
}

void add_to_all(const float* row, Index width, Index count, float* to) {
  for (Index i = 0; i < count; ++i, to += width) {
    if (row[i] == 0) continue;
    for (Index at = 0; at < width; at += kLanes) Simd::store(to + at, Simd::load(to + at) + row[i]);
  }
}

void spread(const float* const* rows, Index row_count, Index count, float* to, Index panel_stride) {
  for (Index r = 0; r < row_count; ++r, to += kPanel) {
    const float* row = rows[r];
    float* line = to;
    Index left = count;
    for (; left >= kPanel; left -= kPanel, row += kPanel, line += panel_stride) {
      KP_UNROLLED_FOR (int at = 0; at < kPanel; at += kLanes) Simd::store(line + at, Simd::load(row + at));
    }
    for (int at = 0; left && at < kPanel; at += kLanes)
      Simd::store(line + at, at < left ? load_up_to(row + at, left - at) : Float{});
  }
}

template <class Target = Simd, int Rows, int Vectors>
KP_INLINE void add_outer_product(Float (&sums)[Rows][Vectors], const float* a, const float* b) {
  Float columns[Vectors];
  KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) columns[v] = Simd::load(b + v * kLanes);
  KP_FOR_TILE (r, Rows, v, Vectors) {
    if constexpr (MultipliesByLane<Target>) {
      Target::accumulate_lane(sums[r][v], columns[v], Simd::load(a + r / kLanes * kLanes), r % kLanes);
    } else {
      Simd::accumulate(sums[r][v], columns[v], Simd::broadcast(a[r]));
    }
  }
}

// `kSums` is the most accumulators that a tile may have.
template <int kSums, int Vectors>
void multiply(const Product& given) {
  if constexpr (Vectors > 1) {
    if (given.width < Vectors * kLanes) return multiply<kSums, Vectors - 1>(given);
  }
  constexpr int kRows = kSums / Vectors >= 8 ? 8 : 4, kWidth = Vectors * kLanes, kUnroll = 4;
  const Product product = given;
  for (Index row = 0; row < product.rows; row += kRows) {
    const float *a = product.a + size_t(row) / kPanel * product.panel_stride + size_t(row) % kPanel,
                *b = product.b;
    Float sums[kRows][Vectors];
    KP_FOR_TILE (r, kRows, v, Vectors) sums[r][v] = Float{};
    for (size_t unrolls = size_t(product.depth) / kUnroll; unrolls; --unrolls) {
      KP_UNROLLED_FOR (int k = 0; k < kUnroll; ++k) add_outer_product(sums, a + k * kPanel, b + k * kWidth);
      keep_in_register(a += kUnroll * kPanel), keep_in_register(b += kUnroll * kWidth);
    }
    KP_PRAGMA(GCC unroll 1)
    for (size_t left = size_t(product.depth) % kUnroll; left; --left, a += kPanel, b += kWidth)
      add_outer_product(sums, a, b);

    float* c = product.c + row * kWidth;
    if (product.factors) {
      KP_FOR_TILE (v, Vectors, r, kRows)
        Simd::accumulate(sums[r][v], Simd::load(c + r * kWidth + v * kLanes),
                         Simd::load(product.factors + v * kLanes));
    }
    KP_FOR_TILE (r, kRows, v, Vectors) Simd::store(c + r * kWidth + v * kLanes, sums[r][v]);
  }
}

void hide(float* scores, Index width, int32_t key, Index count, const int32_t* firsts, const int32_t* ends) {
  for (Index column = 0; column < width; column += kLanes) {
    Int first, end, keys = Int{} + key;
    std::memcpy(&first, firsts + column, sizeof first), std::memcpy(&end, ends + column, sizeof end);
    float* at = scores + column;
    for (Index left = count; left; --left, at += width, keys += 1)
      Simd::store(at, ((keys >= first) & (keys < end)) ? Simd::load(at) : Simd::broadcast(-__builtin_inff()));
  }
}

void weigh_tile(float* scores, Index width, Index count, const Softmax& softmax) {
  constexpr int kAtOnce = 4;  // keys, to hide the latency of each step
  Float raised[kWidestTile / kLanes];
  for (Index column = 0; column < width; column += kLanes) {
    const Float before = Simd::load(softmax.maxima + column);
    Float maxima[kAtOnce] = {before, before, before, before};
    const float* at = scores + column;
    Index left = count;
    for (; left >= kAtOnce; left -= kAtOnce) {
      KP_UNROLLED_FOR (int i = 0; i < kAtOnce; ++i, at += width)
        maxima[i] = larger(maxima[i], Simd::load(at));
    }
    for (; left; --left, at += width) maxima[0] = larger(maxima[0], Simd::load(at));
    const Float maximum = larger(larger(maxima[0], maxima[1]), larger(maxima[2], maxima[3]));
    Simd::store(softmax.maxima + column, raised[column / kLanes] = maximum);
    Simd::store(softmax.factors + column, weight_of(before - maximum));
  }
  for (Index column = 0; column < width; column += kLanes) {
    const Float maximum = raised[column / kLanes];
    Float total{};
    float* at = scores + column;
    Index left = count;
    for (; left >= kAtOnce; left -= kAtOnce, at += kAtOnce * width) {
      Float weights[kAtOnce];
      KP_UNROLLED_FOR (int i = 0; i < kAtOnce; ++i) weights[i] = Simd::load(at + i * width) - maximum;
      to_weights(weights);
      KP_UNROLLED_FOR (int i = 0; i < kAtOnce; ++i) Simd::store(at + i * width, weights[i]);
      total += (weights[0] + weights[1]) + (weights[2] + weights[3]);
    }
    for (; left; --left, at += width) {
      const Float weight = weight_of(Simd::load(at) - maximum);
      Simd::store(at, weight);
      total += weight;
    }
    Simd::store(softmax.totals + column, Simd::multiply_add(Simd::load(softmax.totals + column),
                                                            Simd::load(softmax.factors + column), total));
  }
}

bool finish(const float* sums, const float* totals, Index width, Index count, float* const* rows) {
  Int any_nan{};
  for (Index first = 0; first < width; first += kLanes) {
    const Float total = Simd::load(totals + first), factor = total == 0 ? Float{} : 1 / total;
    for (Index at = 0; at < count; at += kLanes) {
      Float square[kLanes];
      KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i) {
        square[i] = Simd::load(sums + (at + i) * width + first) * factor;
        any_nan |= square[i] != square[i];
      }
      Simd::transpose(square);
      if (at + kLanes <= count) {
        KP_UNROLLED_FOR (int r = 0; r < kLanes; ++r) Simd::store(rows[first + r] + at, square[r]);
      } else {
        KP_UNROLLED_FOR (int r = 0; r < kLanes; ++r)
          Simd::store_first(rows[first + r] + at, square[r], count - at);
      }
    }
  }
  return fold<Fold::kSum>(any_nan)[0] == 0;
}
