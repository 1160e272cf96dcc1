// matmul_nbits with float activations. Included inside a target region, after macrokernel-inl.h.

inline void copy_unrolls(const Row& row, Index, bool, BlockTerms*) {
  for (Index unroll = 0; unroll < row.unrolls; ++unroll)
    std::memcpy(row.to + unroll * row.group_rows * kUnroll * 4, row.values + unroll * kUnroll, kUnroll * 4);
}

// The zero point is subtracted from each weight before the multiplication, which avoids cancellation between
// two large sums.
struct FloatTile {
  // One turn of the inner loop takes a line, or a whole bundle if its lines belong together.
  template <int kBits>
  static constexpr int kTurnLines = Bundle<kBits>::kFieldBits == kBits ? 1 : Bundle<kBits>::kLines;

  template <int kBits, int Rows, int Vectors>
  KP_INLINE static void sum_turn(Float (&sums)[Rows][Vectors], const float* a,
                                 const Cursor<uint32_t, Vectors / kPerPanel>& words,
                                 const Float (&zeros)[Vectors]) {
    constexpr int kFieldBits = Bundle<kBits>::kFieldBits, kInWord = 32 / kFieldBits;
    KP_UNROLLED_FOR (int first = 0; first < kTurnLines<kBits> * 32 / kBits; first += kInWord) {
      Bits fields[Vectors];
      KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v)
        fields[v] = line_in<kBits>(words.vector(v), first / kInWord);
      KP_FOR_TILE (i, kInWord, v, Vectors) {
        const int k = first + i;
        const Float weight = Simd::field_minus<kFieldBits>(fields[v], i * kFieldBits, zeros[v]);
        KP_UNROLLED_FOR (int r = 0; r < Rows; ++r)
          Simd::accumulate(sums[r][v], weight,
                           Simd::broadcast(a[(k / kUnroll * Rows + r) * kUnroll + k % kUnroll]));
      }
    }
  }

  template <int Rows, int Panels, class Reader>
  [[gnu::noinline]] static void run(const Block& block, const Place& place, const Reader& given) {
    Reader reader = given;
    constexpr int kVectors = Panels * kPerPanel, kBits = Reader::kBits, kLines = kTurnLines<kBits>;
    const Index block_unrolls = block.block_unrolls, count = block.unrolls / block_unrolls;
    const WeightPanels b = place.b;
    const float* a = reinterpret_cast<const float*>(group_at<float>(block, place.row));
    Cursor<uint32_t, Panels> words(b.words);
    Float totals[Rows][kVectors] = {};
    size_t k = 0;
    for (Index line = 0; line < count; ++line) {
      Float zeros[kVectors], sums[Rows][kVectors];
      load_zeros(zeros, b, line);
      KP_FOR_TILE (r, Rows, v, kVectors) sums[r][v] = Float{};
      for (const size_t end = k + block_unrolls * kUnroll; k != end; k += kLines * 32 / kBits) {
        KP_FOR_TILE (panel, Panels, i, kLines) reader.at_line(words.vector(panel * kPerPanel, i));
        sum_turn<kBits>(sums, a + k / kUnroll * Rows * kUnroll + k % kUnroll, words, zeros);
        words.advance(kLines);
      }
      Float scales[kVectors];
      load_scales(scales, b, line, reader);
      KP_FOR_TILE (v, kVectors, r, Rows) Simd::accumulate(totals[r][v], sums[r][v], scales[v]);
    }
    store_floats(block, place, totals);
  }
};

// Writes `count` lines of a bundle, from `first` on, and advances `to`.
template <int kBits>
KP_INLINE void dequantize_lines(const uint32_t* words, int first, int count, Float zero, Float scale,
                                float*& to, Index to_stride) {
  constexpr int kFieldBits = Bundle<kBits>::kFieldBits;
  KP_UNROLLED_FOR (int line = first; line < first + count; ++line) {
    const Bits word = line_in<kBits>(words, line);
    KP_UNROLLED_FOR (int shift = 0; shift < 32; shift += kFieldBits, to += to_stride)
      Simd::store(to, Simd::field_minus<kFieldBits>(word, shift, zero) * scale);
  }
}

template <int kBits>
void dequantize(const WeightPanels& weight_panels, Index block_size, Index skipped, Index depth,
                Index columns, float* to, Index to_stride) {
  using Stored = Bundle<kBits>;
  constexpr int kInUnroll = Stored::kFieldLines / Stored::kUnrolls;
  for (Index column = 0; column < columns; column += kLanes) {
    const WeightPanels b = weight_panels.from_column(column);
    float* out = to + column;
    for (Index block = 0, k = skipped; k < skipped + depth; ++block) {
      Float zero[1];
      load_zeros(zero, b, block);
      const Float scale = Simd::load(b.scales.data + block * kPanel);
      for (const Index end = std::min((block + 1) * block_size, skipped + depth); k < end; k += kUnroll) {
        const uint32_t* words = b.words.data + size_t(k) / Stored::kDepth * Stored::kLines * kPanel;
        if (size_t(k) % Stored::kDepth < kUnroll) {
          dequantize_lines<kBits>(words, 0, kInUnroll, zero[0], scale, out, to_stride);
        } else {
          dequantize_lines<kBits>(words, kInUnroll, kInUnroll, zero[0], scale, out, to_stride);
        }
      }
    }
  }
}
