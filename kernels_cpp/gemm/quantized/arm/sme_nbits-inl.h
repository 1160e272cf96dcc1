// matmul_nbits with SME2. Included inside a target region, after sme_tiles-inl.h.

// Loads weights of 2 or 4 bits. LUTI2 or LUTI4 expands a line into bytes, column after column, and unzipping
// the words then puts one column in each lane.
template <int kBits>
struct Fields {
  static constexpr Index kLines = kBits / 2;

  KP_STREAMING_INLINE static svuint8_t load_line(const uint32_t* from) KP_STREAMING {
    return svreinterpret_u8(svld1(lanes_from(0, kPanel), from));
  }

  KP_STREAMING_INLINE static svuint8x4_t load(const uint32_t* from) KP_WEIGHTS_STREAMING {
    if constexpr (kBits == 2) {
      return svreinterpret_u8(svuzp(svreinterpret_u32(svluti2_lane_zt_u8_x4(0, load_line(from), 0))));
    } else {
      const svuint32x2_t first = svuzp(svreinterpret_u32(svluti4_lane_zt_u8_x2(0, load_line(from), 0)));
      const svuint32x2_t second =
          svuzp(svreinterpret_u32(svluti4_lane_zt_u8_x2(0, load_line(from + kPanel), 0)));
      return svreinterpret_u8(
          svcreate4(svget2(first, 0), svget2(first, 1), svget2(second, 0), svget2(second, 1)));
    }
  }
};

constexpr uint32_t kIdentity[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

template <class T>
KP_STREAMING_INLINE const T* line_at(const Lines<T>& lines, const Block& block, Index line,
                                     Index column) KP_STREAMING {
  return vector_at(lines.data, lines.panel_stride, column, block.panels * kPanel) + line * kPanel;
}

KP_STREAMING_INLINE svfloat32_t load_zeros(const Block& block, Index line, Index column) KP_STREAMING {
  const svbool_t lanes = lanes_from(0, kPanel);
  if (block.b.integer_zeros.data)
    return svcvt_f32_x(lanes, svld1ub_u32(lanes, line_at(block.b.integer_zeros, block, line, column)));
  if (block.b.float_zeros.data) return svld1(lanes, line_at(block.b.float_zeros, block, line, column));
  return svdup_f32(block.b.shared_zero);
}

KP_STREAMING_INLINE svfloat32_t load_scales(const Block& block, Index line, Index column) KP_STREAMING {
  const svbool_t lanes = lanes_from(0, kPanel);
  if (block.b.scales.data) return svld1(lanes, line_at(block.b.scales, block, line, column));
  const svuint32_t bits = svld1uh_u32(lanes, line_at(block.b.half_scales, block, line, column));
  if (block.b.has_bfloat16_scales) return svreinterpret_f32(svlsl_x(lanes, bits, 16));
  return svcvt_f32_x(lanes, svreinterpret_f16(bits));
}

// The tile's float accumulators. The integer ones fill ZA, so these are in memory.
struct Totals {
  float values[kPanel][4][kPanel];

  KP_STREAMING_INLINE svfloat32_t get(Index row, int vector, bool any) const KP_STREAMING {
    return any ? svld1(lanes_from(0, kPanel), values[row][vector]) : svdup_f32(0);
  }

  KP_STREAMING_INLINE void add(Index row, int vector, bool any, svfloat32_t sums, svfloat32_t zeros,
                               svfloat32_t scales, const BlockTerms& terms) KP_STREAMING {
    const svbool_t lanes = lanes_from(0, kPanel);
    const svfloat32_t exact = svmla_x(lanes, sums, zeros, terms.minus_sum);
    svst1(lanes, values[row][vector],
          svmla_x(lanes, get(row, vector, any), exact, svmul_x(lanes, scales, terms.scale)));
  }
};

KP_STREAMING_INLINE void store_floats(const Block& block, svfloat32_t sums, Index row,
                                      Index column) KP_STREAMING {
  if (column >= block.panels * kPanel) return;
  const svbool_t lanes = lanes_from(0, kPanel);
  if (const float* addend = static_cast<const float*>(block.addend))
    sums = svadd_x(lanes, sums, svld1(lanes, addend + row * block.addend_stride + column));
  svst1(lanes, static_cast<float*>(block.c) + row * block.c_stride + column, sums);
}

template <Index kGroup, class Weights>
KP_STREAMING_INLINE void nbits_tile(const Block& block, Index row, Index rows,
                                    Index column) KP_WEIGHTS_STREAMING {
  const Index lanes = lanes_in_use(), unrolls = block.block_unrolls, count = block.unrolls / unrolls;
  GroupPlace<kGroup> group;
  TileWords words;
  [[clang::uninitialized]] Totals totals;  // or a hardened build would call memset
  group.find(block, row), words.start(block, column);
  const uint32_t* a = reinterpret_cast<const uint32_t*>(block.a) + 4 * group.offset(row, block.unrolls);
  const BlockTerms* terms = block.block_terms + group.offset(row, count);
  for (Index line = 0; line < count; ++line, terms += group.rows) {
    if (kGroup > 1) sum_outer_products<Weights>(a, rows, group.rows, words, unrolls);
#define KP_LOAD(j)                                                          \
  const svfloat32_t zeros##j = load_zeros(block, line, column + j * lanes); \
  const svfloat32_t scales##j = load_scales(block, line, column + j * lanes);
    KP_FOUR_TIMES(KP_LOAD)
#undef KP_LOAD
    for (Index r = 0; r < rows; ++r) {
      // Row r of the four 32-bit tiles is rows 4r to 4r + 3 of ZA as a whole.
      const svfloat32x4_t sums =
          svcvt_f32(kGroup > 1 ? svreinterpret_s32(svread_hor_za8_s8_vg4(0, in_register(4 * r)))
                               : sum_dots<Weights>(a, words, unrolls));
#define KP_ADD(j) totals.add(r, j, line > 0, svget4(sums, j), zeros##j, scales##j, terms[r]);
      KP_FOUR_TIMES(KP_ADD)
#undef KP_ADD
    }
  }
  for (Index r = 0; r < rows; ++r) {
    for (int j = 0; j < 4; ++j) store_floats(block, totals.get(r, j, count > 0), row + r, column + j * lanes);
  }
}

template <Index kGroup, int kBits>
void nbits_tiles(const Block& block) KP_WEIGHTS_STREAMING {
  const Index height = smaller(kGroup, lanes_in_use());
  svldr_zt(0, kIdentity);
  for (Index column = 0; column < block.panels * kPanel; column += 4 * lanes_in_use()) {
    for (Index row = 0; row < block.rows; row += height) {
      const Index rows = smaller(height, block.rows - row);
      if constexpr (kBits < 8) {
        nbits_tile<kGroup, Fields<kBits>>(block, row, rows, column);
      } else {
        svcntw() == kPanel ? nbits_tile<kGroup, Bytes<true>>(block, row, rows, column)
                           : nbits_tile<kGroup, Bytes<false>>(block, row, rows, column);
      }
    }
  }
}
