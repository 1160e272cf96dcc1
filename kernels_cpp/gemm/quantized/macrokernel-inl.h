// The macro-kernels: the loops that cover a Block with tiles. Included inside a target region, after
// unpack-inl.h.
//
// A `Tile` has `run<Rows, Panels>(block, place, reader)`, and the members of PlainTile. Its reader, Streamed
// or Cached, says how wide the weights are and how to prefetch them. A tile takes it by reference and then
// copies it: by value it would be copied as one vector, which waits until the last tile's stores have all
// landed.

template <class T>
struct PlainTile {
  using Element = T;

  // Whether the panels left over at a block's end share one tile. Otherwise each gets its own, which takes
  // less code.
  static constexpr bool kAnyWidth = false;

  // Unpacks the weights for the blocked path.
  template <int kBits>
  KP_INLINE static Lines<uint32_t> unpack(const WeightPanels& b, Index panels, const Block& block) {
    if constexpr (kBits == 8 * sizeof(T)) return b.words;
    return unpack_panels<T, kBits>(b.words, panels, block.unrolls, block.workspace);
  }
};

// Where a tile is in its block. Its panels need not be adjacent.
struct Place {
  Index row, column, column_stride;
  WeightPanels b;
};

// Packed weights that are read once, from memory. Each panel is prefetched a little ahead of its use.
template <int kWidth>
struct Streamed {
  static constexpr int kBits = kWidth;
  static constexpr bool kCached = false;

  // In bytes. On Zen 5, AVX-512 reads L3 up to twice as fast at this distance as at 256, and no faster at
  // 2,048.
  static constexpr Index kAhead = kLanes == 16 ? 1536 : 512;

  KP_INLINE void at_unroll() {}
  KP_INLINE static void at_line(const void* line) {
    __builtin_prefetch(static_cast<const char*>(line) + kAhead);
  }
};

// Unpacked weights in the cache, with elements as wide as the activations'. The next block is prefetched
// meanwhile.
template <class Element, int kRuns>
struct Cached {
  static constexpr int kBits = 8 * sizeof(Element);
  static constexpr bool kCached = true;
  typename Lookahead<kRuns>::Share share;

  KP_INLINE void at_unroll() {
    KP_UNROLLED_FOR (int run = 0; run < kRuns; ++run) {
      share.prefetch(run);
      keep_in_register(share.address);
    }
  }
  KP_INLINE static void at_line(const void*) {}
};

template <class Element>
KP_INLINE const char* group_at(const Block& block, Index row) {
  return block.a + row * block.unrolls * kUnroll * sizeof(Element);
}

// A tile's part of `c` and of the addend. It copies the block's fields, which the compiler would otherwise
// reload after every store.
class TileOutput {
 public:
  KP_INLINE TileOutput(const Block& block, const Place& place)
      : c_(static_cast<uint32_t*>(block.c) + place.row * block.c_stride + place.column),
        addend_(static_cast<const uint32_t*>(block.addend)),
        c_stride_(block.c_stride),
        addend_stride_(block.addend_stride),
        column_stride_(place.column_stride) {
    if (addend_) addend_ += place.row * addend_stride_ + place.column;
  }

  KP_INLINE Index offset_of(int vector) const {
    return vector / kPerPanel * column_stride_ + vector % kPerPanel * kLanes;
  }

  // The sums are floats or integers.
  template <class Vector>
  KP_INLINE Vector plus_addend(int row, int vector, Vector sum) const {
    if (!addend_) return sum;
    return sum + reinterpret_cast<Vector>(load_bits(addend_ + row * addend_stride_ + offset_of(vector)));
  }

  template <class Vector>
  KP_INLINE void store(int row, int vector, Vector sum) const {
    store_bits(c_ + row * c_stride_ + offset_of(vector), reinterpret_cast<Bits>(sum));
  }

 private:
  uint32_t* c_;
  const uint32_t* addend_;
  Index c_stride_, addend_stride_, column_stride_;
};

template <int Rows, int Vectors>
KP_INLINE void store_floats(const Block& block, const Place& place, const Float (&sums)[Rows][Vectors]) {
  const TileOutput output(block, place);
  KP_FOR_TILE (r, Rows, v, Vectors) output.store(r, v, output.plus_addend(r, v, sums[r][v]));
}

constexpr int panels_for(int rows, int sums) { return std::clamp(sums / (rows * kPerPanel), 1, 4); }

// A tile's panels are `spread` apart, so the next tile's follow them in memory, and each is one long stream.
template <class Tile, int kBits, int kSums, int Rows = kFewRows>
KP_INLINE void stream_group(const Block& block, Index row) {
  if constexpr (Rows > 1) {
    if (block.rows - row < Rows) return stream_group<Tile, kBits, kSums, Rows - 1>(block, row);
  }
  constexpr int kPanels = panels_for(Rows, kSums);
  const Index spread = block.panels / kPanels;
  for (Index column = 0; column < spread * kPanel; column += kPanel) {
    WeightPanels b = block.b.from_column(column);
    for (Index* stride : {&b.words.panel_stride, &b.scales.panel_stride, &b.half_scales.panel_stride,
                          &b.integer_zeros.panel_stride, &b.float_zeros.panel_stride})
      *stride *= spread;
    Tile::template run<Rows, kPanels>(block, {row, column, spread * kPanel, b}, Streamed<kBits>());
  }
  for (Index column = spread * kPanels * kPanel; column < block.panels * kPanel; column += kPanel)
    Tile::template run<Rows, 1>(block, {row, column, kPanel, block.b.from_column(column)}, Streamed<kBits>());
}

template <class Tile, int kBits, int kSums>
void stream(const Block& block) {
  for (Index row = 0; row < block.rows; row += kFewRows) stream_group<Tile, kBits, kSums>(block, row);
}

// `kSums` is the most accumulators that a tile may have.
template <class Tile, int kBits, int kSums>
constexpr Microkernel kStreamingMicrokernel{stream<Tile, kBits, kSums>, kFewRows,
                                            (panels_for(kFewRows, kSums) == 3 ? 3 : 4) * kPanel};

template <class Tile, int Rows, int Panels, class Reader>
KP_INLINE void tile_for_rest(const Block& block, const Place& place, const Reader& reader) {
  if constexpr (Rows > 1) {
    if (block.rows - place.row < Rows) return tile_for_rest<Tile, Rows - 1, Panels>(block, place, reader);
  }
  Tile::template run<Rows, Panels>(block, place, reader);
}

template <class Tile, int kBits, int Rows, int Panels, int kRuns>
KP_INLINE void sweep_rows(const Block& block, Index column, Lookahead<kRuns>& lookahead) {
  using Element = typename Tile::Element;
  Place place{0, column, kPanel, block.b.from_column(column)};
  place.b.words = Tile::template unpack<kBits>(place.b, Panels, block);
  for (; place.row < block.rows; place.row += Rows)
    tile_for_rest<Tile, Rows, Panels>(block, place, Cached<Element, kRuns>{lookahead.next(block.a)});
}

template <class Tile, int kBits, int Rows, int Panels, int kRuns>
KP_INLINE void sweep_from(const Block& block, Index panel, Lookahead<kRuns>& lookahead) {
  for (; panel + Panels <= block.panels; panel += Panels)
    sweep_rows<Tile, kBits, Rows, Panels>(block, panel * kPanel, lookahead);
  if constexpr (Panels > 1)
    sweep_from<Tile, kBits, Rows, Tile::kAnyWidth ? Panels - 1 : 1>(block, panel, lookahead);
}

template <class Tile, int kBits, int Rows, int Panels>
void sweep(const Block& block) {
  const Index tiles = divide_up(block.rows, Rows) * divide_up(block.panels, Panels);
  Lookahead<Panels> lookahead(block.next, tiles, block.unrolls * kFloatUnroll);
  sweep_from<Tile, kBits, Rows, Panels>(block, 0, lookahead);
}

template <class Tile, int kBits, int Rows, int Panels>
constexpr Microkernel kBlockedMicrokernel{sweep<Tile, kBits, Rows, Panels>, Rows, Panels * kPanel};
