// The micro-kernel for narrow products: many tiny ones, a tall one, or a deep one. It packs nothing, and its
// innermost loops run over the products, so that each costs only a few cycles. Included inside a target
// region, after simd/interleave-inl.h.

// Eight accumulators hide the multiply-add's latency.
constexpr int kNarrowRows = 8;

// How many rows ahead a deep product prefetches `b`.
constexpr Index kPrefetched = 64;

// The longest dot products that are summed by deinterleaving.
constexpr int kShortDot = 8;

// Accumulates `steps` times `Chains` k. Each chain takes every so many, so that a tile of few rows has enough
// sums.
template <int Chains, int Rows>
KP_INLINE void add_narrow_terms(Float (&sums)[Rows], const NarrowBlock& block, const FirstLanes<>& columns,
                                Index steps, const float*& a, const float*& b) {
  Float chains[Chains][Rows];
  KP_FOR_TILE (i, Chains, r, Rows) chains[i][r] = i ? Float{} : sums[r];
  for (; steps; --steps) {
    if (Chains > 1)
      __builtin_prefetch(b + kPrefetched * block.b.row_stride),
          __builtin_prefetch(b + (kPrefetched + Chains / 2) * block.b.row_stride);
    KP_UNROLLED_FOR (int i = 0; i < Chains; ++i, a += block.a_column_stride, b += block.b.row_stride) {
      keep_in_register(a);
      const Float row = columns.load(b);
      KP_UNROLLED_FOR (int r = 0; r < Rows; ++r)
        Simd::accumulate(chains[i][r], Simd::broadcast(a[r * block.a.row_stride]), row);
    }
  }
  KP_FOR_TILE (i, Chains, r, Rows) sums[r] = i ? sums[r] + chains[i][r] : chains[0][r];
}

// A tile of `Rows` by at most one vector, in each product.
template <int Rows>
[[gnu::noinline]] void narrow_tiles(const NarrowBlock& given) {
  constexpr int kChains = std::min(kNarrowRows / Rows, 4);
  const NarrowBlock block = given;  // a copy, or every store would force a reload
  const FirstLanes<> columns{block.columns};
  const Index chained = kChains > 1 && block.depth >= 32 ? block.depth / kChains : 0;
  const float *a = block.a.data, *b = block.b.data, *addend = block.addend.data;
  float* c = block.c.data;
  for (Index left = block.count; left; --left, a += block.a.next, b += block.b.next, c += block.c.next) {
    Float sums[Rows];
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) sums[r] = Float{};
    const float *a_at = a, *b_at = b;
    if (chained) add_narrow_terms<kChains>(sums, block, columns, chained, a_at, b_at);
    add_narrow_terms<1>(sums, block, columns, block.depth - chained * kChains, a_at, b_at);
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) sums[r] *= block.alpha;
    if (addend) {
      KP_UNROLLED_FOR (int r = 0; r < Rows; ++r)
        sums[r] += columns.load(addend + r * block.addend.row_stride);
      addend += block.addend.next;
    }
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) columns.store(c + r * block.c.row_stride, sums[r]);
  }
}

template <int Rows = kNarrowRows>
KP_INLINE void narrow_tiles_of(const NarrowBlock& block) {
  if (block.rows == Rows) return narrow_tiles<Rows>(block);
  if constexpr (Rows > 1) narrow_tiles_of<Rows - 1>(block);
}

// A tile of `Columns` by some vectors of rows, for an `a` whose columns are contiguous. `count` is its rows.
template <int Columns, int Vectors>
KP_INLINE void tall_tile(const NarrowBlock& block, Index row, Index count) {
  Float sums[Vectors][Columns];
  KP_FOR_TILE (v, Vectors, j, Columns) sums[v][j] = Float{};
  const FirstLanes<> rows{count};
  const float *a = block.a.data + row, *b = block.b.data;
  for (Index k = block.depth; k; --k, a += block.a_column_stride, b += block.b.row_stride) {
    Float values[Vectors];
    Vectors == 1 ? void(values[0] = rows.load(a)) : load_vectors(values, a);
    KP_FOR_TILE (j, Columns, v, Vectors) Simd::accumulate(sums[v][j], Simd::broadcast(b[j]), values[v]);
  }
  KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) {
    KP_UNROLLED_FOR (int j = 0; j < Columns; ++j) {
      sums[v][j] *= block.alpha;
      if (block.addend.data && !block.addend.row_stride) sums[v][j] += block.addend.data[j];
    }
    interleave(sums[v]);
    const Index first = (row + v * kLanes) * Columns, values = (count - v * kLanes) * Columns;
    if (block.addend.row_stride) {
      Float addend[Columns];
      load_vectors(addend, block.addend.data + first, values);
      KP_UNROLLED_FOR (int j = 0; j < Columns; ++j) sums[v][j] += addend[j];
    }
    store_vectors(block.c.data + first, sums[v], values);
  }
}

template <int Columns>
[[gnu::noinline]] void tall_tiles(const NarrowBlock& given) {
  constexpr int kVectors = std::min(kAccumulators / 2 / Columns + (kAccumulators / 2 < Columns), 4),
                kRows = kVectors * kLanes;
  const NarrowBlock block = given;
  Index row = 0;
  for (; row + kRows <= block.rows; row += kRows) tall_tile<Columns, kVectors>(block, row, kRows);
  for (; row < block.rows; row += kLanes)
    tall_tile<Columns, 1>(block, row, std::min<Index>(block.rows - row, kLanes));
}

// Returns false if there are too many columns.
template <int Columns = kTallColumns>
KP_INLINE bool try_tall(const NarrowBlock& block) {
  if (block.columns == Columns) return tall_tiles<Columns>(block), true;
  if constexpr (Columns > 1) return try_tall<Columns - 1>(block);
  return false;
}

// For dot products: scales and stores `count` of them, from `first` on.
KP_INLINE void store_dots(const NarrowBlock& block, Float sums, Index first, Index count) {
  sums *= block.alpha;
  if (const float* addend = block.addend.data)
    sums += block.addend.next ? load_up_to(addend + first, count) : Simd::broadcast(*addend);
  store_up_to(block.c.data + first, sums, count);
}

template <int K>
KP_INLINE void some_short_dots(const NarrowBlock& block, const Float (&shared)[K], Index first, Index count) {
  Float terms[K], factors[K];
  load_vectors(terms, block.a.data + first * K, count * K);
  if (block.b.next) load_vectors(factors, block.b.data + first * K, count * K);
  KP_UNROLLED_FOR (int i = 0; i < K; ++i) terms[i] *= block.b.next ? factors[i] : shared[i];
  deinterleave(terms);
  KP_UNROLLED_FOR (int i = 1; i < K; ++i) terms[0] += terms[i];
  store_dots(block, terms[0], first, count);
}

// Dot products of K terms that follow each other in `a`. In `b` they do too, or all share the same.
template <int K>
[[gnu::noinline]] void short_dots(const NarrowBlock& given) {
  const NarrowBlock block = given;
  Float shared[K];
  KP_UNROLLED_FOR (int i = 0; i < K; ++i) shared[i] = Simd::broadcast(block.b.data[i]);
  interleave(shared);
  Index first = 0;
  for (; first + kLanes <= block.count; first += kLanes) some_short_dots(block, shared, first, kLanes);
  if (first < block.count) some_short_dots(block, shared, first, block.count - first);
}

template <int K = kShortDot>
KP_INLINE void short_dots_of(const NarrowBlock& block) {
  if (block.depth == K) return short_dots<K>(block);
  if constexpr (K > 1) short_dots_of<K - 1>(block);
}

KP_INLINE Float sums_by_lane(const float* a, const float* b, Index depth) {
  Float sum{};
  Index k = 0;
  if (depth >= 4 * kLanes) {
    Float parts[4] = {};
    for (; k + 4 * kLanes <= depth; k += 4 * kLanes) {
      KP_UNROLLED_FOR (int i = 0; i < 4; ++i)
        Simd::accumulate(parts[i], Simd::load(a + k + i * kLanes), Simd::load(b + k + i * kLanes));
    }
    sum = (parts[0] + parts[1]) + (parts[2] + parts[3]);
  }
  for (; k + kLanes <= depth; k += kLanes) Simd::accumulate(sum, Simd::load(a + k), Simd::load(b + k));
  if (k < depth) Simd::accumulate(sum, load_up_to(a + k, depth - k), load_up_to(b + k, depth - k));
  return sum;
}

// Dot products of any length. kLanes of them share one horizontal reduction.
[[gnu::noinline]] void long_dots(const NarrowBlock& given) {
  const NarrowBlock block = given;
  const float *a = block.a.data, *b = block.b.data;
  for (Index first = 0; first < block.count; first += kLanes) {
    const Index count = std::min<Index>(kLanes, block.count - first);
    if (count == kLanes && block.depth < 4 * kLanes) {
      Float sums[kLanes];
      KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i) sums[i] = Float{};
      for (Index k = 0; k < block.depth; k += kLanes) {
        const FirstLanes<> terms{block.depth - k};
        const float *a_at = a + k, *b_at = b + k;
        KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i) {
          if (i) keep_in_register(a_at += block.a.next), keep_in_register(b_at += block.b.next);
          Simd::accumulate(sums[i], terms.load(a_at), terms.load(b_at));
        }
      }
      store_dots(block, fold_each<Fold::kSum>(sums), first, kLanes);
      a += kLanes * block.a.next, b += kLanes * block.b.next;
      continue;
    }
    Float sums[kLanes];
    for (Index i = 0; i < count; ++i, a += block.a.next, b += block.b.next)
      sums[i] = sums_by_lane(a, b, block.depth);
    for (Index i = count; i < kLanes; ++i) sums[i] = Float{};
    store_dots(block, fold_each<Fold::kSum>(sums), first, count);
  }
}

// Computes products of one row and one column, if the layout lets their terms lie along the lanes.
KP_INLINE bool try_dots(const NarrowBlock& block) {
  if (block.c.next != 1 || (block.addend.next != 0 && block.addend.next != 1)) return false;
  if (block.depth > 1 && (block.a_column_stride != 1 || block.b.row_stride != 1)) return false;
  const bool dense = block.a.next == block.depth && (block.b.next == 0 || block.b.next == block.depth);
  dense&& block.depth <= kShortDot ? short_dots_of(block) : long_dots(block);
  return true;
}

// Rewrites one product as `count` products of `rows` rows each, which share its `b`.
KP_INLINE NarrowBlock cut_into(NarrowBlock block, Index count, Index rows) {
  block.count = count, block.rows = rows, block.b.next = 0;
  block.a.next = rows * block.a.row_stride;
  block.c.next = rows * block.c.row_stride;
  block.addend.next = rows * block.addend.row_stride;
  return block;
}

// For a matrix times a vector, in each product.
KP_INLINE bool try_dots_by_rows(NarrowBlock block) {
  for (Index left = block.count; left; --left) {
    if (!try_dots(cut_into(block, block.rows, 1))) return false;
    block.a.advance(block.a.next), block.b.advance(block.b.next), block.c.advance(block.c.next);
    block.addend.advance(block.addend.next);
  }
  return true;
}

void narrow(const NarrowBlock& whole) {
  const bool is_tall =
      whole.count == 1 && whole.rows > std::max<Index>(whole.columns, 4) && whole.a.row_stride == 1;
  const bool is_dense = whole.c.row_stride == whole.columns &&
                        (whole.addend.row_stride == 0 || whole.addend.row_stride == whole.columns);
  if (is_tall && is_dense && try_tall(whole)) return;
  if (whole.columns == 1) {
    if (whole.rows == 1 && try_dots(whole)) return;
    if (whole.rows * whole.depth >= 8 * kLanes && try_dots_by_rows(whole)) return;
  }
  for (Index column = 0; column < whole.columns; column += kLanes) {
    NarrowBlock block = whole;
    block.columns = whole.columns - column;
    block.b.advance(column), block.c.advance(column), block.addend.advance(column);
    for (Index left = whole.rows, rows; left; left -= rows) {
      if (whole.count == 1 && left >= 2 * kNarrowRows) {
        narrow_tiles<kNarrowRows>(cut_into(block, left / kNarrowRows, kNarrowRows));
        rows = left - left % kNarrowRows;
      } else {
        block.rows = rows = left <= kNarrowRows ? left : std::min<Index>(kNarrowRows, (left + 1) / 2);
        narrow_tiles_of(block);
      }
      if (rows == left) break;
      block.a.advance(rows * block.a.row_stride), block.c.advance(rows * block.c.row_stride);
      block.addend.advance(rows * block.addend.row_stride);
    }
  }
}
