// Exact integer products on x86 without VNNI. Included inside a target region: see x86_methods.h.

constexpr Halfwords kOnes = Halfwords{} + 1;

// VPMADDUBSW saturates at 16 bits, which weights of up to 4 bits cannot reach.
struct SmallBytes {
  using Element = int8_t;
  static constexpr bool kNarrow = true;

  KP_INLINE static Bits product(Bits weights, Bits values) {
    return Simd::in_order(multiply_bytes(weights, values));
  }
  KP_INLINE static Bits add(Bits a, Bits b) { return Simd::in_order(Bits(Halfwords(a) + Halfwords(b))); }
  KP_INLINE static Bits total(Bits sum) { return multiply_halves(sum, Bits(kOnes)); }
};

// Weights of 8 bits are widened, to stay exact.
struct Halves {
  using Element = int16_t;
  static constexpr bool kNarrow = false;

  KP_INLINE static Bits product(Bits weights, Bits values) {
    return Simd::in_order(multiply_halves(weights, values));
  }
  KP_INLINE static Bits add(Bits a, Bits b) { return Simd::in_order(a + b); }
};

// Nor can two products of weights of up to 128, which is what quantisers mean by a reduced range.
struct SevenBits {
  using Element = int8_t;

  KP_INLINE static Bits product(Bits weights, Bits values) {
    return Simd::in_order(SmallBytes::total(SmallBytes::product(weights, values)));
  }
  KP_INLINE static Bits add(Bits a, Bits b) { return Simd::in_order(a + b); }
};

struct SevenBitTile : DynamicTile<SevenBits> {
  // The zeros that fill a panel up stay zeros.
  template <int>
  static Lines<uint32_t> unpack(const Strip& b, Index panels, const Block& block) {
    const Bits lowest = Bits{} + 0x01010101 * static_cast<uint32_t>(b.middle);
    const Index words = block.steps * kStep / 4 * kPanel;
    uint32_t* to = static_cast<uint32_t*>(block.workspace);
    for (Index panel = 0; panel < panels; ++panel) {
      const uint32_t* from = b.words.data + panel * b.words.panel_step;
      for (Index at = 0; at < words; at += kLanes, to += kLanes)
        store_bits(to, subtract_down_to_zero(load_bits(from + at), lowest));
    }
    return {static_cast<const uint32_t*>(block.workspace), words};
  }
};
