// The quantised convolutions that have tiles of their own with AVX-512 VNNI: depthwise, and shallow.
//
// For depthwise, the bytes of four input rows are interleaved, so that one VPDPBUSD sums a column of a
// window, and neighbouring pixels share the interleaved column. Interleaving permutes the 64 channels, and
// `pack_quarters` happens to be the inverse permutation.

#include "ops/conv/quantized/kernels.h"
#include "simd/x86.h"

namespace kp::conv::quantized {

#if KP_X86_64
KP_TARGET_BEGIN(KP_FEATURES(avx512bw_vnni))
namespace {

#include "simd/avx512-inl.h"

#include "simd/math-inl.h"

#include "ops/conv/quantized/avx512_narrowing-inl.h"

constexpr Index kChannels = ByteDepthwise::kChannels, kHalf = kChannels / 2;
constexpr int kPixels = kDepthwisePixels / 2;

using Quad = __m512i[4];

KP_INLINE void interleave(const Quad& rows, Quad& words) {
  const __m512i upper[] = {_mm512_unpacklo_epi8(rows[0], rows[1]), _mm512_unpackhi_epi8(rows[0], rows[1])};
  const __m512i lower[] = {_mm512_unpacklo_epi8(rows[2], rows[3]), _mm512_unpackhi_epi8(rows[2], rows[3])};
  KP_UNROLLED_FOR (int i = 0; i < 2; ++i) {
    words[2 * i] = _mm512_unpacklo_epi16(upper[i], lower[i]);
    words[2 * i + 1] = _mm512_unpackhi_epi16(upper[i], lower[i]);
  }
}

// In assembly, since gcc 12 copies the sum to another register around the intrinsic.
KP_INLINE void accumulate(__m512i& sum, __m512i unsigned_bytes, __m512i signed_bytes) {
  __m512i value = sum;
  asm("vpdpbusd %2, %1, %0" : "+v"(value) : "v"(unsigned_bytes), "v"(signed_bytes));
  sum = value;
}

// How much of a block of 64 channels exists. With at most 32, the two halves of a vector take different
// pixels.
enum class Width { kWhole, kPart, kHalves };

template <Width kWidth>
struct Channels {
  Index first;
  uint64_t mask;

  Channels(Index first, Index end)
      : first(first), mask(~uint64_t{0} >> std::max<Index>(first + kChannels - end, 0)) {}

  KP_INLINE __m512i load(const uint8_t* pixel, const uint8_t* other) const {
    if (kWidth == Width::kWhole) return _mm512_loadu_si512(pixel + first);
    if (kWidth == Width::kPart) return _mm512_maskz_loadu_epi8(mask, pixel + first);
    return __builtin_shufflevector(_mm256_maskz_loadu_epi8(mask, pixel + first),
                                   _mm256_maskz_loadu_epi8(mask, other + first), 0, 1, 2, 3, 4, 5, 6, 7);
  }
  KP_INLINE void store(uint8_t* pixel, __m512i bytes) const {
    if (kWidth == Width::kWhole) return _mm512_storeu_si512(pixel + first, bytes);
    if (kWidth == Width::kPart) return _mm512_mask_storeu_epi8(pixel + first, mask, bytes);
    _mm256_mask_storeu_epi8(pixel + first, mask, __builtin_shufflevector(bytes, bytes, 0, 1, 2, 3));
  }
};

// Loads a 32-bit value for each channel, in the tiles' permuted order.
KP_INLINE void load_terms(const void* from, Index count, Quad& to) {
  alignas(64) uint32_t plain[kChannels] = {};
  std::memcpy(plain, from, std::min(count, kChannels) * 4);
  if (count <= kHalf) std::memcpy(plain + kHalf, plain, kHalf * 4);
  KP_FOR_TILE (v, 4, quarter, 4)
    std::memcpy(reinterpret_cast<char*>(&to[v]) + 16 * quarter, plain + 16 * quarter + 4 * v, 16);
}

// A packed block has the accumulators' initial values, the multipliers, and then the weights for each pass,
// group of four rows and tap. The weights are stored minus 128. If that is not their zero point, an extra
// first pass multiplies the input by the difference, and the accumulators are then negated.
void pack(const ByteDepthwise::Filters& filters, const Requantization& job, void* memory) {
  Quad* to = static_cast<Quad*>(memory);
  const __m512i x_zero = _mm512_set1_epi8(filters.x_zero), flip = _mm512_set1_epi8(filters.flip ^ 0x80);
  for (Index first = 0; first < job.columns; first += kChannels) {
    const Index count = job.columns - first;
    const Channels<Width::kPart> channels(first, job.columns);
    Quad &starts = *to++, zeros{}, subtracted{};
    load_terms(job.starts + first, count, starts);
    load_terms(job.multipliers + first, count, *to++);
    if (job.zeros) load_terms(job.zeros + first, count, zeros);
    for (int pass = job.zeros ? 0 : 1; pass < 2; ++pass) {
      KP_UNROLLED_FOR (int v = 0; v < 4; ++v) subtracted[v] = __m512i(-Bits(subtracted[v]));
      for (Index top = 0; top < filters.rows; top += 4) {
        const int rows = static_cast<int>(std::min<Index>(filters.rows - top, 4));
        for (Index tap = 0; tap < filters.taps; ++tap, ++to) {
          if (pass == 0) {
            KP_UNROLLED_FOR (int v = 0; v < 4; ++v)
              (*to)[v] = __m512i((Bits(zeros[v]) ^ 0x80) * (0x01010101u >> 8 * (4 - rows)));
          } else {
            Quad plain{};
            for (int r = 0; r < rows; ++r) {
              const __m512i row =
                  channels.load(filters.weights + ((top + r) * filters.taps + tap) * job.columns, nullptr) ^
                  flip;
              plain[r] = count > kHalf ? row : __builtin_shufflevector(row, row, 0, 1, 2, 3, 0, 1, 2, 3);
            }
            interleave(plain, *to);
          }
          KP_UNROLLED_FOR (int v = 0; v < 4; ++v) accumulate(subtracted[v], x_zero, (*to)[v]);
        }
      }
    }
    KP_UNROLLED_FOR (int v = 0; v < 4; ++v) {
      const Bits start = Bits(starts[v]) - Bits(subtracted[v]);
      starts[v] = __m512i(job.zeros ? -start : start);
    }
  }
}

// A group of fewer than four rows repeats its last, with weights of zero.
template <int Taps, int Stride, Width kWidth>
KP_INLINE void add_rows(Quad (&sums)[kPixels], const IndirectRow<uint8_t>& run, Index top, Index pixel,
                        const Channels<kWidth>& channels, __m512i flip, const Quad* weights) {
  const uint8_t* const* tables[4];
  KP_UNROLLED_FOR (int r = 0; r < 4; ++r)
    tables[r] = run.table + std::min(top + r, run.rows - 1) * run.table_stride + pixel * Stride;
  KP_UNROLLED_FOR (int column = 0; column < (kPixels - 1) * Stride + Taps; ++column) {
    constexpr int kOther = kWidth == Width::kHalves ? kPixels * Stride : 0;
    Quad rows, words;
    KP_UNROLLED_FOR (int r = 0; r < 4; ++r)
      rows[r] = channels.load(tables[r][column], tables[r][column + kOther]) ^ flip;
    interleave(rows, words);
    KP_FOR_TILE (tap, Taps, v, 4) {
      const int start = column - tap;
      if (start >= 0 && start % Stride == 0 && start / Stride < kPixels)
        accumulate(sums[start / Stride][v], words[v], weights[tap][v]);
    }
  }
}

template <int Taps, int Stride, Width kWidth>
KP_INLINE void tile(const IndirectRow<uint8_t>& run, const Requantization& job, Index pixel,
                    const Channels<kWidth>& channels, const Quad* block) {
  Quad sums[kPixels];
  KP_FOR_TILE (p, kPixels, v, 4) sums[p][v] = block[0][v];
  const Quad* weights = block + 2;
  for (int pass = job.zeros ? 0 : 1;; ++pass) {
    for (Index top = 0; top < run.rows; top += 4, weights += Taps)
      add_rows<Taps, Stride>(sums, run, top, pixel, channels, _mm512_set1_epi8(job.flip ^ 0x80), weights);
    if (pass == 1) break;
    KP_FOR_TILE (p, kPixels, v, 4) sums[p][v] = __m512i(-Bits(sums[p][v]));
  }
  uint8_t* out = run.out + pixel * run.out_stride;
  KP_UNROLLED_FOR (int p = 0; p < kPixels; ++p, out += run.out_stride) {
    if (pixel + p == run.pixels) return;
    Float values[4];
    KP_UNROLLED_FOR (int v = 0; v < 4; ++v) values[v] = to_float(Bits(sums[p][v])) * Float(block[1][v]);
    const __m512i bytes = pack_quarters(job, values);
    channels.store(out, bytes);
    if (kWidth == Width::kHalves && pixel + p + kPixels < run.pixels)
      channels.store(out + kPixels * run.out_stride,
                     __builtin_shufflevector(bytes, bytes, 4, 5, 6, 7, 4, 5, 6, 7));
  }
}

template <int Taps, int Stride, Width kWidth>
[[gnu::noinline]] void tile_row(const IndirectRow<uint8_t>& given_run, const Requantization& given_job,
                                Index first, const Quad* block) {
  const IndirectRow<uint8_t> run = given_run;  // copies, or every store would force a reload
  const Requantization job = given_job;
  const Channels<kWidth> channels(first, run.channels);
  for (Index pixel = 0; pixel < run.pixels; pixel += kWidth == Width::kHalves ? 2 * kPixels : kPixels)
    tile<Taps, Stride>(run, job, pixel, channels, block);
}

template <int Taps, int Stride>
void run_as(const IndirectRow<uint8_t>& run, const Requantization& job, const Quad* block) {
  const Index block_stride = ByteDepthwise::block_bytes(run.rows, Taps, !job.zeros) / sizeof(Quad);
  Index first = 0;
  for (; first + kChannels <= run.channels; first += kChannels, block += block_stride)
    tile_row<Taps, Stride, Width::kWhole>(run, job, first, block);
  if (run.channels - first > kHalf) return tile_row<Taps, Stride, Width::kPart>(run, job, first, block);
  if (first < run.channels) tile_row<Taps, Stride, Width::kHalves>(run, job, first, block);
}

void run_row(const IndirectRow<uint8_t>& run, const Requantization& job, const void* packed) {
  const Quad* const blocks = static_cast<const Quad*>(packed);
  if (run.taps == 1) run_as<1, 1>(run, job, blocks);
  if (run.taps == 3) run.stride == 1 ? run_as<3, 1>(run, job, blocks) : run_as<3, 2>(run, job, blocks);
  if (run.taps == 5) run.stride == 1 ? run_as<5, 1>(run, job, blocks) : run_as<5, 2>(run, job, blocks);
  if (run.taps == 7) run_as<7, 1>(run, job, blocks);
}

constexpr ByteDepthwise kByteDepthwise{pack, run_row};

#include "ops/conv/quantized/shallow_tiles-inl.h"

constexpr OwnTiles kForDepthwise{.depthwise = &kByteDepthwise}, kForShallow{.shallow = shallow};

}  // namespace
KP_TARGET_END
#endif

KP_CONV_KERNEL("qlinear_conv2d", "avx512_vnni_depthwise", avx512bw_vnni, +2, "", "", kDepthwise,
               run<kAvx512, kForDepthwise>);
KP_CONV_KERNEL("qlinear_conv2d", "avx512_vnni_shallow", avx512bw_vnni, +3, "", "", kShallow,
               run<kAvx512, kForShallow>);

}  // namespace kp::conv::quantized
