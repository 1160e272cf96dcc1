// Loads lines of weights, whatever their width: see panels.h. Included inside a target region, after Simd.

KP_INLINE Simd::Bits load_bits(const void* from) {
  Simd::Bits bits;
  std::memcpy(&bits, from, sizeof bits);
  return bits;
}

KP_INLINE void store_bits(void* to, Simd::Bits bits) { std::memcpy(to, &bits, sizeof bits); }

constexpr uint32_t in_each_byte(uint32_t byte) { return byte * 0x01010101; }

// A line of the bundle at `words`, with fields of Bundle::kFieldBits.
template <int kBits>
KP_INLINE Simd::Bits line_in(const uint32_t* words, int line) {
  if constexpr (Bundle<kBits>::kFieldBits == kBits) {
    return load_bits(words + line * kPanel);
  } else {
    Simd::Bits fields = line < Bundle<kBits>::kLines ? load_bits(words + line * kPanel) : Simd::Bits{};
    KP_UNROLLED_FOR (int i = 0; i < Bundle<kBits>::kPieceCount; ++i) {
      const Piece piece = Bundle<kBits>::piece(i);
      if (piece.line == line) fields ^= load_bits(words + piece.host * kPanel) >> piece.shift;
    }
    return fields & in_each_byte((1 << kBits) - 1);
  }
}
