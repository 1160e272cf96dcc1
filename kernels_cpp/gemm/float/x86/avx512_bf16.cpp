// The float micro-kernels for products of two bfloat16 arrays, with AVX512-BF16.
//
// VDPBF16PS multiplies the two bfloat16 numbers in each 32-bit word, and adds both products to a float32. So
// once both operands are packed in pairs along k, the tiles are the float32 ones with half the depth.

#include "base/targets.h"
#include "gemm/float/microkernels.h"
#include "simd/x86.h"

namespace kp::gemm::floats {

#if KP_X86_64
KP_TARGET_BEGIN(KP_FEATURES(avx512_bf16))
namespace {

namespace plain {
#include "simd/avx512-inl.h"
}

struct Simd : plain::Simd {
  KP_INLINE static void accumulate(Float& sum, Float a, Float b) {
    Float value = sum;
    asm("vdpbf16ps %2, %1, %0" : "+v"(value) : "v"(a), "v"(b));
    sum = value;
  }
};

constexpr int kMr = 6, kVectors = 4, kAccumulators = 24;

// clang-format off
#include "simd/math-inl.h"
#include "gemm/float/tiles-inl.h"
// clang-format on

void tiles(const Block& given) {
  Block block = given;
  block.depth = (block.depth + 1) / 2;
  tiles_as<float>(block);
}

// Loads bfloat16 numbers, and notes the smallest that is not zero.
class Reader {
 public:
  KP_INLINE Reader() : least_(_mm512_set1_epi16(-1)) {}

  // Up to 32 of them. The other lanes are zero.
  KP_INLINE __m512i load(const BFloat16* from, Index count) {
    const __m512i values = count >= 32
                               ? _mm512_loadu_si512(from)
                               : _mm512_maskz_loadu_epi16((1u << std::max<Index>(count, 0)) - 1, from);
    // Doubling drops the sign, and subtracting one makes zero the largest.
    least_ =
        _mm512_min_epu16(least_, _mm512_add_epi16(_mm512_add_epi16(values, values), _mm512_set1_epi16(-1)));
    return values;
  }

  // VDPBF16PS flushes subnormal factors and sums to zero. With 8 bits of precision, products of numbers from
  // 2^-56 up are multiples of 2^-126, and so are their sums.
  KP_INLINE bool nothing_will_flush() const {
    return !_mm512_cmplt_epu16_mask(least_, _mm512_set1_epi16(((127 - 56) << 8) - 1));
  }

 private:
  __m512i least_;
};

// Two vectors of pairs, for up to 32 columns of two rows. `rows` may be 1.
KP_INLINE void load_pairs(Reader& reader, const BFloat16* from, Index row_stride, Index rows, Index columns,
                          Float (&pairs)[2]) {
  const __m512i upper = reader.load(from, columns);
  const __m512i lower = rows > 1 ? reader.load(from + row_stride, columns) : _mm512_setzero_si512();
  const Bits lanes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  KP_UNROLLED_FOR (unsigned half = 0; half < 2; ++half) {
    const Bits order = (lanes + half * kLanes) * 0x10001 + (32 << 16);
    pairs[half] = Float(_mm512_permutex2var_epi16(upper, __m512i(order), lower));
  }
}

KP_INLINE void store_transposed(Float (&square)[kLanes], Index rows, float* to, Index to_stride) {
  Simd::transpose(square);
  KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i) {
    if (i < rows) Simd::store(to + i * to_stride, square[i]);
  }
}

bool pair_a(const Matrix& a, Index rows, Index depth, float* to, Index to_stride) {
  const BFloat16* const from = static_cast<const BFloat16*>(a.data);
  const Index row_stride = a.row_stride, k_stride = a.column_stride;
  Reader reader;
  for (Index row = 0; k_stride == 1 && row < rows; ++row) {
    for (Index k = 0; k < depth; k += 2 * kLanes)
      Simd::store(to + row * to_stride + k / 2, Float(reader.load(from + row * row_stride + k, depth - k)));
  }
  for (Index k = 0; k_stride != 1 && k < depth; k += 2 * kLanes) {
    for (Index row = 0; row < rows; row += kLanes) {
      Float square[kLanes];
      KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i) {
        Float pairs[2] = {};
        if (const Index at = k + 2 * i; at < depth)
          load_pairs(reader, from + at * k_stride + row, k_stride, depth - at,
                     std::min<Index>(rows - row, kLanes), pairs);
        square[i] = pairs[0];
      }
      store_transposed(square, rows - row, to + row * to_stride + k / 2, to_stride);
    }
  }
  return reader.nothing_will_flush();
}

bool pair_b(const Matrix& b, Index depth, Index columns, const Panels& to) {
  const BFloat16* const from = static_cast<const BFloat16*>(b.data);
  const Index k_stride = b.row_stride, column_stride = b.column_stride, panel_stride = to.panel_stride;
  const auto place = [start = static_cast<float*>(to.data), panel_stride](size_t k, size_t column) {
    return start + column / kNr * panel_stride + k / 2 * kNr + column % kNr;
  };
  Reader reader;
  for (Index k = 0; column_stride == 1 && k < depth; k += 2) {
    for (Index column = 0; column < columns; column += 2 * kLanes) {
      const BFloat16* const source = from + k * k_stride + column;
      __builtin_prefetch(source + 8 * k_stride), __builtin_prefetch(source + 9 * k_stride);
      Float pairs[2];
      load_pairs(reader, source, k_stride, depth - k, columns - column, pairs);
      Simd::store(place(k, column), pairs[0]), Simd::store(place(k, column) + kLanes, pairs[1]);
    }
  }
  for (Index column = 0; column_stride != 1 && column < columns; column += kLanes) {
    for (Index k = 0; k < depth; k += 2 * kLanes) {
      Float square[kLanes];
      KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i)
        square[i] = column + i < columns
                        ? Float(reader.load(from + (column + i) * column_stride + k, depth - k))
                        : Float{};
      store_transposed(square, (depth - k + 1) / 2, place(k, column), kNr);
    }
  }
  return reader.nothing_will_flush();
}

void finish(const Matrix& from, Index rows, Index columns, Activation activation, const Matrix& to) {
  kAvx512.finish(from, rows, columns, activation, to);
}

constexpr Microkernels kMicrokernels{.lanes = kLanes,
                                     .mr = kMr,
                                     .nr = kNr,
                                     .tiles = tiles,
                                     .finish = finish,
                                     .pair_a = pair_a,
                                     .pair_b = pair_b};

}  // namespace
KP_TARGET_END

constexpr Microkernels kAvx512Bf16 = kMicrokernels;
static_assert(kNrOf<kAvx512> == kNr);
#else
constexpr Microkernels kAvx512Bf16{};
#endif

}  // namespace kp::gemm::floats
