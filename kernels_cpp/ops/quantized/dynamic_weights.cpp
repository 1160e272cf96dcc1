#include "ops/quantized/dynamic_weights.h"

#include "ops/quantized/transpose.h"

namespace kp::quantized {
namespace {

// Each half of a word adds up half of a column's bytes, and can do so for this many levels.
constexpr Index kBand = 512;

constexpr Index kColumnsPerTask = 256;

// Flips the bits of `flip` in every byte, and adds up each column.
void flip_and_sum(uint32_t* words, Index lines, uint8_t flip, int64_t* sums) {
  using Halves = uint16_t __attribute__((vector_size(16)));
  Halves totals[4] = {};
  for (Index line = 0; line < lines; ++line) {
    KP_UNROLLED_FOR (int v = 0; v < 4; ++v) {
      Halves halves;
      std::memcpy(&halves, words + line * kPanel + v * 4, sizeof halves);
      halves ^= static_cast<uint16_t>(flip * 0x0101);
      std::memcpy(words + line * kPanel + v * 4, &halves, sizeof halves);
      totals[v] += (halves & 0xFF) + (halves >> 8);
    }
  }
  uint32_t pairs[kPanel];
  std::memcpy(pairs, totals, sizeof pairs);
  for (Index column = 0; column < kPanel; ++column)
    sums[column] += (pairs[column] & 0xFFFF) + (pairs[column] >> 16);
}

template <void (DynamicWeights::*kMove)(int) const>
kp_status move_all(const kp_call& call) {
  const DynamicWeights weights(call);
  (weights.*kMove)(weights.packed_bytes() < (1 << 20) ? 1 : call.threads);
  return KP_DONE;
}

size_t packed_bytes(const kp_call* call) { return DynamicWeights(*call).packed_bytes(); }

}  // namespace

constexpr kp_layout kDynamicLayout{sizeof(kp_layout), "words16", packed_bytes,
                                   entry<move_all<&DynamicWeights::pack_all>>,
                                   entry<move_all<&DynamicWeights::unpack_all>>};

DynamicWeights::DynamicWeights(const kp_call& call)
    : k(argument(call, kB).shape[0]),
      n(argument(call, kB).shape[1]),
      depth(round_up(k, kStep)),
      offset(argument(call, kB).dtype == KP_INT8 ? 128 : 0),
      b_(argument(call, kB)),
      packed_(static_cast<uint32_t*>(call.packed)) {}

void DynamicWeights::pack(Index column, Index columns, Index level, Index levels, uint32_t* to,
                          Index panel_step, int64_t* sums) const {
  const Index row_step = b_.strides[0], column_step = b_.strides[1], rows = std::min(levels, k - level);
  const uint8_t* from = data<uint8_t>(b_) + level * row_step + column * column_step;
  if (by_rows()) lines_from_rows(from, row_step, columns / kPanel, rows / 4, to, panel_step);
  for (Index left = 0; left < columns; left += kPanel, from += kPanel * column_step, to += panel_step) {
    const Index width = std::min(kPanel, columns - left);
    const Index lines = width == kPanel && (by_rows() || row_step == 1) ? rows / 4 : 0;
    if (!by_rows()) lines_from_columns(from, column_step, kPanel, lines, to);

    // What lies past the edges of `b` is written as `offset`, which flips to zero.
    uint8_t* bytes = reinterpret_cast<uint8_t*>(to);
    std::fill(bytes + lines * 4 * kPanel, bytes + levels * kPanel, offset);
    for (Index row = lines * 4; row < rows; ++row) {
      for (Index j = 0; j < width; ++j) bytes[byte_in_panel(row, j)] = from[row * row_step + j * column_step];
    }
    for (Index top = 0; top < levels; top += kBand)
      flip_and_sum(to + top / 4 * kPanel, std::min(kBand, levels - top) / 4, offset, sums + left);
  }
}

// Weights that use all their bits show that in the first line.
int DynamicWeights::find_lowest() const {
  const int inner = by_rows() ? 1 : 0;
  const Index length = b_.shape[inner], step = b_.strides[inner];
  const uint8_t flip = offset;
  uint8_t low = 255, high = 0;
  for (Index line = 0; line < b_.shape[1 - inner] && high - low <= 128; ++line) {
    const uint8_t* from = data<uint8_t>(b_) + line * b_.strides[1 - inner];
    for (Index i = 0; i < length; ++i) {
      const uint8_t value = from[i * step] ^ flip;
      low = std::min(low, value), high = std::max(high, value);
    }
  }
  return high - low <= 128 ? low : -1;
}

void DynamicWeights::pack_all(int threads) const {
  sums()[round_up(n, kPanel)] = find_lowest();
  std::fill_n(sums(), round_up(n, kPanel), 0);
  parallel_for(divide_up(n, kColumnsPerTask), threads, [&](Index task) {
    const Index column = task * kColumnsPerTask, panel_step = words().panel_step;
    for (Index level = 0; level < depth; level += kBand) {
      pack(column, std::min(kColumnsPerTask, n - column), level, std::min(kBand, depth - level),
           packed_ + column / kPanel * panel_step + level / 4 * kPanel, panel_step, sums() + column);
    }
  });
}

void DynamicWeights::unpack_all(int threads) const {
  parallel_for(divide_up(k, kBand), threads, [&](Index task) {
    for (Index column = 0; column < n; column += kPanel) {
      const uint8_t* panel = reinterpret_cast<const uint8_t*>(words().from(0, column).data);
      for (Index level = task * kBand; level < std::min(k, (task + 1) * kBand); ++level) {
        uint8_t* row = data<uint8_t>(b_) + level * b_.strides[0] + column * b_.strides[1];
        for (Index j = 0; j < std::min(kPanel, n - column); ++j)
          row[j * b_.strides[1]] = panel[byte_in_panel(level, j)] ^ offset;
      }
    }
  });
}

}  // namespace kp::quantized
