// AArch64's tiles for integer activations, over the Dots of neon_dots-inl.h. Included inside a target region,
// after that.

// Unpacks half a k-unroll of four columns, a weight to a byte, in the order of activations-inl.h.
template <int kBits>
KP_INLINE Half half_at(const uint32_t* bundle, int half) {
  constexpr int kFieldBits = Bundle<kBits>::kFieldBits, kCount = 8 / kFieldBits;
  Half result;
  KP_UNROLLED_FOR (int part = 0; part < 2; ++part) {
    const int line = (2 * half + part) / kCount, plane = (2 * half + part) % kCount;
    const uint8x16_t bytes = uint8x16_t(line_in<kBits>(bundle, line));
    result.parts[part] = Bits(bytes >> plane * kFieldBits & uint8_t{(1 << kFieldBits) - 1});
  }
  return result;
}

KP_INLINE Half bytes_minus(Half half, Bits bytes) {
  for (Bits& part : half.parts) part = Bits(uint8x16_t(part) - uint8x16_t(bytes));
  return half;
}

// Unpacks `unrolls` k-unrolls of a panel into the order of `Dot`, and subtracts `centres` from the bytes.
template <class Dot, int kBits>
KP_INLINE void arrange_unrolls(const uint32_t*& from, Index unrolls, const Bits (&centres)[kPerPanel],
                               uint32_t*& to) {
  using Stored = Bundle<kBits>;
  constexpr int kHalves = 2 * Stored::kUnrolls;
  for (; unrolls; unrolls -= Stored::kUnrolls, from += Stored::kLines * kPanel, to += 2 * kHalves * kPanel) {
    KP_FOR_TILE (half, kHalves, v, kPerPanel) {
      const Half arranged = Dot::arrange(bytes_minus(half_at<kBits>(from + v * kLanes, half), centres[v]));
      KP_UNROLLED_FOR (int part = 0; part < 2; ++part)
        store_bits(to + (2 * half + part) * kPanel + v * kLanes, arranged.parts[part]);
    }
  }
}

// What a tile subtracts from streamed weights, so that they fit a signed byte.
template <int kBits>
constexpr uint32_t kExcess = kBits == 8 ? 128 : 0;

template <class Dot, uint32_t kLess, class Reader>
KP_INLINE Half read_half(const uint32_t* bundle, int half) {
  const Half weights = half_at<Reader::kBits>(bundle, half);
  if constexpr (Reader::kCached) return weights;
  return Dot::arrange(bytes_minus(weights, Bits{} + kLess * 0x01010101));
}

// Accumulates one bundle, and advances `a` and `words`. Weights are loaded one Half ahead of their use, for
// in-order cores.
template <class Dot, int Rows, uint32_t kLess, int Held, int Vectors, int Panels, class Reader>
KP_INLINE void add_halves(Bits (&sums)[Held][Vectors], const char*& a, Cursor<uint32_t, Panels>& words,
                          Reader& reader) {
  constexpr int kLines = Bundle<Reader::kBits>::kLines, kHalves = 2 * Bundle<Reader::kBits>::kUnrolls;
  reader.at_unroll();
  KP_FOR_TILE (line, kLines, panel, Panels) reader.at_line(words.vector(panel * kPerPanel, line));
  typename Dot::template Values<Rows> values;
  Half next = read_half<Dot, kLess, Reader>(words.vector(0), 0);
  KP_FOR_TILE (half, kHalves, v, Vectors) {
    if (v == 0) Dot::template load<Rows>(values, a + half / 2 * Rows * Dot::kUnrollBytes, half % 2);
    const Half weights = next;
    const int after = half * Vectors + v + 1;
    if (after < kHalves * Vectors)
      next = read_half<Dot, kLess, Reader>(words.vector(after % Vectors), after / Vectors);
    load_no_later();
    Dot::template add<Rows>(sums, v, weights, values, half % 2);
  }
  keep_in_register(a += kHalves / 2 * Rows * Dot::kUnrollBytes);
  words.advance(kLines);
}

template <class Dot, int Rows, class Reader>
using DotFor = std::conditional_t<Rows == 1 && !Reader::kCached, typename Dot::OneRow, Dot>;

// For matmul_nbits. On the blocked path, a tile is `kVectors` vectors of a panel.
template <class AnyDot, int kBits, int kVectors>
struct LaneNbitsTile {
  using Element = int8_t;

  // Whether the zero points can be subtracted as the weights are unpacked, so that the tiles need only scale.
  KP_INLINE static bool centres(const WeightPanels& b) {
    return b.symmetric() || (kBits < 8 && b.integer_zeros.data);
  }

  // Weights of 8 bits are centred only if they are symmetric, and then no tile reads BlockTerms::minus_sum. A
  // copy of the scale is stored there, so that loading the terms of a pair of rows gives what `by_row` would.
  static constexpr bool kRepeatsScales = kBits == 8 && AnyDot::kRowsInVector == 2;

  KP_INLINE static Index blocks_in(const Block& block) {
    return block.unrolls >> std::countr_zero(size_t(block.block_unrolls));
  }

  template <int>
  static Lines<uint32_t> unpack(const WeightPanels& b, Index panels, const Block& block) {
    const bool by_blocks = centres(b) && !b.symmetric();
    const Index run = by_blocks ? block.block_unrolls : block.unrolls, unrolls = block.unrolls;
    const uint32_t shared = b.symmetric() ? static_cast<uint32_t>(b.shared_zero) : kExcess<kBits>;
    uint32_t* to = static_cast<uint32_t*>(block.workspace);
    for (Index column = 0; column < panels * kPanel; column += kPanel) {
      const uint32_t* from = b.words.from(0, column).data;
      for (Index line = 0; line * run < unrolls; ++line) {
        Bits zeros[kPerPanel];
        KP_UNROLLED_FOR (int v = 0; v < kPerPanel; ++v) {
          zeros[v] = by_blocks ? Simd::load_bytes(vector_in(b.integer_zeros.from(line, column), v))
                               : Bits{} + shared;
          zeros[v] *= 0x01010101;
        }
        arrange_unrolls<AnyDot, kBits>(from, run, zeros, to);
      }
    }
    return {static_cast<const uint32_t*>(block.workspace), unrolls * 4 * kPanel};
  }

  // The blocked path. It first expands each line of scales into kRowsInVector lines, as `by_column` gives
  // them, since a shuffle inside the tile would take an issue slot from the multiplications.
  template <int Rows>
  static void multiply_many(const Block& given) {
    constexpr int kParts = AnyDot::kRowsInVector;
    if constexpr (kParts == 1) return sweep<LaneNbitsTile, kBits, Rows, 1>(given);
    Block block = given;
    const Index count = blocks_in(block), panel_stride = count * kParts * kPanel;
    // On the stack, since the unpacked weights fill the workspace. These are at most half as large.
    float* to = static_cast<float*>(__builtin_alloca(block.panels * panel_stride * sizeof(float)));
    block.b.scales = {to, panel_stride};
    for (Index column = 0; column < block.panels * kPanel; column += kPanel) {
      const float* from = given.b.scales.from(0, column).data;
      for (Index line = 0; line < count; ++line, from += kPanel, to += kParts * kPanel) {
        KP_UNROLLED_FOR (int at = 0; at < kPanel; at += kLanes) {
          const Float scales = Simd::load(from + at);
          KP_UNROLLED_FOR (int part = 0; part < kParts; ++part)
            Simd::store(to + part * kPanel + at, AnyDot::by_column(scales, part));
        }
      }
    }
    sweep<LaneNbitsTile, kBits, Rows, 1>(block);
  }

  // An accumulator that stays under 2^22 starts from the bits of kRounding, so that one subtraction converts
  // it to float. On Neoverse a real conversion occupies a pipe for two cycles. A quantisation block of 256
  // sums to at most 256 * 127 * 128.
  static constexpr Index kUnrollsWithinRounding = 256 / kUnroll;
  static constexpr Float kStarts[] = {{}, {kRounding, kRounding, kRounding, kRounding}};

  template <bool kCentred, bool kBlocksOf32, int Rows, int Vectors, class Reader>
  [[gnu::noinline]] static void sum_blocks(const Block& block, const Place& place, const Reader& given) {
    Reader reader = given;  // as a parameter, it would stay in memory
    using Dot = DotFor<AnyDot, Rows, Reader>;
    constexpr int kHeld = Dot::held(Rows), kPanels = (Vectors + kPerPanel - 1) / kPerPanel;
    constexpr int kParts = Dot::kRowsInVector, kAtOnce = Bundle<Reader::kBits>::kUnrolls;
    constexpr bool kTotalsInMemory =
        kHeld * Vectors > 12;  // four rows by streamed weights leave no registers for the totals
    const Index unrolls = block.block_unrolls, count = blocks_in(block);
    const WeightPanels b = place.b;
    const char* a = block.a + place.row * block.unrolls * Dot::kUnrollBytes;
    const BlockTerms* terms = block.block_terms + place.row * count;
    Cursor<uint32_t, kPanels> words(b.words);
    const float* expanded_scales = b.scales.data;  // on the blocked path
    const bool small = kBlocksOf32 || unrolls <= kUnrollsWithinRounding;
    // Each accumulator is initialised by a load, since a register move would take an issue slot from the
    // multiplications.
    const volatile Float* start = &kStarts[small];
    Float totals[kHeld][Vectors];
    KP_FOR_TILE (r, kHeld, v, Vectors) totals[r][v] = Float{};
    for (Index line = 0; line < count; ++line, terms += Rows) {
      if constexpr (kTotalsInMemory) keep_in_memory(totals);
      Bits sums[kHeld][Vectors];
      KP_FOR_TILE (v, Vectors, r, kHeld) sums[r][v] = Bits(Float(*start));
      if constexpr (kBlocksOf32) {
        KP_UNROLLED_FOR (int unroll = 0; unroll < 2; unroll += kAtOnce)
          add_halves<Dot, Rows, kExcess<kBits>>(sums, a, words, reader);
      } else {
        Index left = unrolls;
        do add_halves<Dot, Rows, kExcess<kBits>>(sums, a, words, reader);
        while (left -= kAtOnce);
      }

      if constexpr (kTotalsInMemory) keep_in_memory(totals);
      Float floats[kHeld][Vectors];
      if (small) {
        const Float rounding = *start;
        KP_FOR_TILE (v, Vectors, r, kHeld) floats[r][v] = Simd::in_order(Float(sums[r][v]) - rounding);
      } else {
        KP_FOR_TILE (v, Vectors, r, kHeld) floats[r][v] = Simd::in_order(to_float(sums[r][v]));
      }
      if constexpr (!kCentred) {
        Float zeros[Vectors];
        load_zeros(zeros, b, line);
        KP_UNROLLED_FOR (int r = 0; r < kHeld; ++r) {
          const Float minus_sum = Dot::template by_row<Rows>(terms, r, &BlockTerms::minus_sum);
          KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) {
            // Two terms, since subtracting 128 from a small float zero point would round it.
            if (kExcess<kBits>) Simd::accumulate(floats[r][v], Simd::broadcast(-128), minus_sum);
            Simd::accumulate(floats[r][v], Dot::by_column(zeros[v], r), minus_sum);
          }
        }
      }
      Float scales[Vectors];
      if constexpr (!Reader::kCached) load_scales(scales, b, line, reader);
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) {
        Float parts[kParts];
        KP_UNROLLED_FOR (int part = 0; part < kParts; ++part) {
          parts[part] = Reader::kCached ? Simd::load(expanded_scales + part * kPanel + v * kLanes)
                                        : Dot::by_column(scales[v], part);
        }
        KP_UNROLLED_FOR (int r = 0; r < kHeld; ++r)
          floats[r][v] = Simd::in_order(floats[r][v] * parts[r % kParts]);
      }
      if constexpr (Reader::kCached) keep_in_register(expanded_scales += kParts * kPanel);
      KP_UNROLLED_FOR (int first = 0; first < kHeld; first += kParts) {
        const Float scale = kCentred && kRepeatsScales && first + 1 < Rows
                                ? Float(load_bits(terms + first))
                                : Dot::template by_row<Rows>(terms, first, &BlockTerms::scale);
        KP_FOR_TILE (part, kParts, v, Vectors) {
          const int r = first + part;
          totals[r][v] = Simd::in_order(Simd::multiply_add(floats[r][v], scale, totals[r][v]));
        }
      }
    }
    Float rows[Rows][Vectors];
    KP_FOR_TILE (r, Rows, v, Vectors) rows[r][v] = Dot::row_of(totals, r, v);
    store_floats(block, place, rows);
  }

  template <bool kCentred, int Rows, int Vectors, class Reader>
  KP_INLINE static void sum(const Block& block, const Place& place, const Reader& reader) {
    block.block_unrolls == 2 ? sum_blocks<kCentred, true, Rows, Vectors>(block, place, reader)
                             : sum_blocks<kCentred, false, Rows, Vectors>(block, place, reader);
  }

  template <int Rows, int Panels, class Reader>
  KP_INLINE static void run(const Block& block, const Place& place, const Reader& reader) {
    if constexpr (Reader::kCached) {
      static_assert(Panels == 1);
      for (Index column = 0; column < kPanel; column += kVectors * kLanes) {
        const Place part{place.row, place.column + column, kPanel, place.b.from_column(column)};
        centres(place.b) ? sum<true, Rows, kVectors>(block, part, reader)
                         : sum<false, Rows, kVectors>(block, part, reader);
      }
    } else {
      if constexpr (kBits == 8) {
        if (place.b.symmetric()) return sum<true, Rows, Panels * kPerPanel>(block, place, reader);
      }
      sum<false, Rows, Panels * kPerPanel>(block, place, reader);
    }
  }

  // These tiles never use BlockTerms::start, so the terms are made as for asymmetric weights.
  static void prepare(const Row& row, Index block_unrolls, bool symmetric, BlockTerms* terms) {
    quantize_blocks<int8_t, kBits, AnyDot>(row, block_unrolls, /*symmetric=*/false, terms);
    if (!kRepeatsScales || !symmetric) return;
    for (Index unroll = 0; unroll < row.unrolls; unroll += block_unrolls, terms += row.group_rows)
      terms->minus_sum = terms->scale;
  }
};

// For dynamic_quantize_matmul. The activations are stored unsigned, so that the weights need no change of
// sign.
template <class AnyDot>
struct LaneDynamicTile {
  using Element = int8_t;

  KP_INLINE static void write(const Row& row, Index unroll, Bytes16 bytes) {
    AnyDot::write(row, unroll, bytes ^ int8_t{-128});
  }

  template <int>
  static Lines<uint32_t> unpack(const WeightPanels& b, Index panels, const Block& block) {
    if constexpr (!AnyDot::kArranges) return b.words;
    uint32_t* to = static_cast<uint32_t*>(block.workspace);
    for (Index column = 0; column < panels * kPanel; column += kPanel) {
      const uint32_t* from = b.words.from(0, column).data;
      arrange_unrolls<AnyDot, 8>(from, block.unrolls, {}, to);
    }
    return {static_cast<const uint32_t*>(block.workspace), block.unrolls * 4 * kPanel};
  }

  template <int Rows, int Panels, class Reader>
  [[gnu::noinline]] static void run(const Block& block, const Place& place, const Reader& given) {
    Reader reader = given;  // as a parameter, it would stay in memory
    using Dot = DotFor<AnyDot, Rows, Reader>;
    constexpr int kHeld = Dot::held(Rows), kVectors = Panels * kPerPanel;
    const char* a = block.a + place.row * block.unrolls * Dot::kUnrollBytes;
    Cursor<uint32_t, Panels> words(place.b.words);
    Bits sums[kHeld][kVectors], spilled[Rows * kVectors];
    KP_FOR_TILE (r, kHeld, v, kVectors) sums[r][v] = Bits{};
    for (Index unrolls = block.unrolls; unrolls; --unrolls) add_halves<Dot, Rows, 0>(sums, a, words, reader);
    KP_FOR_TILE (r, Rows, v, kVectors) spilled[r * kVectors + v] = Dot::row_of(sums, r, v);
    DynamicTile<LaneDynamicTile>::template store<kVectors>(block, place, spilled, Rows);
  }
};

// The blocked path's tile is `Rows` by `Vectors`. A single row streams two panels at once here, and four in
// the dynamic tile, which has no float accumulators.
template <class Dot, int kBits, int Rows, int Vectors, class Tile = LaneNbitsTile<Dot, kBits, Vectors>>
constexpr NbitsMethod kLaneNbitsMethod{{.element_bytes = Dot::kUnrollBytes / kUnroll,
                                        .few = kStreamingMicrokernel<Tile, kBits, 8>,
                                        .many = {Tile::template multiply_many<Rows>, Rows, kPanel}},
                                       Tile::prepare};

template <class Dot, int Rows, int Vectors>
constexpr NbitsMicrokernels kLaneNbitsMicrokernels{
    floats::kNeon,
    {kLaneNbitsMethod<Dot, 2, Rows, Vectors>, kLaneNbitsMethod<Dot, 4, Rows, Vectors>,
     kLaneNbitsMethod<Dot, 5, Rows, Vectors>, kLaneNbitsMethod<Dot, 6, Rows, Vectors>,
     kLaneNbitsMethod<Dot, 8, Rows, Vectors>}};

template <class Dot, int Rows, class Tile = LaneDynamicTile<Dot>>
constexpr DynamicMicrokernels kLaneDynamicMicrokernels{{.element_bytes = Dot::kUnrollBytes / kUnroll,
                                                        .few = kStreamingMicrokernel<Tile, 8, 16>,
                                                        .many = kBlockedMicrokernel<Tile, 8, Rows, 1>},
                                                       floats::kNeon,
                                                       range_with_zero,
                                                       quantize_row<int8_t, false, Tile>,
                                                       pack_row<int8_t, false, Tile>,
                                                       /*offset=*/128};
