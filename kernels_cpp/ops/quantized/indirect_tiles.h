// The tiles for bytes that stay where they are, and are reached through a table. Included inside a target
// region, after methods.h, for a Dot that multiplies unsigned bytes by signed ones.

// Unsigned activations change places with the weights, which are made signed as they are loaded.
template <class Dot, bool kUnsigned>
struct IndirectTile : PlainTile<int8_t> {
  static constexpr bool kAnyWidth = true;

  // Four levels of depth.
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
  [[gnu::noinline]] static void run(const Block& block, const Place& place, Reader reader) {
    constexpr int kVectors = Panels * kPerPanel;
    const ByteSegments& a = block.segments;
    Cursor<uint32_t, Panels> words(place.b.words);
    Bits sums[Rows][kVectors];
    KP_FOR_TILE (r, Rows, v, kVectors) sums[r][v] = Bits{};
    const uint8_t* const* table = a.table + place.row;
    for (Index left = a.count; left; --left, table += a.step) {
      const uint8_t* starts[Rows];
      KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) starts[r] = table[r];
      const Index end = a.offset + a.length;
      Index at = a.offset;
      for (; at + kStep <= end; keep_in_register(at += kStep)) {
        reader.at_step();
        KP_UNROLLED_FOR (int line = 0; line < kStep / 4; ++line) add_line(sums, starts, at, words, line);
        words.advance(kStep / 4);
      }
      for (; at < end; keep_in_register(at += 4)) {
        add_line(sums, starts, at, words, 0);
        words.advance(1);
      }
    }
    const Target target(block, place);
    KP_FOR_TILE (r, Rows, v, kVectors) target.store(r, v, sums[r][v]);
  }
};

template <class Dot, int Rows, int Panels>
void sweep_indirect(const Block& block) {
  block.segments.is_unsigned ? sweep<IndirectTile<Dot, true>, 8, Rows, Panels>(block)
                             : sweep<IndirectTile<Dot, false>, 8, Rows, Panels>(block);
}

// The last of `rows` stands in for those after it.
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

// kLanes rows at a time, so that their sums are under way together, and are folded together.
template <class Dot, bool kUnsigned>
KP_INLINE void sum_rows_as(const ByteSegments a, Index rows, RowTerms* terms) {
  const Index whole = a.length / sizeof(Bits) * sizeof(Bits), rest = a.length / 4 % kLanes;
  for (Index top = 0; top < rows; top += kLanes) {
    Bits sums[kLanes];
    KP_UNROLLED_FOR (int r = 0; r < kLanes; ++r) sums[r] = Bits{};
    for (Index segment = 0; segment < a.count; ++segment) {
      const uint8_t* const* table = a.table + segment * a.step + top;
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

template <const matmul::Micro& kFloats, class Dot, TileSizes kSizes>
constexpr DynamicMicro kDynamicMicroWithIndirect = [] {
  DynamicMicro micro = kDynamicMicro<kFloats, Dot, kSizes>;
  micro.indirect = {sweep_indirect<Dot, kSizes.rows, kSizes.panels>, kSizes.rows, kSizes.panels * kPanel};
  micro.sum_rows = sum_rows<Dot>;
  return micro;
}();
