// How tiles cover a block. Included inside a target region, after unpack.h.
//
// A `Tile` has `run<Rows, Panels>(block, place, reader)`, and what PlainTile has.

template <class T>
struct PlainTile {
  using Element = T;

  // Whether a block's last panels get one tile together, or one each, which takes less code.
  static constexpr bool kAnyWidth = false;

  // The weights as a tile for many rows reads them.
  template <int kBits>
  KP_INLINE static Lines<uint32_t> unpack(const Strip& b, Index panels, const Block& block) {
    if constexpr (kPlanes<T, kBits> == 1) return b.words;
    return unpack_panels<T, kBits>(b.words, panels, block.steps, block.workspace);
  }
};

// Where a tile is in its block. Its panels need not be adjacent.
struct Place {
  Index row, column, column_step;
  Strip b;
};

// Weights that are read once, from far away. Each panel is prefetched a little ahead of its use.
template <int kWidth>
struct Streamed {
  static constexpr int kBits = kWidth;
  static constexpr bool kCached = false;

  // In bytes. On Zen 5, AVX-512 reads memory a sixth faster with the shorter distance, and AVX2 slower.
  static constexpr Index kAhead = kLanes == 16 ? 256 : 512;

  KP_INLINE void at_step() {}
  KP_INLINE static void at_line(const void* line) {
    __builtin_prefetch(static_cast<const char*>(line) + kAhead);
  }
};

// Weights that are in the cache, with elements as wide as the activations'. The next ones are prefetched.
template <class Element, int kRuns>
struct Cached {
  static constexpr int kBits = 8 * sizeof(Element);
  static constexpr bool kCached = true;
  typename matmul::Lookahead<kRuns>::Share share;

  KP_INLINE void at_step() {
    KP_UNROLLED_FOR (int run = 0; run < kRuns; ++run) {
      share.prefetch(run);
      keep_in_register(share.address);
    }
  }
  KP_INLINE static void at_line(const void*) {}
};

template <class Element>
KP_INLINE const char* group_at(const Block& block, Index row) {
  return block.a + row * block.steps * kStep * sizeof(Element);
}

// A tile's share of `c` and of the addend. It is a copy, since a store could change the block for all that
// the compiler knows.
class Target {
 public:
  KP_INLINE Target(const Block& block, const Place& place)
      : c_(static_cast<uint32_t*>(block.c) + place.row * block.c_step + place.column),
        addend_(static_cast<const uint32_t*>(block.addend)),
        c_step_(block.c_step),
        addend_step_(block.addend_step),
        column_step_(place.column_step) {
    if (addend_) addend_ += place.row * addend_step_ + place.column;
  }

  KP_INLINE Index offset_of(int vector) const {
    return vector / kPerPanel * column_step_ + vector % kPerPanel * kLanes;
  }

  // The sums are floats or integers.
  template <class Vector>
  KP_INLINE Vector plus_addend(int row, int vector, Vector sum) const {
    if (!addend_) return sum;
    return sum + reinterpret_cast<Vector>(load_bits(addend_ + row * addend_step_ + offset_of(vector)));
  }

  template <class Vector>
  KP_INLINE void store(int row, int vector, Vector sum) const {
    store_bits(c_ + row * c_step_ + offset_of(vector), reinterpret_cast<Bits>(sum));
  }

 private:
  uint32_t* c_;
  const uint32_t* addend_;
  Index c_step_, addend_step_, column_step_;
};

template <int Rows, int Vectors>
KP_INLINE void store_floats(const Block& block, const Place& place, const Float (&sums)[Rows][Vectors]) {
  const Target target(block, place);
  KP_FOR_TILE (r, Rows, v, Vectors) target.store(r, v, target.plus_addend(r, v, sums[r][v]));
}

constexpr int panels_for(int rows, int sums) { return std::clamp(sums / (rows * kPerPanel), 1, 4); }

// A tile's panels are spread over the block, so that each is part of one long stream of memory.
template <class Tile, int kBits, int kSums, int Rows = kFewRows>
KP_INLINE void stream_group(const Block& block, Index row) {
  if constexpr (Rows > 1) {
    if (block.rows - row < Rows) return stream_group<Tile, kBits, kSums, Rows - 1>(block, row);
  }
  constexpr int kPanels = panels_for(Rows, kSums);
  const Index spread = block.panels / kPanels;
  for (Index column = 0; column < spread * kPanel; column += kPanel) {
    Strip b = block.b.from_column(column);
    for (Index* step :
         {&b.words.panel_step, &b.scales.panel_step, &b.whole_zeros.panel_step, &b.float_zeros.panel_step})
      *step *= spread;
    Tile::template run<Rows, kPanels>(block, {row, column, spread * kPanel, b}, Streamed<kBits>());
  }
  for (Index column = spread * kPanels * kPanel; column < block.panels * kPanel; column += kPanel)
    Tile::template run<Rows, 1>(block, {row, column, kPanel, block.b.from_column(column)}, Streamed<kBits>());
}

template <class Tile, int kBits, int kSums>
void stream(const Block& block) {
  for (Index row = 0; row < block.rows; row += kFewRows) stream_group<Tile, kBits, kSums>(block, row);
}

// `kSums` is the number of vectors of sums that a tile may have.
template <class Tile, int kBits, int kSums>
constexpr Tiles kStreamingTiles{stream<Tile, kBits, kSums>, kFewRows,
                                (panels_for(kFewRows, kSums) == 3 ? 3 : 4) * kPanel};

template <class Tile, int Rows, int Panels, class Reader>
KP_INLINE void tile_for_rest(const Block& block, const Place& place, const Reader& reader) {
  if constexpr (Rows > 1) {
    if (block.rows - place.row < Rows) return tile_for_rest<Tile, Rows - 1, Panels>(block, place, reader);
  }
  Tile::template run<Rows, Panels>(block, place, reader);
}

template <class Tile, int kBits, int Rows, int Panels, int kRuns>
KP_INLINE void sweep_rows(const Block& block, Index column, matmul::Lookahead<kRuns>& lookahead) {
  using Element = typename Tile::Element;
  Place place{0, column, kPanel, block.b.from_column(column)};
  place.b.words = Tile::template unpack<kBits>(place.b, Panels, block);
  for (; place.row < block.rows; place.row += Rows)
    tile_for_rest<Tile, Rows, Panels>(block, place, Cached<Element, kRuns>{lookahead.next(block.a)});
}

template <class Tile, int kBits, int Rows, int Panels, int kRuns>
KP_INLINE void sweep_from(const Block& block, Index panel, matmul::Lookahead<kRuns>& lookahead) {
  for (; panel + Panels <= block.panels; panel += Panels)
    sweep_rows<Tile, kBits, Rows, Panels>(block, panel * kPanel, lookahead);
  if constexpr (Panels > 1)
    sweep_from<Tile, kBits, Rows, Tile::kAnyWidth ? Panels - 1 : 1>(block, panel, lookahead);
}

template <class Tile, int kBits, int Rows, int Panels>
void sweep(const Block& block) {
  const Index tiles = divide_up(block.rows, Rows) * divide_up(block.panels, Panels);
  matmul::Lookahead<Panels> lookahead(block.next, tiles, block.steps * matmul::kLevelsPerTurn);
  sweep_from<Tile, kBits, Rows, Panels>(block, 0, lookahead);
}

template <class Tile, int kBits, int Rows, int Panels>
constexpr Tiles kSweepingTiles{sweep<Tile, kBits, Rows, Panels>, Rows, Panels * kPanel};
