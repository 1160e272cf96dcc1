#include "gemm/quantized/bundles.h"

namespace kp::gemm::quantized {
namespace {

#include "simd/portable-inl.h"

#include "gemm/quantized/lines-inl.h"

// Eight weights, which are kBits bytes of a stream, to a byte each. Each step moves half of them.
template <int kBits>
KP_INLINE uint64_t to_bytes(const uint8_t* stream) {
  uint32_t low;
  uint16_t high = 0;
  std::memcpy(&low, stream, 4), std::memcpy(&high, stream + 4, kBits - 4);
  uint64_t fields = low | uint64_t{high} << 32;
  KP_UNROLLED_FOR (int count = 4; count; count /= 2) {
    const uint64_t places = count == 4 ? 1 : count == 2 ? 0x100000001 : 0x1000100010001;
    const uint64_t staying = ((uint64_t{1} << count * kBits) - 1) * places;
    fields = (fields & staying) | (fields & ~staying) << count * (8 - kBits);
  }
  return fields;
}

template <int kBits, int kStoredBits>
void pack(const Streams& from, Index depth, uint32_t* to) {
  using Stored = Bundle<kStoredBits>;
  uint32_t lines[Stored::kFieldLines][kPanel] = {};
  for (Index k = 0; k < depth; k += Stored::kDepth, to += Stored::kLines * kPanel) {
    for (Index column = 0; column < from.columns; ++column) {
      const uint8_t* stream = from.data + column * from.column_stride + k / 8 * kBits;
      KP_UNROLLED_FOR (int line = 0; line < Stored::kFieldLines; line += 2) {
        const uint64_t bytes = to_bytes<kBits>(stream + line / 2 * kBits);
        lines[line][column] = static_cast<uint32_t>(bytes), lines[line + 1][column] = bytes >> 32;
      }
    }
    std::memcpy(to, lines, Stored::kLines * sizeof lines[0]);
    KP_FOR_TILE (i, Stored::kPieceCount, v, kPanel / Simd::kLanes) {
      const Piece piece = Stored::piece(i);
      uint32_t *const words = to + v * Simd::kLanes, *const host = words + piece.host * kPanel;
      const Simd::Bits wrong =
          line_in<kStoredBits>(words, piece.line) ^ load_bits(lines[piece.line] + v * Simd::kLanes);
      store_bits(host, load_bits(host) | (wrong & in_each_byte(piece.mask)) << piece.shift);
    }
  }
}

template <int kStoredBits>
void unpack(const uint32_t* from, Index depth, const Streams& to) {
  using Stored = Bundle<kStoredBits>;
  uint8_t lines[Stored::kFieldLines][kPanel][4];
  for (Index k = 0; k < depth; k += Stored::kDepth, from += Stored::kLines * kPanel) {
    for (Index at = 0; at < kPanel; at += Simd::kLanes) {
      KP_UNROLLED_FOR (int line = 0; line < Stored::kFieldLines; ++line)
        store_bits(lines[line][at], line_in<kStoredBits>(from + at, line));
    }
    for (Index column = 0; column < to.columns; ++column) {
      for (int line = 0; line < Stored::kFieldLines; line += 2) {
        uint64_t stream = 0;
        for (int i = 0; i < 8; ++i) stream |= uint64_t{lines[line + i / 4][column][i % 4]} << i * to.bits;
        std::memcpy(to.data + column * to.column_stride + (k / 8 + line / 2) * to.bits, &stream, to.bits);
      }
    }
  }
}

}  // namespace

void bundles_from_streams(const Streams& from, Index depth, Index stored_bits, uint32_t* to) {
  (stored_bits == 5 ? pack<5, 5> : from.bits == 5 ? pack<5, 6> : pack<6, 6>)(from, depth, to);
}

void streams_from_bundles(const uint32_t* from, Index depth, Index stored_bits, const Streams& to) {
  (stored_bits == 5 ? unpack<5> : unpack<6>)(from, depth, to);
}

}  // namespace kp::gemm::quantized
