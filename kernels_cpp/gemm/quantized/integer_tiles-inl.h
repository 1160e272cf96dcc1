// The tiles for integer activations: a few rows of `a`, broadcast, times a few vectors of `b`. Included
// inside a target region, after macrokernel-inl.h.

// Where the multiplication and the addition are separate instructions, they run fastest as two products and
// then two additions.
template <class Dot, int Vectors>
KP_INLINE void add_products(Bits (&sums)[Vectors], const Bits (&weights)[Vectors], Bits values, bool starts) {
  if constexpr (requires { &Dot::accumulate; }) {
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) Dot::accumulate(sums[v], weights[v], values);
  } else {
    KP_UNROLLED_FOR (int v = 0; v + 1 < Vectors; v += 2) {
      const Bits first = Dot::product(weights[v], values), second = Dot::product(weights[v + 1], values);
      sums[v] = starts ? first : Dot::add(sums[v], first);
      sums[v + 1] = starts ? second : Dot::add(sums[v + 1], second);
    }
    if constexpr (constexpr int v = Vectors - 1; v % 2 == 0) {
      const Bits last = Dot::product(weights[v], values);
      sums[v] = starts ? last : Dot::add(sums[v], last);
    }
  }
}

// Accumulates some planes of a bundle, for the vectors from `first_vector` on.
template <class Dot, int kBits, int Rows, int Vectors, int Panels>
KP_INLINE void add_planes(Bits (&sums)[Rows][Vectors], const char* a, const Cursor<uint32_t, Panels>& words,
                          int first_vector, int first, int count, bool starts) {
  using Element = typename Dot::Element;
  constexpr int kFieldBits = Bundle<kBits>::kFieldBits, kCount = kPlanes<Element, kFieldBits>;
  constexpr int kRowBytes = kUnroll * sizeof(Element), kInUnroll = kRowBytes / 4;
  KP_UNROLLED_FOR (int plane = first; plane < first + count; ++plane) {
    Bits weights[Vectors];
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) {
      const Bits word = line_in<kBits>(words.vector(first_vector + v), plane / kCount);
      weights[v] = plane_of<Element, kFieldBits>(word, plane % kCount);
    }
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
      const Bits values =
          broadcast_bits(a + (plane / kInUnroll * Rows + r) * kRowBytes + plane % kInUnroll * 4);
      add_products<Dot>(sums[r], weights, values, starts && plane == first);
    }
  }
}

// Accumulates one bundle, and advances `a` and `words`.
template <class Dot, bool kStarts, int Rows, int Vectors, class Reader>
KP_INLINE void add_bundle(Bits (&sums)[Rows][Vectors], const char*& a,
                          Cursor<uint32_t, Vectors / kPerPanel>& words, Reader& reader) {
  constexpr int kBits = Reader::kBits, kRowBytes = Bundle<kBits>::kDepth * sizeof(typename Dot::Element);
  constexpr int kAllPlanes = kRowBytes / 4, kLines = Bundle<kBits>::kLines;
  reader.at_unroll();
  if constexpr (Bundle<kBits>::kFieldBits == kBits && !requires { Dot::kRun; }) {
    KP_UNROLLED_FOR (int line = 0; line < kLines; ++line) {
      KP_UNROLLED_FOR (int v = 0; v < Vectors; v += kPerPanel) reader.at_line(words.vector(v, line));
      add_planes<Dot, kBits>(sums, a, words, 0, line * kAllPlanes / kLines, kAllPlanes / kLines,
                             kStarts && line == 0);
    }
  } else {
    // A word serves several planes, so each panel is finished while its words are in registers.
    constexpr int kPart = Reader::kCached ? Vectors : kPerPanel;
    KP_UNROLLED_FOR (int first = 0; first < Vectors; first += kPart) {
      KP_UNROLLED_FOR (int line = 0; line < kLines; ++line) reader.at_line(words.vector(first, line));
      keep_in_register(a);  // or the last panel's broadcasts would be kept, and spilt
      Bits part[Rows][kPart];
      if constexpr (requires { Dot::kRun; }) {
        KP_UNROLLED_FOR (int plane = 0; plane < kAllPlanes; plane += Dot::kRun) {
          add_planes<Dot, kBits>(part, a, words, first, plane, Dot::kRun, /*starts=*/true);
          KP_FOR_TILE (r, Rows, v, kPart)
            sums[r][first + v] = Simd::in_order(sums[r][first + v] + Dot::total(part[r][v]));
          if constexpr (Reader::kCached) keep_in_memory(sums);
        }
      } else {
        KP_FOR_TILE (r, Rows, v, kPart) part[r][v] = sums[r][first + v];
        add_planes<Dot, kBits>(part, a, words, first, 0, kAllPlanes, kStarts);
        KP_FOR_TILE (r, Rows, v, kPart) sums[r][first + v] = part[r][v];
      }
    }
  }
  keep_in_register(a += Rows * kRowBytes);
  words.advance(kLines);
}

// Without the instruction, the product is exact in double. Rounding twice then changes about one sum in 2^29.
KP_INLINE void accumulate_fused(Float& sum, Float a, Float b) {
  if constexpr (Simd::kFused) {
    Simd::accumulate(sum, a, b);
  } else {
    using Doubles = double __attribute__((vector_size(2 * sizeof(Float))));
    const Doubles product = __builtin_convertvector(a, Doubles) * __builtin_convertvector(b, Doubles);
    sum = __builtin_convertvector(product + __builtin_convertvector(sum, Doubles), Float);
  }
}

// For matmul_nbits. A quantisation block's sum is corrected for the zero point while it is still an exact
// integer, and only then scaled.
template <class Dot>
struct NbitsTile : PlainTile<typename Dot::Element> {
  // Small quantisation blocks get code of their own. It has no inner branch, at which gcc would shuffle the
  // registers.
  enum class Blocks { kSymmetric32, kOther32, k16, kAny };

  // A 16-bit accumulator holds two k-unrolls: 16 products of at most 127 by 15. BlockTerms::start is left for
  // the caller to add.
  template <Blocks kBlocks, int Rows, int Vectors, class Reader>
  KP_INLINE static void sum_narrow(Bits (&sums)[Rows][Vectors], Index unrolls, const char*& a,
                                   Cursor<uint32_t, Vectors / kPerPanel>& words, Reader& reader) {
    Bits run[Rows][Vectors];
    if constexpr (kBlocks != Blocks::kAny) {
      add_bundle<Dot, true>(run, a, words, reader);
      if (kBlocks != Blocks::k16) add_bundle<Dot, false>(run, a, words, reader);
      KP_FOR_TILE (r, Rows, v, Vectors) sums[r][v] = run[r][v];
    } else {
      KP_FOR_TILE (r, Rows, v, Vectors) sums[r][v] = Bits{};
      do {
        keep_in_memory(sums);
        add_bundle<Dot, true>(run, a, words, reader);
        add_bundle<Dot, false>(run, a, words, reader);
        KP_FOR_TILE (r, Rows, v, Vectors) sums[r][v] += Dot::total(run[r][v]);
      } while (unrolls -= 2);
      keep_in_memory(sums);
    }
  }

  template <Blocks kBlocks, int Rows, int Vectors, class Reader>
  KP_INLINE static void sum_wide(Bits (&sums)[Rows][Vectors], Index unrolls, const BlockTerms* terms,
                                 const char*& a, Cursor<uint32_t, Vectors / kPerPanel>& words,
                                 Reader& reader) {
    KP_FOR_TILE (r, Rows, v, Vectors)
      sums[r][v] = kBlocks == Blocks::kSymmetric32 ? broadcast_bits(&terms[r].start) : Bits{};
    constexpr int kAtOnce = Bundle<Reader::kBits>::kUnrolls;
    if constexpr (kBlocks != Blocks::kAny) {
      KP_UNROLLED_FOR (int unroll = 0; unroll < 2; unroll += kAtOnce)
        add_bundle<Dot, false>(sums, a, words, reader);
    } else {
      for (; unrolls; unrolls -= kAtOnce) add_bundle<Dot, false>(sums, a, words, reader);
    }
  }

  // Each type of scales has all this in its own branch, since the scales would not fit the registers across
  // it.
  template <class Scale, int Rows, int Vectors, class Reader>
  KP_INLINE static void add_scaled(Float (&totals)[Rows][Vectors], const Float (&sums)[Rows][Vectors],
                                   const BlockTerms* terms, const WeightPanels& b, Index line,
                                   const Reader& reader) {
    const Lines<Scale> scales = scales_of<Scale>(b, line);
    KP_UNROLLED_FOR (int v = 0; v < Vectors; v += kPerPanel) reader.at_line(vector_in(scales, v));
    KP_FOR_TILE (r, Rows, v, Vectors)
      accumulate_fused(totals[r][v], sums[r][v], Simd::load(vector_in(scales, v)) * terms[r].scale);
  }

  template <Blocks kBlocks, int Rows, int Panels, class Reader>
  [[gnu::noinline]] static void sum_blocks(const Block& block, const Place& place, const Reader& given) {
    Reader reader = given;
    constexpr int kVectors = Panels * kPerPanel;
    constexpr bool kFromStart = kBlocks == Blocks::kSymmetric32;
    const Index unrolls = block.block_unrolls, count = block.unrolls >> std::countr_zero(size_t(unrolls));
    const WeightPanels b = place.b;
    const char* a = group_at<typename Dot::Element>(block, place.row);
    const BlockTerms* terms = block.block_terms + place.row * count;
    Cursor<uint32_t, Panels> words(b.words);
    Float totals[Rows][kVectors];
    // The sums go on from the addend, so no split along k changes a bit, and these tiles agree on every CPU.
    // That matters here: one last bit can flip an integer in the next layer's input, and then a model's
    // token.
    const TileOutput before(block, place);
    KP_FOR_TILE (r, Rows, v, kVectors) totals[r][v] = before.plus_addend(r, v, Float{});
    for (Index line = 0; line < count; ++line, terms += Rows) {
      Bits sums[Rows][kVectors];
      if constexpr (Dot::kNarrow) {
        sum_narrow<kBlocks>(sums, unrolls, a, words, reader);
      } else {
        sum_wide<kBlocks>(sums, unrolls, terms, a, words, reader);
      }

      // Each stage covers the whole tile, so that consecutive instructions are independent.
      Float floats[Rows][kVectors];
      if constexpr (Dot::kNarrow && kBlocks != Blocks::kAny) {
        KP_FOR_TILE (r, Rows, v, kVectors) sums[r][v] = Simd::in_order(Dot::total(sums[r][v]));
      }
      if constexpr (Dot::kNarrow && kFromStart) {
        KP_FOR_TILE (r, Rows, v, kVectors)
          sums[r][v] = Simd::in_order(sums[r][v] + broadcast_bits(&terms[r].start));
      }
      KP_FOR_TILE (r, Rows, v, kVectors) floats[r][v] = Simd::in_order(to_float(sums[r][v]));
      if constexpr (!kFromStart) {
        Float zeros[kVectors];
        load_zeros(zeros, b, line);
        KP_FOR_TILE (r, Rows, v, kVectors)
          accumulate_fused(floats[r][v], zeros[v], Simd::broadcast(terms[r].minus_sum));
      }
      if (Reader::kCached || b.scales.data) {
        add_scaled<float>(totals, floats, terms, b, line, reader);
      } else if (b.has_bfloat16_scales) {
        add_scaled<BFloat16>(totals, floats, terms, b, line, reader);
      } else {
        add_scaled<Float16>(totals, floats, terms, b, line, reader);
      }
    }
    const TileOutput output(block, place);
    KP_FOR_TILE (r, Rows, v, kVectors) output.store(r, v, totals[r][v]);
  }

  template <int Rows, int Panels, class Reader>
  KP_INLINE static void run(const Block& block, const Place& place, const Reader& reader) {
    if (starts_from_zero_point(block.block_unrolls, place.b.symmetric()))
      return sum_blocks<Blocks::kSymmetric32, Rows, Panels>(block, place, reader);
    if constexpr (Dot::kNarrow || requires { Dot::kRun; }) {
      if (block.block_unrolls == 2) return sum_blocks<Blocks::kOther32, Rows, Panels>(block, place, reader);
    }
    if constexpr (Dot::kNarrow) {
      if (block.block_unrolls == 1) return sum_blocks<Blocks::k16, Rows, Panels>(block, place, reader);
    }
    sum_blocks<Blocks::kAny, Rows, Panels>(block, place, reader);
  }
};

// For dynamic_quantize_matmul. Its Dot always accumulates in 32 bits.
template <class Dot>
struct DynamicTile : PlainTile<typename Dot::Element> {
  using Element = typename Dot::Element;
  static constexpr bool kPaired = false;

  // The epilogue. It is not inlined, to keep the tiles' code small.
  template <int Vectors>
  [[gnu::noinline]] static void store(const Block& block, const Place& place, const Bits* sums, int rows) {
    const TileOutput output(block, place);
    if (!block.row_terms) {
      for (int r = 0; r < rows; ++r, sums += Vectors) {
        KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) output.store(r, v, output.plus_addend(r, v, sums[v]));
      }
      return;
    }
    const RowTerms* terms = block.row_terms + place.row;
    const ColumnTerms& columns = block.column_terms;
    Bits zeros[Vectors], column_sums[Vectors];
    Float scales[Vectors], bias[Vectors];
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) {
      const Index column = place.column + output.offset_of(v);
      zeros[v] = load_bits(columns.zeros + column), column_sums[v] = load_bits(columns.sums + column);
      scales[v] = Simd::load(columns.scales + column), bias[v] = Simd::load(columns.bias + column);
    }
    for (int r = 0; r < rows; ++r, sums += Vectors) {
      const RowTerms row = terms[r];
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) {
        const Bits exact = output.plus_addend(r, v, sums[v]) - zeros[v] * static_cast<uint32_t>(row.sum) -
                           column_sums[v] * static_cast<uint32_t>(row.zero) -
                           static_cast<uint32_t>(row.excess);
        output.store(r, v,
                     Simd::multiply_add(to_float(exact) * scales[v], Simd::broadcast(row.scale), bias[v]));
      }
    }
  }

  // Sums that need no epilogue are stored straight from the registers, which matters when k is small.
  template <int Rows, int Vectors>
  KP_INLINE static void finish(const Block& block, const Place& place, const Bits (&sums)[Rows][Vectors]) {
    if (!block.row_terms && !block.addend) {
      const TileOutput output(block, place);
      KP_FOR_TILE (r, Rows, v, Vectors) output.store(r, v, sums[r][v]);
      return;
    }
    Bits spilled[Rows * Vectors];
    KP_FOR_TILE (r, Rows, v, Vectors) spilled[r * Vectors + v] = sums[r][v];
    store<Vectors>(block, place, spilled, Rows);
  }

  template <int Rows, int Panels, class Reader>
  [[gnu::noinline]] static void run(const Block& block, const Place& place, const Reader& given) {
    Reader reader = given;
    constexpr int kVectors = Panels * kPerPanel;
    const char* a = group_at<Element>(block, place.row);
    Cursor<uint32_t, Panels> words(place.b.words);
    Bits sums[Rows][kVectors];
    KP_FOR_TILE (r, Rows, v, kVectors) sums[r][v] = Bits{};
    for (Index unrolls = block.unrolls; unrolls; --unrolls) add_bundle<Dot, false>(sums, a, words, reader);
    finish(block, place, sums);
  }
};
