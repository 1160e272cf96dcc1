// Exact integer products on x86 without VNNI. Included inside a target region: see without_vnni-inl.h.

constexpr Halfwords kOnes = Halfwords{} + 1;

// VPMADDUBSW saturates at 16 bits, which products with weights of up to 4 bits cannot reach.
struct SmallBytes {
  using Element = int8_t;
  static constexpr bool kNarrow = true;

  // In assembly, since gcc 12 copies each result to another register after an intrinsic.
  KP_INLINE static Bits product(Bits weights, Bits values) {
    Bits sums;
    asm volatile("vpmaddubsw %2, %1, %0" : "=v"(sums) : "v"(weights), "v"(values));
    return sums;
  }
  KP_INLINE static Bits add(Bits a, Bits b) {
    asm volatile("vpaddw %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
  }
  KP_INLINE static Bits total(Bits sum) { return multiply_halves(sum, Bits(kOnes)); }
};

// Nor can those of 5 and 6 bits, but a 16-bit sum holds only 4 or 2 of its results, of 2 * 127 * 31 or 63.
template <int kCount>
struct ShortRuns : SmallBytes {
  static constexpr bool kNarrow = false;
  static constexpr int kRun = kCount;
};

// Full-range weights of 8 bits could saturate it, so they are widened to 16 bits for VPMADDWD.
struct Halves {
  using Element = int16_t;
  static constexpr bool kNarrow = false;

  KP_INLINE static Bits product(Bits weights, Bits values) {
    return Simd::in_order(multiply_halves(weights, values));
  }
  KP_INLINE static Bits add(Bits a, Bits b) { return Simd::in_order(a + b); }
};

// Weights of up to 128, which quantisers call a reduced range. VPMADDUBSW's sum of two products cannot
// saturate, but must be widened at once.
struct SevenBits {
  using Element = int8_t;

  KP_INLINE static Bits product(Bits weights, Bits values) {
    return Simd::in_order(SmallBytes::total(SmallBytes::product(weights, values)));
  }
  KP_INLINE static Bits add(Bits a, Bits b) { return Simd::in_order(a + b); }
};

struct SevenBitTile : DynamicTile<SevenBits> {
  // Subtracts the lowest weight. The subtraction saturates, so the zeros that pad a panel stay zeros.
  template <int>
  static Lines<uint32_t> unpack(const WeightPanels& b, Index panels, const Block& block) {
    const Bits lowest = Bits{} + 0x01010101 * static_cast<uint32_t>(b.shared_zero);
    const Index words = block.unrolls * kUnroll / 4 * kPanel;
    uint32_t* to = static_cast<uint32_t*>(block.workspace);
    for (Index panel = 0; panel < panels; ++panel) {
      const uint32_t* from = b.words.data + panel * b.words.panel_stride;
      for (Index at = 0; at < words; at += kLanes, to += kLanes)
        store_bits(to, subtract_down_to_zero(load_bits(from + at), lowest));
    }
    return {static_cast<const uint32_t*>(block.workspace), words};
  }
};
