// The convolutions with AVX2.

#include "ops/conv/drivers.h"
#include "simd/x86.h"

namespace kp::conv {

#if KP_X86_64
KP_TARGET_BEGIN("avx2,fma,f16c")
namespace {

#include "simd/avx2.h"

#include "ops/conv/micro_from_simd.h"

// Packing saturates, and a conversion that overflows gives the lowest integer, so only the upper bound needs
// floats. Packing works within 128-bit halves, which the permutation undoes.
struct PackedNarrowing {
  static constexpr int kRuns = 2;

  KP_INLINE static void store(const Requantization& job, const Float (&values)[2][2], uint8_t* out) {
    __m256i halves[2];
    KP_UNROLLED_FOR (int run = 0; run < 2; ++run) {
      const __m256i rounded = _mm256_packs_epi32(_mm256_cvtps_epi32(at_most(job.high, values[run][0])),
                                                 _mm256_cvtps_epi32(at_most(job.high, values[run][1])));
      halves[run] = _mm256_adds_epi16(rounded, _mm256_set1_epi16(job.zero));
    }
    const __m256i lowest = _mm256_set1_epi8(static_cast<int>(job.low) + job.zero);
    const __m256i bytes =
        _mm256_max_epi8(_mm256_packs_epi16(halves[0], halves[1]), lowest) ^ _mm256_set1_epi8(job.flip);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out),
                        _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }
};

constexpr Micro kMicro = kMicroOver<matmul::kAvx2, PackedNarrowing>;

using Halves = int16_t __attribute__((vector_size(32)));

struct BytesToPositions {
  const uint8_t* const* pixels;
  Index channel;
  int16_t* position;
  Index position_step;
  int16_t flip, four_zeros;

  KP_INLINE Halves load(int index) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(pixels[index] + channel));
    return Halves(_mm256_cvtepu8_epi16(bytes)) ^ flip;
  }
  // Position 5 is the sum of four pixels. At all the others, the zero point cancels.
  KP_INLINE void store(int index, Halves value) {
    if (index == 5) value -= four_zeros;
    std::memcpy(position, &value, sizeof value);
    keep_in_register(position += position_step);
  }
};

void bytes_to_positions(const Tile<const uint8_t, int16_t>& given, Index step_step, uint8_t flip,
                        int16_t zero) {
  Tile<const uint8_t, int16_t> tile = given;
  for (Index next = 0; next < tile.channels; next += quantized::kStep, tile.positions += step_step) {
    const Index channel = std::min(next, tile.channels - quantized::kStep);
    BytesToPositions ends{tile.pixels, channel, tile.positions, tile.position_step, flip, int16_t(4 * zero)};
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
    SumsToPixels ends{{tile.positions + channel, tile.position_step}, tile.pixels, channel};
    transform<4, 2, Bits>(ends);
  }
}

constexpr IntegerTransforms kIntegerTransforms{bytes_to_positions, sums_to_pixels};

}  // namespace
KP_TARGET_END
#endif

KP_CONV_KERNELS(KP_RUN_ON_X86_64, "avx2", "avx2 and fma and f16c", 50);

// VNNI multiplies bytes twice as fast as halves, which leaves nothing to gain.
KP_QLINEAR_KERNEL(KP_RUN_ON_X86_64(convolve_bytes<kMicro, &kIntegerTransforms>),
                  "dynamic_quantize_matmul.avx2 tiles", kByteWinogradLayout, .name = "avx2_winograd2",
                  .needs = "avx2 and fma and f16c and not avx_vnni and not avx512_vnni",
                  .when = kWhenWinograd, .prefer = "pixels >= 300 or prepacked and pixels >= 16",
                  .priority = 73);

}  // namespace kp::conv
