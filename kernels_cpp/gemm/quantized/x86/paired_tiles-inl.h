// dynamic_quantize_matmul by Winograd's inner product, for CPUs that multiply only 16-bit integers exactly.
// Included inside a target region, after integer_tiles-inl.h.
//
//   (a0 + b1) * (a1 + b0) = a0 * b0 + a1 * b1 + a0 * a1 + b0 * b1
//
// That trades every other multiplication for an addition, for which cores have more ports. The last two terms
// are unwanted. The first depends only on the row, and is RowTerms::excess. The second depends only on the
// column, and the accumulators start from its negative.

template <class Dot>
struct PairedTile : DynamicTile<Dot> {
  static constexpr bool kPaired = true;

  // An extra line in front of each panel holds the accumulators' initial values.
  template <int kBits>
  static Lines<uint32_t> unpack(const WeightPanels& b, Index panels, const Block& block) {
    const Lines<uint32_t>& words = b.words;
    const Index lines = block.unrolls * kUnroll / 4;
    uint32_t* to = static_cast<uint32_t*>(block.workspace);
    const Lines<uint32_t> unpacked{to + kPanel, (2 * lines + 1) * kPanel};
    for (Index panel = 0; panel < panels; ++panel) {
      const uint32_t* from = words.data + panel * words.panel_stride;
      uint32_t* const front = std::exchange(to, to + kPanel);
      Bits excess[kPerPanel] = {};
      for (Index line = 0; line < lines; ++line, from += kPanel, to += 2 * kPanel) {
        KP_UNROLLED_FOR (int v = 0; v < kPerPanel; ++v) {
          const Bits word = load_bits(from + v * kLanes);
          const Bits even = plane_of<int16_t, kBits>(word, 0), odd = plane_of<int16_t, kBits>(word, 1);
          store_bits(to + v * kLanes, even);
          store_bits(to + kPanel + v * kLanes, odd);
          excess[v] += Dot::product(even, odd);
        }
      }
      KP_UNROLLED_FOR (int v = 0; v < kPerPanel; ++v) store_bits(front + v * kLanes, -excess[v]);
    }
    return unpacked;
  }

  KP_INLINE static Bits add_halves(Bits a, Bits b) {
    return Simd::in_order(
        reinterpret_cast<Bits>(reinterpret_cast<Halfwords>(a) + reinterpret_cast<Halfwords>(b)));
  }

  template <int Rows, int Vectors>
  KP_INLINE static void sum_pairs(Bits (&sums)[Rows][Vectors], const char* a, const Lines<uint32_t>& words) {
    Bits even[Vectors], odd[Vectors];
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v)
      even[v] = load_bits(vector_in(words, v)), odd[v] = load_bits(vector_in(words, v) + kPanel);
    KP_FOR_TILE (r, Rows, v, Vectors) {
      const char* values = a + r * kUnroll * sizeof(int16_t);
      const Bits first = add_halves(broadcast_bits(values), odd[v]);
      const Bits second = add_halves(broadcast_bits(values + 4), even[v]);
      sums[r][v] = Dot::add(sums[r][v], Dot::product(first, second));
    }
  }

  template <int Rows, int Panels, class Reader>
  [[gnu::noinline]] static void run(const Block& block, const Place& place, const Reader& given) {
    Reader reader = given;
    constexpr int kVectors = Panels * kPerPanel;
    const char* a = group_at<int16_t>(block, place.row);
    Lines<uint32_t> words = place.b.words;
    Bits sums[Rows][kVectors];
    KP_FOR_TILE (r, Rows, v, kVectors) sums[r][v] = load_bits(vector_in(words, v) - kPanel);
    for (Index unrolls = block.unrolls; unrolls; --unrolls) {
      reader.at_unroll();
      KP_UNROLLED_FOR (int quad = 0; quad < kUnroll / 4; ++quad)
        sum_pairs(sums, a + quad * 8, {words.data + quad * 2 * kPanel, words.panel_stride});
      keep_in_register(a += Rows * kUnroll * sizeof(int16_t));
      keep_in_register(words.data += kUnroll / 2 * kPanel);
    }
    DynamicTile<Dot>::finish(block, place, sums);
  }
};
