// AArch64's register tiles for integer activations, over the Dots of neon_dots.h. Included inside a target
// region, after that.

// Half a step of four columns, a weight to a byte, in the order of activations.h.
template <int kBits>
KP_INLINE Half half_at(const uint32_t* step, int half) {
  constexpr int kCount = 8 / kBits;
  Half result;
  KP_UNROLLED_FOR (int part = 0; part < 2; ++part) {
    const int line = (2 * half + part) / kCount, plane = (2 * half + part) % kCount;
    const uint8x16_t bytes = uint8x16_t(load_bits(step + line * kPanel));
    result.parts[part] = Bits(bytes >> plane * kBits & uint8_t{(1 << kBits) - 1});
  }
  return result;
}

KP_INLINE Half bytes_minus(Half half, Bits bytes) {
  for (Bits& part : half.parts) part = Bits(uint8x16_t(part) - uint8x16_t(bytes));
  return half;
}

// Writes `steps` of a panel as `Dot` reads them, with `centres` taken from the bytes.
template <class Dot, int kBits>
KP_INLINE void arrange_steps(const uint32_t*& from, Index steps, const Bits (&centres)[kPerPanel],
                             uint32_t*& to) {
  for (; steps; --steps, from += kBits / 2 * kPanel, to += 4 * kPanel) {
    KP_FOR_TILE (half, 2, v, kPerPanel) {
      const Half arranged = Dot::arrange(bytes_minus(half_at<kBits>(from + v * kLanes, half), centres[v]));
      KP_UNROLLED_FOR (int part = 0; part < 2; ++part)
        store_bits(to + (2 * half + part) * kPanel + v * kLanes, arranged.parts[part]);
    }
  }
}

// What a tile takes from streamed weights, so that they fit a signed byte.
template <int kBits>
constexpr uint32_t kExcess = kBits == 8 ? 128 : 0;

template <class Dot, uint32_t kLess, class Reader>
KP_INLINE Half read_half(const uint32_t* step, int half) {
  const Half weights = half_at<Reader::kBits>(step, half);
  if constexpr (Reader::kCached) return weights;
  return Dot::arrange(bytes_minus(weights, Bits{} + kLess * 0x01010101));
}

// One step of depth. It moves `a` and `words` on to the next. Weights are read one Half ahead of their use,
// for cores that run in order.
template <class Dot, int Rows, uint32_t kLess, int Held, int Vectors, int Panels, class Reader>
KP_INLINE void add_step(Bits (&sums)[Held][Vectors], const char*& a, Cursor<uint32_t, Panels>& words,
                        Reader& reader) {
  constexpr int kLines = Reader::kBits / 2;
  reader.at_step();
  KP_FOR_TILE (line, kLines, panel, Panels) reader.at_line(words.vector(panel * kPerPanel, line));
  typename Dot::template Values<Rows> values;
  Half next = read_half<Dot, kLess, Reader>(words.vector(0), 0);
  KP_FOR_TILE (half, 2, v, Vectors) {
    if (v == 0) Dot::template load<Rows>(values, a, half);
    const Half weights = next;
    const int after = half * Vectors + v + 1;
    if (after < 2 * Vectors)
      next = read_half<Dot, kLess, Reader>(words.vector(after % Vectors), after / Vectors);
    load_no_later();
    Dot::template add<Rows>(sums, v, weights, values, half);
  }
  keep_in_register(a += Rows * Dot::kStepBytes);
  words.advance(kLines);
}

template <class Dot, int Rows, class Reader>
using DotFor = std::conditional_t<Rows == 1 && !Reader::kCached, typename Dot::OneRow, Dot>;

// matmul_nbits. For many rows it takes `kVectors` of a panel at a time.
template <class AnyDot, int kBits, int kVectors>
struct LaneNbitsTile {
  using Element = int8_t;

  // Whether the zero points can come off the weights as they are unpacked, which leaves tiles only to scale.
  KP_INLINE static bool centres(const Strip& b) { return b.symmetric() || (kBits < 8 && b.whole_zeros.data); }

  // Weights of 8 bits are centred just when they are symmetric, and then no tile reads BlockTerms::minus_sum.
  // The scale takes its place, so that the terms of a pair of rows are already what `by_row` would give.
  static constexpr bool kRepeatsScales = kBits == 8 && AnyDot::kRowsInVector == 2;

  KP_INLINE static Index blocks_in(const Block& block) {
    return block.steps >> std::countr_zero(size_t(block.block_steps));
  }

  template <int>
  static Lines<uint32_t> unpack(const Strip& b, Index panels, const Block& block) {
    const bool by_blocks = centres(b) && !b.symmetric();
    const Index run = by_blocks ? block.block_steps : block.steps, steps = block.steps;
    const uint32_t shared = b.symmetric() ? 1 << (kBits - 1) : kExcess<kBits>;
    uint32_t* to = static_cast<uint32_t*>(block.workspace);
    for (Index column = 0; column < panels * kPanel; column += kPanel) {
      const uint32_t* from = b.words.from(0, column).data;
      for (Index line = 0; line * run < steps; ++line) {
        Bits zeros[kPerPanel];
        KP_UNROLLED_FOR (int v = 0; v < kPerPanel; ++v) {
          zeros[v] =
              by_blocks ? Simd::load_bytes(vector_in(b.whole_zeros.from(line, column), v)) : Bits{} + shared;
          zeros[v] *= 0x01010101;
        }
        arrange_steps<AnyDot, kBits>(from, run, zeros, to);
      }
    }
    return {static_cast<const uint32_t*>(block.workspace), steps * 4 * kPanel};
  }

  // Tiles for many rows read a block's scales as kRowsInVector lines, each as `by_column` gives it, since a
  // shuffle in the tile would take a multiplier's turn.
  template <int Rows>
  static void multiply_many(const Block& given) {
    constexpr int kParts = AnyDot::kRowsInVector;
    if constexpr (kParts == 1) return sweep<LaneNbitsTile, kBits, Rows, 1>(given);
    Block block = given;
    const Index count = blocks_in(block), panel_step = count * kParts * kPanel;
    // On the stack, since the unpacked weights fill the workspace. These are at most half as large.
    float* to = static_cast<float*>(__builtin_alloca(block.panels * panel_step * sizeof(float)));
    block.b.scales = {to, panel_step};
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

  // Sums of under 2^22 start from the bits of kRounding, so that a subtraction makes them floats. On Neoverse
  // a conversion takes two turns of a pipe. A block of 256 has at most 256 * 127 * 128.
  static constexpr Index kStepsWithinRounding = 256 / kStep;
  static constexpr Float kStarts[] = {{}, {kRounding, kRounding, kRounding, kRounding}};

  template <bool kCentred, bool kBlocksOf32, int Rows, int Vectors, class Reader>
  [[gnu::noinline]] static void sum_blocks(const Block& block, const Place& place, const Reader& given) {
    Reader reader = given;  // a parameter would stay in memory
    using Dot = DotFor<AnyDot, Rows, Reader>;
    constexpr int kHeld = Dot::held(Rows), kPanels = (Vectors + kPerPanel - 1) / kPerPanel;
    constexpr int kParts = Dot::kRowsInVector, kScaleLines = Reader::kCached ? kParts : 1;
    constexpr bool kCrowded = kHeld * Vectors > 12;  // four streamed rows leave no registers for the totals
    const Index steps = block.block_steps, count = blocks_in(block);
    const Strip b = place.b;
    const char* a = block.a + place.row * block.steps * Dot::kStepBytes;
    const BlockTerms* terms = block.block_terms + place.row * count;
    Cursor<uint32_t, kPanels> words(b.words);
    Cursor<float, kPanels> scales(b.scales);
    const bool small = kBlocksOf32 || steps <= kStepsWithinRounding;
    // Loaded anew for each sum, since a copy between registers would take a multiplier's turn.
    const volatile Float* start = &kStarts[small];
    Float totals[kHeld][Vectors];
    KP_FOR_TILE (r, kHeld, v, Vectors) totals[r][v] = Float{};
    for (Index line = 0; line < count; ++line, terms += Rows, scales.advance(kScaleLines)) {
      if constexpr (kCrowded) keep_in_memory(totals);
      Bits sums[kHeld][Vectors];
      KP_FOR_TILE (v, Vectors, r, kHeld) sums[r][v] = Bits(Float(*start));
      if constexpr (kBlocksOf32) {
        KP_UNROLLED_FOR (int step = 0; step < 2; ++step)
          add_step<Dot, Rows, kExcess<kBits>>(sums, a, words, reader);
      } else {
        Index left = steps;
        do add_step<Dot, Rows, kExcess<kBits>>(sums, a, words, reader);
        while (--left);
      }

      if constexpr (kCrowded) keep_in_memory(totals);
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
            // Apart, since a small float zero point less 128 would be rounded.
            if (kExcess<kBits>) Simd::accumulate(floats[r][v], Simd::broadcast(-128), minus_sum);
            Simd::accumulate(floats[r][v], Dot::by_column(zeros[v], r), minus_sum);
          }
        }
      }
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) {
        if (v % kPerPanel == 0) reader.at_line(scales.vector(v));
        Float parts[kParts];
        KP_UNROLLED_FOR (int part = 0; part < kParts; ++part) {
          parts[part] = Reader::kCached ? Simd::load(scales.vector(v, part))
                                        : Dot::by_column(Simd::load(scales.vector(v)), part);
        }
        KP_UNROLLED_FOR (int r = 0; r < kHeld; ++r)
          floats[r][v] = Simd::in_order(floats[r][v] * parts[r % kParts]);
      }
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
    block.block_steps == 2 ? sum_blocks<kCentred, true, Rows, Vectors>(block, place, reader)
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

  // No tile starts from BlockTerms::start.
  static void prepare(const Row& row, Index block_steps, bool symmetric, BlockTerms* terms) {
    quantize_blocks<int8_t, kBits, AnyDot>(row, block_steps, /*symmetric=*/false, terms);
    if (!kRepeatsScales || !symmetric) return;
    for (Index step = 0; step < row.steps; step += block_steps, terms += row.group_rows)
      terms->minus_sum = terms->scale;
  }
};

// dynamic_quantize_matmul, with unsigned activations, so that the weights need no change of sign.
template <class AnyDot>
struct LaneDynamicTile {
  using Element = int8_t;

  KP_INLINE static void write(const Row& row, Index step, Bytes16 bytes) {
    AnyDot::write(row, step, bytes ^ int8_t{-128});
  }

  template <int>
  static Lines<uint32_t> unpack(const Strip& b, Index panels, const Block& block) {
    if constexpr (!AnyDot::kArranges) return b.words;
    uint32_t* to = static_cast<uint32_t*>(block.workspace);
    for (Index column = 0; column < panels * kPanel; column += kPanel) {
      const uint32_t* from = b.words.from(0, column).data;
      arrange_steps<AnyDot, 8>(from, block.steps, {}, to);
    }
    return {static_cast<const uint32_t*>(block.workspace), block.steps * 4 * kPanel};
  }

  template <int Rows, int Panels, class Reader>
  [[gnu::noinline]] static void run(const Block& block, const Place& place, const Reader& given) {
    Reader reader = given;  // a parameter would stay in memory
    using Dot = DotFor<AnyDot, Rows, Reader>;
    constexpr int kHeld = Dot::held(Rows), kVectors = Panels * kPerPanel;
    const char* a = block.a + place.row * block.steps * Dot::kStepBytes;
    Cursor<uint32_t, Panels> words(place.b.words);
    Bits sums[kHeld][kVectors], spilled[Rows * kVectors];
    KP_FOR_TILE (r, kHeld, v, kVectors) sums[r][v] = Bits{};
    for (Index steps = block.steps; steps; --steps) add_step<Dot, Rows, 0>(sums, a, words, reader);
    KP_FOR_TILE (r, Rows, v, kVectors) spilled[r * kVectors + v] = Dot::row_of(sums, r, v);
    DynamicTile<LaneDynamicTile>::template store<kVectors>(block, place, spilled, Rows);
  }
};

// The tile for many rows is `Rows` by `Vectors`. One row streams two panels, or four if it keeps no floats.
template <class Dot, int kBits, int Rows, int Vectors, class Tile = LaneNbitsTile<Dot, kBits, Vectors>>
constexpr NbitsMethod kLaneNbitsMethod{{.element_bytes = Dot::kStepBytes / kStep,
                                        .few = kStreamingTiles<Tile, kBits, 8>,
                                        .many = {Tile::template multiply_many<Rows>, Rows, kPanel}},
                                       Tile::prepare};

template <class Dot, int Rows, int Vectors>
constexpr NbitsMicro kLaneNbitsMicro{
    matmul::kNeon,
    {kLaneNbitsMethod<Dot, 2, Rows, Vectors>, kLaneNbitsMethod<Dot, 4, Rows, Vectors>,
     kLaneNbitsMethod<Dot, 8, Rows, Vectors>}};

template <class Dot, int Rows, class Tile = LaneDynamicTile<Dot>>
constexpr DynamicMicro kLaneDynamicMicro{{.element_bytes = Dot::kStepBytes / kStep,
                                          .few = kStreamingTiles<Tile, 8, 16>,
                                          .many = kSweepingTiles<Tile, 8, Rows, 1>},
                                         matmul::kNeon,
                                         range_with_zero,
                                         quantize_row<int8_t, false, Tile>,
                                         arrange_row<int8_t, false, Tile>,
                                         /*offset=*/128};
