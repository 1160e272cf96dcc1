// matmul_nbits with a few rows of float activations, on AArch64. Included inside a target region, after
// microkernels-inl.h.
//
// One TBX inserts a weight into the lowest byte of the float 2^23, and one subtraction then removes both 2^23
// and an integer zero point, exactly. The TBX replaces a shift, a mask and a conversion.

template <int kBits>
struct LaneFloatTile {
  using Stored = Bundle<kBits>;
  static constexpr int kFieldBits = Stored::kFieldBits, kCount = 8 / kFieldBits;  // planes in a word
  static constexpr float kCarrier = 0x1p23f;

  // Orders the activations so that a vector of them matches a plane of weights, with a lane for each byte of
  // a word.
  static void prepare(const Row& row, Index, bool, BlockTerms*) {
    for (Index unroll = 0; unroll < row.unrolls; ++unroll) {
      float ordered[kUnroll];
      KP_UNROLLED_FOR (int i = 0; i < kUnroll; ++i)
        ordered[i] = row.values[unroll * kUnroll + source_of<int8_t, kBits>(i)];
      InGroups::write(row, unroll, ordered);
    }
  }

  // It takes `Group` vectors at a time, so that even one or two rows have several independent accumulators.
  template <bool kWhole, int Rows, int Group>
  KP_INLINE static void add_plane(Float (&sums)[Rows][kPerPanel], const float* a, const uint32_t* words,
                                  int plane, const Float (&zeros)[kPerPanel], uint8x16_t (&carriers)[Group]) {
    Float values[Rows];
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) values[r] = Simd::load(a + r * kUnroll);
    KP_UNROLLED_FOR (int first = 0; first < kPerPanel; first += Group) {
      uint8x16_t bytes[Group];
      KP_UNROLLED_FOR (int v = 0; v < Group; ++v)
        bytes[v] = uint8x16_t(line_in<kBits>(words + (first + v) * kLanes, plane / kCount)) >>
                       plane % kCount * kFieldBits &
                   uint8_t{(1 << kFieldBits) - 1};
      KP_UNROLLED_FOR (int lane = 0; lane < kLanes; ++lane) {
        const uint8x16_t order = uint8x16_t(Bits{0, 4, 8, 12} + (0xFFFFFF00 + lane));
        Float weights[Group];
        KP_UNROLLED_FOR (int v = 0; v < Group; ++v)
          carriers[v] = Simd::in_order(vqtbx1q_u8(carriers[v], bytes[v], order));
        KP_UNROLLED_FOR (int v = 0; v < Group; ++v)
          weights[v] = Simd::in_order((kWhole ? Float(carriers[v]) : Float(carriers[v]) - kCarrier) -
                                      zeros[first + v]);
        KP_FOR_TILE (v, Group, r, Rows)
          Simd::accumulate_lane(sums[r][first + v], weights[v], values[r], lane);
      }
      load_no_later();
    }
  }

  template <bool kWhole, int Rows, class Reader>
  [[gnu::noinline]] static void sum_blocks(const Block& block, const Place& place, Reader reader) {
    const Index unrolls = block.block_unrolls, count = block.unrolls / unrolls;
    const WeightPanels b = place.b;
    const float* a = reinterpret_cast<const float*>(group_at<float>(block, place.row));
    const uint32_t* words = b.words.data;
    uint8x16_t carriers[Rows == 1 ? 4 : Rows == 2 ? 2 : 1];
    for (uint8x16_t& carrier : carriers) carrier = uint8x16_t(Simd::broadcast(kCarrier));
    Float totals[Rows][kPerPanel] = {};
    for (Index line = 0; line < count; ++line) {
      Float zeros[kPerPanel], sums[Rows][kPerPanel];
      load_zeros(zeros, b, line);
      KP_UNROLLED_FOR (int v = 0; v < kPerPanel; ++v)
        zeros[v] = Simd::in_order(kWhole ? zeros[v] + kCarrier : zeros[v]);
      KP_FOR_TILE (r, Rows, v, kPerPanel) sums[r][v] = Float{};
      if constexpr (Rows > 1) keep_in_memory(totals);
      for (Index left = unrolls; left; left -= Stored::kUnrolls) {
        KP_UNROLLED_FOR (int i = 0; i < Stored::kDepth / kLanes; ++i) {
          if (i % kCount == 0 && i / kCount < Stored::kLines) reader.at_line(words + i / kCount * kPanel);
          add_plane<kWhole>(sums, a + i / kPerUnroll * Rows * kUnroll + i % kPerUnroll * kLanes, words, i,
                            zeros, carriers);
        }
        a += Rows * Stored::kDepth, words += Stored::kLines * kPanel;
      }
      if constexpr (Rows > 1) keep_in_memory(totals);
      Float scales[kPerPanel];
      load_scales(scales, b, line, reader);
      KP_FOR_TILE (v, kPerPanel, r, Rows) Simd::accumulate(totals[r][v], sums[r][v], scales[v]);
    }
    store_floats(block, place, totals);
  }

  template <int Rows, int Panels, class Reader>
  KP_INLINE static void run(const Block& block, const Place& place, const Reader& reader) {
    static_assert(Panels == 1);
    place.b.float_zeros.data ? sum_blocks<false, Rows>(block, place, reader)
                             : sum_blocks<true, Rows>(block, place, reader);
  }
};

template <int kBits, class Tile = LaneFloatTile<kBits>>
constexpr NbitsMethod kLaneFloatMethod{
    {.element_bytes = 4, .few = kStreamingMicrokernel<Tile, kBits, kPerPanel>},
    Tile::prepare,
    dequantize<kBits>};
