// The micro-kernel for narrow products: many tiny ones, a tall one, or a deep one. It packs nothing, and its
// innermost loops run over the products, so that each costs only a few cycles. Included inside a target region,
// after simd/interleave-inl.h.

// Eight accumulators hide the multiply-add's latency.
constexpr int kNarrowRows = 8;

// The longest dot products that are summed by deinterleaving.
constexpr int kShortDot = 8;

// A tile of `Rows` by at most one vector, in each product.
template <int Rows>
[[gnu::noinline]] void narrow_tiles(const NarrowBlock& given) {
  const NarrowBlock block = given;  // a copy, or every store would force a reload
  const float *a = block.a.data, *b = block.b.data, *addend = block.addend.data;
  float* c = block.c.data;
  for (Index left = block.count; left; --left, a += block.a.next, b += block.b.next, c += block.c.next) {
    Float sums[Rows];
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) sums[r] = Float{};
    const float *a_at = a, *b_at = b;
    for (Index k = block.depth; k; --k, a_at += block.a_column_stride, b_at += block.b.row_stride) {
      keep_in_register(a_at);
      const Float row = load_up_to(b_at, block.columns);
      KP_UNROLLED_FOR (int r = 0; r < Rows; ++r)
        Simd::accumulate(sums[r], Simd::broadcast(a_at[r * block.a.row_stride]), row);
    }
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) sums[r] *= block.alpha;
    if (addend) {
      KP_UNROLLED_FOR (int r = 0; r < Rows; ++r)
        sums[r] += load_up_to(addend + r * block.addend.row_stride, block.columns);
      addend += block.addend.next;
    }
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) store_up_to(c + r * block.c.row_stride, sums[r], block.columns);
  }
}

template <int Rows = kNarrowRows>
KP_INLINE void narrow_tiles_of(const NarrowBlock& block) {
  if (block.rows == Rows) return narrow_tiles<Rows>(block);
  if constexpr (Rows > 1) narrow_tiles_of<Rows - 1>(block);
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
    Float sums[kLanes];
    if (count == kLanes && block.depth <= kLanes) {
      KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i, a += block.a.next, b += block.b.next)
        sums[i] = load_up_to(a, block.depth) * load_up_to(b, block.depth);
    } else {
      for (Index i = 0; i < count; ++i, a += block.a.next, b += block.b.next)
        sums[i] = sums_by_lane(a, b, block.depth);
      for (Index i = count; i < kLanes; ++i) sums[i] = Float{};
    }
    store_dots(block, fold_each<Fold::kSum>(sums), first, count);
  }
}

// Computes products of one row and one column, if the layout lets their terms lie along the lanes.
KP_INLINE bool try_dots(const NarrowBlock& block) {
  if (block.c.next != 1 || (block.addend.next != 0 && block.addend.next != 1)) return false;
  if (block.depth > 1 && (block.a_column_stride != 1 || block.b.row_stride != 1)) return false;
  const bool dense = block.a.next == block.depth && (block.b.next == 0 || block.b.next == block.depth);
  dense && block.depth <= kShortDot ? short_dots_of(block) : long_dots(block);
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
