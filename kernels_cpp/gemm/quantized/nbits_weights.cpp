#include "gemm/quantized/nbits_weights.h"

#include "gemm/quantized/transpose.h"

namespace kp::gemm::quantized {
namespace {

constexpr Index kCacheLine = 64;

}  // namespace

NbitsWeights::NbitsWeights(const kp_value& b, const kp_value& scales, const kp_value& zero_points, Index bits,
                           Index block_size, void* packed, bool of_layout)
    : n(b.shape[0]),
      blocks(b.shape[1]),
      bits(bits),
      block_size(block_size),
      stored_bits(bits == 5 && block_size < Bundle<5>::kDepth ? 6 : bits) {
  const auto section = [&](const kp_value& source, Index lines, Index element_bytes, Index lines_per_block) {
    if (source.kind != KP_ARRAY) return Section{};
    Section result{&source, lines, element_bytes, lines_per_block, of_layout || !source.data};
    if (!result.in_layout) return result;
    if (packed) result.packed = static_cast<char*>(packed) + packed_bytes_;
    packed_bytes_ += round_up(divide_up(n, kPanel) * result.panel_bytes(), kCacheLine);
    return result;
  };
  const Index words_per_block = block_size * stored_bits / 32;
  words_ = section(b, blocks * words_per_block, 4, words_per_block);
  scales_ = section(scales, blocks, of_layout || !scales.data ? bytes_of(scales.dtype) : 4, 1);
  // The padding of each row's last byte is kept too, so that unpacking gives back the same bytes.
  zeros_ = zero_points.dtype == KP_UINT8
               ? section(zero_points, divide_up(round_up(blocks * bits, 8), bits), 1, 1)
               : section(zero_points, blocks, 4, 1);
}

Index NbitsWeights::piece_bytes(const Section& section, Index block_count, Path path) const {
  if (!section.source || is_read_in_place(section, path)) return 0;
  return round_up(block_count * section.lines_per_block * kPanel * (section.element_bytes == 1 ? 1 : 4),
                  kCacheLine);
}

size_t NbitsWeights::scratch_bytes(Index columns, Index block_count, Path path) const {
  Index bytes = 0;
  for (const Section* section : {&words_, &scales_, &zeros_})
    bytes += piece_bytes(*section, block_count, path);
  return divide_up(columns, kPanel) * bytes;
}

Streams NbitsWeights::streams_from(Index column, Index k) const {
  const Index column_bytes = blocks * block_size / 8 * bits;
  return {data<uint8_t>(*words_.source) + column * column_bytes + k / 8 * bits, column_bytes,
          std::min(kPanel, n - column), bits};
}

// Writes some lines of the panel that starts at `column`, from the call's array.
void NbitsWeights::fill(const Section& section, Index column, Index line, Index lines,
                        const floats::Microkernels& floats, char* to) const {
  const kp_value& source = *section.source;
  const Index columns = std::min(kPanel, n - column), first = column * section.lines + line;
  if (&section == &words_) {
    uint32_t* const words = reinterpret_cast<uint32_t*>(to);
    if (8 % bits == 0)
      return lines_from_columns(data<uint8_t>(source) + first * 4, section.lines * 4, columns, lines, words);
    return bundles_from_streams(streams_from(column, line * 32 / stored_bits), lines * 32 / stored_bits,
                                stored_bits, words);
  }
  if (columns < kPanel) std::fill_n(to, lines * kPanel * section.element_bytes, 0);
  if (section.element_bytes == 4) {
    const Matrix from = Matrix{source.data, source.dtype, 1, section.lines}.offset(first);
    return floats.widen(from, lines, columns, {to, KP_FLOAT32, kPanel, floats.nr});
  }
  if (section.element_bytes == 2) {
    const uint16_t* const from = data<uint16_t>(source) + first;
    for (Index j = 0; j < columns; ++j) {
      for (Index i = 0; i < lines; ++i)
        reinterpret_cast<uint16_t*>(to)[i * kPanel + j] = from[j * section.lines + i];
    }
    return;
  }
  const Index row_bytes = divide_up(blocks * bits, 8);
  bytes_from_fields(data<uint8_t>(source) + column * row_bytes, row_bytes, columns, bits, line, lines,
                    reinterpret_cast<uint8_t*>(to));
}

WeightPanels NbitsWeights::weight_panels(Index column, Index columns, Index block, Index block_count,
                                         Path path, const floats::Microkernels& floats, char* scratch) const {
  const auto read = [&]<class T>(const Section& section, Lines<T>& lines) {
    const Index line = block * section.lines_per_block;
    if (is_read_in_place(section, path)) {
      lines = Lines<T>{reinterpret_cast<const T*>(section.packed), section.lines * kPanel}.from(line, column);
      return;
    }
    const Index piece = piece_bytes(section, block_count, path);
    lines = {reinterpret_cast<const T*>(scratch), piece / Index{sizeof(T)}};
    for (Index at = column; at < column + columns; at += kPanel, scratch += piece) {
      if (section.in_layout) {
        const Matrix panel{section.packed + at / kPanel * section.panel_bytes(), section.source->dtype,
                           kPanel, 1};
        floats.widen(panel.from(line, 0), block_count, kPanel, {scratch, KP_FLOAT32, kPanel, floats.nr});
      } else {
        fill(section, at, line, block_count * section.lines_per_block, floats, scratch);
      }
    }
  };
  WeightPanels weight_panels{.shared_zero = static_cast<float>(1 << (bits - 1)),
                             .has_bfloat16_scales = scales_.source->dtype == KP_BFLOAT16};
  read(words_, weight_panels.words);
  if (scales_.element_bytes == 2 && is_read_in_place(scales_, path)) {
    read(scales_, weight_panels.half_scales);
  } else {
    read(scales_, weight_panels.scales);
  }
  if (zeros_.element_bytes == 1) read(zeros_, weight_panels.integer_zeros);
  if (zeros_.element_bytes == 4) read(zeros_, weight_panels.float_zeros);
  return weight_panels;
}

Region NbitsWeights::source_of(Index column, Index columns, Index block, Index block_count) const {
  if (!words_.in_layout) return {};
  const Lines<uint32_t> all{reinterpret_cast<const uint32_t*>(words_.packed), words_.lines * kPanel};
  return region_of(all.from(block * words_.lines_per_block, column), block_count * words_.lines_per_block,
                   columns);
}

void NbitsWeights::pack_panel(Index column) const {
  for (const Section* section : {&words_, &scales_, &zeros_}) {
    if (!section->source) continue;
    fill(*section, column, 0, section->lines, floats::kPortable,
         section->packed + column / kPanel * section->panel_bytes());
  }
}

// Float zero points are written as float32, since that is the only type in which they are given for packing.
void NbitsWeights::unpack_panel(Index column) const {
  for (const Section* section : {&words_, &scales_, &zeros_}) {
    if (!section->source) continue;
    const char* panel = section->packed + column / kPanel * section->panel_bytes();
    if (section == &words_ && 8 % bits) {
      streams_from_bundles(reinterpret_cast<const uint32_t*>(panel), blocks * block_size, stored_bits,
                           streams_from(column, 0));
      continue;
    }
    const Index size = section->element_bytes,
                row_bytes = size == 1 ? divide_up(blocks * bits, 8) : section->lines * size;
    for (Index j = 0; j < std::min(kPanel, n - column); ++j) {
      uint8_t* row = data<uint8_t>(*section->source) + (column + j) * row_bytes;
      if (size == 1) std::fill_n(row, row_bytes, 0);
      for (Index line = 0; line < section->lines; ++line) {
        const char* const element = panel + (line * kPanel + j) * size;
        if (size == 4) std::memcpy(row + line * 4, element, 4);
        if (size == 2) std::memcpy(row + line * 2, element, 2);
        if (size == 1) add_field(row, row_bytes, line * bits, static_cast<uint8_t>(*element));
      }
    }
  }
}

}  // namespace kp::gemm::quantized
