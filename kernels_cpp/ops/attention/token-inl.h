// The micro-kernels for one token. Included inside a target region, after weights-inl.h.
//
// A pass over the cache serves up to four heads, so each row is loaded and widened once for all of them.

constexpr int kMostHeads = 4;

// How far ahead of its use the cache is fetched. Rows without gaps are fetched in the order of their
// addresses, which is not that of their use: on Zen 3 that reads memory a fifth faster.
constexpr Index kBytesAhead = 2048;

// The accumulators for each head: as many as fit, and a power of two.
constexpr int per_head(int sums, int heads) {
  return std::min<int>(std::bit_floor(unsigned(sums / heads)), 8);
}

template <class T>
KP_INLINE Index rows_ahead(const Cache& cache) {
  return std::max<Index>(kBytesAhead / std::max<Index>(cache.size * sizeof(T), 1), 1);
}

// The addresses may lie outside any array.
template <size_t kBytes>
KP_INLINE void prefetch(const void* base, Index offset) {
  KP_UNROLLED_FOR (size_t line = 0; line < kBytes; line += 64)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset + line));
}

template <int Heads, int Keys, class T>
KP_INLINE void add_scores(Float (&sums)[Heads][Keys], const float* queries, Index query_stride,
                          const T* const (&rows)[Keys], Index at, Index count) {
  Float heads[Heads];
  KP_UNROLLED_FOR (int h = 0; h < Heads; ++h) heads[h] = Simd::load(queries + h * query_stride + at);
  KP_UNROLLED_FOR (int j = 0; j < Keys; ++j) {
    const Float key = load_up_to(rows[j] + at, count);
    KP_UNROLLED_FOR (int h = 0; h < Heads; ++h) Simd::accumulate(sums[h][j], heads[h], key);
  }
}

template <int kSums, class T, int Heads>
void score_heads(const float* queries, const Cache& cache, float* scores) {
  constexpr int kKeys = std::min(per_head(kSums, Heads), kLanes);
  const Cache keys = cache;
  const Index query_stride = round_up(keys.size, kLanes);
  const Index ahead = std::max<Index>(rows_ahead<T>(keys), kKeys) * keys.stride;
  const bool has_no_gaps = keys.stride == keys.size * Index{sizeof(T)};
  for (Index first = 0; first < keys.rows; first += kLanes) {
    Float parts[Heads][kLanes];
    KP_PRAGMA(GCC unroll 1)
    for (int done = 0; done < kLanes; done += kKeys) {
      const T* rows[kKeys];  // the last one stands in for those past the end
      KP_UNROLLED_FOR (int j = 0; j < kKeys; ++j)
        rows[j] =
            reinterpret_cast<const T*>(keys.data + std::min(first + done + j, keys.rows - 1) * keys.stride);
      Float sums[Heads][kKeys];
      KP_FOR_TILE (h, Heads, j, kKeys) sums[h][j] = Float{};
      Index at = 0;
      for (; at + kLanes <= keys.size; at += kLanes) {
        if (has_no_gaps) {
          prefetch<kKeys * kLanes * sizeof(T)>(rows[0], at * kKeys * sizeof(T) + ahead);
        } else if (at * sizeof(T) % 64 == 0) {
          KP_UNROLLED_FOR (int j = 0; j < kKeys; ++j) prefetch<1>(rows[j] + at, ahead);
        }
        add_scores(sums, queries, query_stride, rows, at, kLanes);
      }
      if (at < keys.size) add_scores(sums, queries, query_stride, rows, at, keys.size % kLanes);
      KP_FOR_TILE (h, Heads, j, kKeys) parts[h][done + j] = sums[h][j];
    }
    KP_UNROLLED_FOR (int h = 0; h < Heads; ++h) {
      Float vectors[kLanes];
      KP_UNROLLED_FOR (int j = 0; j < kLanes; ++j) vectors[j] = parts[h][j];
      Simd::store(scores + h * kChunk + first, fold_each<Fold::kSum>(vectors));
    }
  }
}

void weigh_row(float* scores, Index count, const float* mask, float& maximum, float& total) {
  for (Index at = 0; mask && at < count; at += kLanes)
    Simd::store(scores + at, Simd::load(scores + at) + load_up_to(mask + at, count - at));
  for (; count % kLanes; ++count) scores[count] = -__builtin_inff();
  Float maxima = Simd::broadcast(kNoMaximum), totals{};
  for (Index at = 0; at < count; at += kLanes) maxima = larger(maxima, Simd::load(scores + at));
  maxima = fold<Fold::kMax>(maxima);
  Index at = 0;
  for (; at + 4 * kLanes <= count; at += 4 * kLanes) {
    Float weights[4];
    KP_UNROLLED_FOR (int i = 0; i < 4; ++i) weights[i] = Simd::load(scores + at + i * kLanes) - maxima;
    to_weights(weights);
    KP_UNROLLED_FOR (int i = 0; i < 4; ++i) Simd::store(scores + at + i * kLanes, weights[i]);
    totals += (weights[0] + weights[1]) + (weights[2] + weights[3]);
  }
  for (; at < count; at += kLanes) {
    const Float weights = weight_of(Simd::load(scores + at) - maxima);
    Simd::store(scores + at, weights);
    totals += weights;
  }
  maximum = maxima[0], total = Simd::sum(totals);
}

// Adds some rows to the sums of the columns from `at` on. `kPartial` is for the last few, which fill no
// vector.
template <class T, int Heads, int Vectors, bool kPartial = false>
KP_INLINE void blend_columns(const float* weights, const Cache& values, Index at, Index ahead, float* to,
                             Index to_stride) {
  constexpr Index kBytes = Vectors * kLanes * sizeof(T);
  const bool has_no_gaps = values.stride == values.size * Index{sizeof(T)};
  const Index step = has_no_gaps ? kBytes : values.stride;
  for (; at + (kPartial ? 1 : Vectors * kLanes) <= values.size; at += Vectors * kLanes) {
    Float sums[Heads][Vectors];
    KP_FOR_TILE (h, Heads, v, Vectors) sums[h][v] = Simd::load(to + h * to_stride + at + v * kLanes);
    const char* row = values.data + at * sizeof(T);
    Index fetched = ahead + at * sizeof(T) * (has_no_gaps ? values.rows : 1);
    for (Index key = 0; key < values.rows; ++key, row += values.stride, fetched += step) {
      prefetch<kBytes>(values.data, fetched);
      Float heads[Heads];
      KP_UNROLLED_FOR (int h = 0; h < Heads; ++h) heads[h] = Simd::broadcast(weights[h * kChunk + key]);
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) {
        const Float value = load_up_to(reinterpret_cast<const T*>(row) + v * kLanes,
                                       kPartial ? values.size % kLanes : kLanes);
        KP_UNROLLED_FOR (int h = 0; h < Heads; ++h) Simd::accumulate(sums[h][v], heads[h], value);
      }
    }
    KP_FOR_TILE (h, Heads, v, Vectors) Simd::store(to + h * to_stride + at + v * kLanes, sums[h][v]);
  }
  if constexpr (Vectors > 1) blend_columns<T, Heads, Vectors / 2>(weights, values, at, ahead, to, to_stride);
  if constexpr (Vectors == 1 && !kPartial)
    blend_columns<T, Heads, 1, true>(weights, values, at, ahead, to, to_stride);
}

// A few rows at a time, so that memory is read nearly in order though a row takes several passes.
template <int kSums, class T, int Heads>
void blend_heads(const float* weights, const Cache& values, float* sums, Index sums_stride) {
  constexpr Index kRows = 16;
  const Index ahead = std::max(rows_ahead<T>(values), kRows) * values.stride;
  for (Index first = 0; first < values.rows; first += kRows) {
    const Cache some{values.data + first * values.stride, values.dtype, values.stride,
                     std::min(kRows, values.rows - first), values.size};
    blend_columns<T, Heads, per_head(kSums, Heads)>(weights + first, some, 0, ahead, sums, sums_stride);
  }
}

#define KP_BY_HEADS(function, T) \
  {function<kSums, T, 1>, function<kSums, T, 2>, function<kSums, T, 3>, function<kSums, T, 4>}
#define KP_BY_TYPE_AND_HEADS(function) \
  {KP_BY_HEADS(function, Float16), KP_BY_HEADS(function, BFloat16), KP_BY_HEADS(function, float)}

template <int kSums>
void score(const float* queries, Index heads, const Cache& keys, float* scores) {
  static constexpr void (*kPasses[3][kMostHeads])(const float*, const Cache&, float*) =
      KP_BY_TYPE_AND_HEADS(score_heads);
  for (Index h = 0; h < heads; h += kMostHeads) {
    kPasses[keys.dtype - KP_FLOAT16][std::min<Index>(heads - h, kMostHeads) - 1](
        queries + h * round_up(keys.size, kLanes), keys, scores + h * kChunk);
  }
}

template <int kSums>
void blend(const float* weights, Index heads, const Cache& values, float* sums, Index sums_stride) {
  static constexpr void (*kPasses[3][kMostHeads])(const float*, const Cache&, float*, Index) =
      KP_BY_TYPE_AND_HEADS(blend_heads);
  for (Index h = 0; h < heads; h += kMostHeads) {
    kPasses[values.dtype - KP_FLOAT16][std::min<Index>(heads - h, kMostHeads) - 1](
        weights + h * kChunk, values, sums + h * sums_stride, sums_stride);
  }
}

#undef KP_BY_TYPE_AND_HEADS
#undef KP_BY_HEADS
