// Defines kIntegerTransforms. Included inside a target region that has AVX2, after microkernels-inl.h.

using Halves = int16_t __attribute__((vector_size(32)));

struct BytesToPositions {
  const uint8_t* const* pixels;
  Index channel;
  int16_t* position;
  Index position_stride;
  int16_t flip, four_zeros;

  KP_INLINE Halves load(int index) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(pixels[index] + channel));
    return Halves(_mm256_cvtepu8_epi16(bytes)) ^ flip;
  }
  // Position 5 is the sum of four pixels. At all the others, the zero point cancels.
  KP_INLINE void store(int index, Halves value) {
    if (index == 5) value -= four_zeros;
    std::memcpy(position, &value, sizeof value);
    keep_in_register(position += position_stride);
  }
};

void bytes_to_positions(const Tile<const uint8_t, int16_t>& given, Index unroll_stride, uint8_t flip,
                        int16_t zero) {
  Tile<const uint8_t, int16_t> tile = given;
  for (Index next = 0; next < tile.channels;
       next += gemm::quantized::kUnroll, tile.positions += unroll_stride) {
    const Index channel = std::min(next, tile.channels - gemm::quantized::kUnroll);
    BytesToPositions ends{tile.pixels,          channel, tile.positions,
                          tile.position_stride, flip,    int16_t(4 * zero)};
    transform<4, 4, Halves>(ends);
  }
}

struct SumsToPixels {
  Positions<4, int32_t> positions;
  int32_t* const* pixels;
  Index channel;

  KP_INLINE Bits load(int index) { return load_words(positions.take(index)); }
  KP_INLINE void store(int index, Bits times_four) {
    const Int value = reinterpret_cast<Int>(times_four) >> 2;
    std::memcpy(pixels[index] + channel, &value, sizeof value);
  }
};

void sums_to_pixels(const Tile<int32_t, const int32_t>& given) {
  const Tile<int32_t, const int32_t> tile = given;
  for (Index channel = 0; channel < tile.channels; channel += kLanes) {
    SumsToPixels ends{{tile.positions + channel, tile.position_stride}, tile.pixels, channel};
    transform<4, 2, Bits>(ends);
  }
}

constexpr IntegerTransforms kIntegerTransforms{bytes_to_positions, sums_to_pixels};
constexpr quantized::OwnTiles kForWinograd{.transforms = &kIntegerTransforms};
