// The quantised products with AVX2.

#include "ops/quantized/drivers.h"
#include "simd/x86.h"

namespace kp::quantized {

#if KP_X86_64
KP_TARGET_BEGIN("avx2,fma,f16c")
namespace {

#include "simd/avx2.h"

#include "ops/quantized/methods.h"
#include "ops/quantized/paired_tiles.h"
#include "ops/quantized/sifted_tiles.h"

// VPMADDUBSW saturates at 16 bits, which weights of up to 4 bits cannot reach.
struct SmallBytes {
  using Element = int8_t;
  static constexpr bool kNarrow = true;

  KP_INLINE static Bits product(Bits weights, Bits values) {
    return Simd::in_order(Bits(_mm256_maddubs_epi16(__m256i(weights), __m256i(values))));
  }
  KP_INLINE static Bits add(Bits a, Bits b) {
    return Simd::in_order(Bits(_mm256_add_epi16(__m256i(a), __m256i(b))));
  }
  KP_INLINE static Bits total(Bits sum) {
    return Bits(_mm256_madd_epi16(__m256i(sum), _mm256_set1_epi16(1)));
  }
};

// Weights of 8 bits are widened, to stay exact.
struct Halves {
  using Element = int16_t;
  static constexpr bool kNarrow = false;

  KP_INLINE static Bits product(Bits weights, Bits values) {
    return Simd::in_order(Bits(_mm256_madd_epi16(__m256i(weights), __m256i(values))));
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
    const __m256i lowest = _mm256_set1_epi8(static_cast<char>(static_cast<int>(b.middle)));
    const Index words = block.steps * kStep / 4 * kPanel;
    uint32_t* to = static_cast<uint32_t*>(block.workspace);
    for (Index panel = 0; panel < panels; ++panel) {
      const uint32_t* from = b.words.data + panel * b.words.panel_step;
      for (Index at = 0; at < words; at += kLanes, to += kLanes)
        store_bits(to, Bits(_mm256_subs_epu8(__m256i(load_bits(from + at)), lowest)));
    }
    return {static_cast<const uint32_t*>(block.workspace), words};
  }
};

constexpr DynamicMicro kSevenBits{{.element_bytes = 1, .many = kSweepingTiles<SevenBitTile, 8, 4, 1>},
                                  matmul::kAvx2,
                                  range_with_zero,
                                  quantize_row<int8_t, false>,
                                  arrange_row<int8_t, false>};

constexpr DynamicMicro kSifted{{.element_bytes = 2,
                                .few = kStreamingTiles<SiftedTile<SmallBytes>, 8, 8>,
                                .many = kSweepingTiles<SiftedTile<SmallBytes>, 8, 4, 1>},
                               matmul::kAvx2,
                               range_with_zero,
                               quantize_and_sift};

constexpr TileSizes kNbitsSizes{.sums = 8, .rows = 6, .panels = 1};
constexpr NbitsMicro kInt8s{matmul::kAvx2,
                            {kInt8Method<SmallBytes, 2, kNbitsSizes>, kInt8Method<SmallBytes, 4, kNbitsSizes>,
                             kInt8Method<Halves, 8, kNbitsSizes>}};
constexpr NbitsMicro kFloats = kFloatMicro<matmul::kAvx2, 4>;
constexpr DynamicMicro kDynamic = [] {
  DynamicMicro micro =
      kDynamicMicro<matmul::kAvx2, Halves, {.sums = 8, .rows = 4, .panels = 1}, PairedTile<Halves>>;
  micro.halves = kSweepingTiles<DynamicTile<Halves>, 16, 5, 1>;
  micro.seven_bits = &kSevenBits;
  micro.sifted = &kSifted;
  return micro;
}();

}  // namespace
KP_TARGET_END
#else
constexpr NotBuilt kDynamic;
#endif

constexpr char kNeeds[] = "avx2 and fma and f16c";

KP_INT8_KERNELS(KP_RUN_ON_X86_64, "avx2", kNeeds, 50);
KP_FLOAT_KERNELS(KP_RUN_ON_X86_64, "avx2", kNeeds, 50);

}  // namespace kp::quantized
