// The tiles for an indirect `a` of bytes, which they read in place. Included inside a target region, after
// microkernels-inl.h, for a Dot that multiplies unsigned bytes by signed ones.

// Unsigned activations become the Dot's unsigned operand, and the weights are made signed as they are loaded.
template <class Dot, bool kUnsigned>
struct IndirectTile : PlainTile<int8_t> {
  static constexpr bool kAnyWidth = true;

  // Accumulates one line of weights, which is four k.
  template <int Rows, int Vectors>
  KP_INLINE static void add_line(Bits (&sums)[Rows][Vectors], const uint8_t* const (&starts)[Rows], Index at,
                                 const Cursor<uint32_t, Vectors / kPerPanel>& words, int line) {
    Bits weights[Vectors];
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v)
      weights[v] = load_bits(words.vector(v, line)) ^ (kUnsigned ? 0x80808080 : 0);
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
      const Bits values = broadcast_bits(starts[r] + at + 4 * line);
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v)
        Dot::accumulate(sums[r][v], kUnsigned ? values : weights[v], kUnsigned ? weights[v] : values);
    }
  }

  template <int Rows, int Panels, class Reader>
  [[gnu::noinline]] static void run(const Block& block, const Place& place, const Reader& given) {
    Reader reader = given;
    constexpr int kVectors = Panels * kPerPanel;
    const ByteSegments& a = block.segments;
    Cursor<uint32_t, Panels> words(place.b.words);
    Bits sums[Rows][kVectors];
    KP_FOR_TILE (r, Rows, v, kVectors) sums[r][v] = Bits{};
    const uint8_t* const* table = a.table + place.row;
    for (Index left = a.count; left; --left, table += a.stride) {
      const uint8_t* starts[Rows];
      KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) starts[r] = table[r];
      const Index end = a.offset + a.length;
      Index at = a.offset;
      for (; at + kUnroll <= end; keep_in_register(at += kUnroll)) {
        reader.at_unroll();
        KP_UNROLLED_FOR (int line = 0; line < kUnroll / 4; ++line) add_line(sums, starts, at, words, line);
        words.advance(kUnroll / 4);
      }
      for (; at < end; keep_in_register(at += 4)) {
        add_line(sums, starts, at, words, 0);
        words.advance(1);
      }
    }
    const TileOutput output(block, place);
    KP_FOR_TILE (r, Rows, v, kVectors) output.store(r, v, sums[r][v]);
  }
};

template <class Dot, int Rows, int Panels>
void sweep_indirect(const Block& block) {
  block.segments.is_unsigned ? sweep<IndirectTile<Dot, true>, 8, Rows, Panels>(block)
                             : sweep<IndirectTile<Dot, false>, 8, Rows, Panels>(block);
}

// If there are fewer than kLanes rows, the last is repeated.
template <class Dot, bool kUnsigned>
KP_INLINE void add_words(Bits (&sums)[kLanes], const uint8_t* const* table, Index rows, Index at,
                         Index words) {
  const Bits ones = Bits{} + 0x01010101;
  KP_UNROLLED_FOR (int r = 0; r < kLanes; ++r) {
    const void* from = table[std::min<Index>(r, rows - 1)] + at;
    const Bits bytes = Bits(load_up_to(static_cast<const float*>(from), words));
    Dot::accumulate(sums[r], kUnsigned ? bytes : ones, kUnsigned ? ones : bytes);
  }
}

// It sums kLanes rows at a time, which gives independent accumulators and one shared horizontal reduction.
template <class Dot, bool kUnsigned>
KP_INLINE void sum_rows_as(const ByteSegments a, Index rows, RowTerms* terms) {
  const Index whole = a.length / sizeof(Bits) * sizeof(Bits), rest = a.length / 4 % kLanes;
  for (Index top = 0; top < rows; top += kLanes) {
    Bits sums[kLanes];
    KP_UNROLLED_FOR (int r = 0; r < kLanes; ++r) sums[r] = Bits{};
    for (Index segment = 0; segment < a.count; ++segment) {
      const uint8_t* const* table = a.table + segment * a.stride + top;
      for (Index at = 0; at < whole; at += sizeof(Bits))
        add_words<Dot, kUnsigned>(sums, table, rows - top, a.offset + at, kLanes);
      if (rest) add_words<Dot, kUnsigned>(sums, table, rows - top, a.offset + whole, rest);
    }
    const Int totals = Int(fold_each<Fold::kSum>(sums));
    for (Index r = 0; r < std::min<Index>(kLanes, rows - top); ++r) terms[top + r].sum = totals[r];
  }
}

template <class Dot>
void sum_rows(const ByteSegments& a, Index rows, RowTerms* terms) {
  a.is_unsigned ? sum_rows_as<Dot, true>(a, rows, terms) : sum_rows_as<Dot, false>(a, rows, terms);
}

template <const floats::Microkernels& kFloats, class Dot, TileSizes kSizes>
constexpr DynamicMicrokernels kDynamicWithIndirect = [] {
  DynamicMicrokernels microkernels = kDynamicMicrokernels<kFloats, Dot, kSizes>;
  microkernels.indirect = {sweep_indirect<Dot, kSizes.rows, kSizes.panels>, kSizes.rows,
                           kSizes.panels * kPanel};
  microkernels.sum_rows = sum_rows<Dot>;
  return microkernels;
}();
