// Quantises activations, and packs them in the order in which the tiles read them. Included inside a target
// region, after unpack-inl.h.

// The k, within a k-unroll, of the element `index` of the unpacked planes of weights.
template <class Element, int kBits>
constexpr int source_of(int index) {
  constexpr int kFieldBits = Bundle<kBits>::kFieldBits, kElements = 4 / sizeof(Element),
                kInWord = 32 / kFieldBits;
  return index / kInWord * kInWord + index % kElements * kPlanes<Element, kFieldBits> +
         index % kInWord / kElements;
}

template <class Element, int kBits, int... kIndex>
KP_INLINE Bytes16 in_plane_order(Bytes16 bytes, std::integer_sequence<int, kIndex...>) {
  return __builtin_shufflevector(bytes, bytes, source_of<Element, kBits>(kIndex)...);
}

// A `Writer` stores one k-unroll of a row. This one has the layout of `Row`, in microkernels.h.
struct InGroups {
  template <class Elements>
  KP_INLINE static void write(const Row& row, Index unroll, const Elements& elements) {
    std::memcpy(row.to + unroll * row.group_rows * sizeof elements, &elements, sizeof elements);
  }
};

template <class Element, int kBits, class Writer = InGroups>
KP_INLINE void store_unroll(const Row& row, Index unroll, Bytes16 values) {
  typedef Element Elements __attribute__((vector_size(kUnroll * sizeof(Element))));
  const Bytes16 bytes = in_plane_order<Element, kBits>(values, std::make_integer_sequence<int, kUnroll>());
  Writer::write(row, unroll, __builtin_convertvector(bytes, Elements));
}

// Each lane's largest magnitude. They are compared as integers, which puts NaN above every number.
KP_INLINE Int largest_magnitudes(const float* values, Index unrolls) {
  Int largest = reinterpret_cast<Int>(absolute(Simd::load(values)));
  for (Index at = kLanes; at < unrolls * kUnroll; at += kLanes)
    largest = combine<Fold::kMax>(largest, reinterpret_cast<Int>(absolute(Simd::load(values + at))));
  return largest;
}

// Returns lanes that add up to minus the sum of the integers.
template <class Element, int kBits, class Writer = InGroups>
KP_INLINE Bits quantize_block(const Row& row, Index first, Index unrolls, float factor) {
  Bits negated{};
  for (Index unroll = first; unroll < first + unrolls; ++unroll) {
    Int values[kPerUnroll];
    KP_UNROLLED_FOR (int v = 0; v < kPerUnroll; ++v) {
      values[v] = integer_in(Simd::load(row.values + unroll * kUnroll + v * kLanes) * factor + kRounding);
      negated -= reinterpret_cast<Bits>(values[v]);
    }
    store_unroll<Element, kBits, Writer>(row, unroll, Simd::low_bytes(values));
  }
  return negated;
}

// For matmul_nbits, kLanes quantisation blocks at a time. A block with NaN or infinity gets a scale of NaN.
// One so small that 127 / amax overflows counts as zeros.
template <class Element, int kBits, class Writer = InGroups>
KP_INLINE void quantize_blocks_of(const Row row, Index unrolls, bool symmetric, BlockTerms* terms) {
  for (Index first = 0; first < row.unrolls; first += kLanes * unrolls) {
    const int count = static_cast<int>(std::min<Index>(kLanes, (row.unrolls - first) / unrolls));
    Int largest[kLanes];
    for (int i = 0; i < kLanes; ++i)
      largest[i] =
          i < count ? largest_magnitudes(row.values + (first + i * unrolls) * kUnroll, unrolls) : Int{};
    const Float amax = reinterpret_cast<Float>(fold_each<Fold::kMax>(largest)), quotients = 127 / amax;
    float factors[kLanes], scales[kLanes], sums[kLanes];
    Simd::store(factors, quotients <= __FLT_MAX__ ? quotients : Float{});
    Simd::store(scales, amax / 127 + (amax - amax));

    Bits parts[kLanes];
    for (int i = 0; i < kLanes; ++i)
      parts[i] = i < count
                     ? quantize_block<Element, kBits, Writer>(row, first + i * unrolls, unrolls, factors[i])
                     : Bits{};
    const Bits negated = fold_each<Fold::kSum>(parts);
    starts_from_zero_point(unrolls, symmetric) ? store_bits(sums, negated << (kBits - 1))
                                               : Simd::store(sums, to_float(negated));
    for (int i = 0; i < count; ++i, terms += row.group_rows) {
      terms->scale = scales[i];
      std::memcpy(&terms->start, &sums[i], sizeof sums[i]);
    }
  }
}

template <class Element, int kBits, class Writer = InGroups>
void quantize_blocks(const Row& row, Index block_unrolls, bool symmetric, BlockTerms* terms) {
  block_unrolls == 2 ? quantize_blocks_of<Element, kBits, Writer>(row, 2, symmetric, terms)
                     : quantize_blocks_of<Element, kBits, Writer>(row, block_unrolls, symmetric, terms);
}

inline Range range_with_zero(const float* values, Index unrolls) {
  Float lows[kPerUnroll] = {}, highs[kPerUnroll] = {};
  Int magnitudes{};
  for (Index unroll = 0; unroll < unrolls; ++unroll) {
    KP_UNROLLED_FOR (int v = 0; v < kPerUnroll; ++v) {
      const Float value = Simd::load(values + unroll * kUnroll + v * kLanes);
      lows[v] = lows[v] < value ? lows[v] : value;
      highs[v] = combine<Fold::kMax>(highs[v], value);
      magnitudes = combine<Fold::kMax>(magnitudes, reinterpret_cast<Int>(absolute(value)));
    }
  }
  KP_UNROLLED_FOR (int v = 1; v < kPerUnroll; ++v) {
    lows[0] = lows[0] < lows[v] ? lows[0] : lows[v];
    highs[0] = combine<Fold::kMax>(highs[0], highs[v]);
  }
  const float largest = reinterpret_cast<Float>(fold<Fold::kMax>(magnitudes))[0];
  return {-fold<Fold::kMax>(-lows[0])[0], largest == largest ? fold<Fold::kMax>(highs[0])[0] : largest};
}

// For dynamic_quantize_matmul. With kPaired it also finds the row's excess: see x86/paired_tiles-inl.h.
template <class Element, bool kPaired, class Writer = InGroups>
void quantize_row(const Row& given, Path path, RowTerms& terms) {
  const Row row = given;
  const float scale = terms.scale, zero = static_cast<float>(terms.zero);
  Bits sum{}, pairs{};
  for (Index unroll = 0; unroll < row.unrolls; ++unroll) {
    Int values[kPerUnroll];
    KP_UNROLLED_FOR (int v = 0; v < kPerUnroll; ++v) {
      const Float rounded = Simd::load(row.values + unroll * kUnroll + v * kLanes) / scale + kRounding;
      values[v] = integer_in(at_most(kRounding + 127, at_least(kRounding - 128, rounded + zero)));
      const Bits bits = reinterpret_cast<Bits>(values[v]);
      sum += bits;
      if (kPaired) pairs += bits * exchange<1>(bits, std::make_integer_sequence<int, kLanes>());
    }
    store_unroll<Element, 8, Writer>(row, unroll, Simd::low_bytes(values));
  }
  terms.sum += static_cast<int32_t>(fold<Fold::kSum>(sum)[0]) - row.unrolls * kUnroll * terms.zero;
  if (kPaired && path == Path::kBlocked) terms.excess += static_cast<int32_t>(fold<Fold::kSum>(pairs)[0]) / 2;
}

template <class Element, bool kPaired, class Writer = InGroups>
void pack_row(const uint8_t* from, uint8_t flip, const Row& given, RowTerms& terms) {
  using Halves = int16_t __attribute__((vector_size(16)));
  using Words = int32_t __attribute__((vector_size(16)));
  const auto both_halves = [](Halves halves) { return (Words(halves) << 16 >> 16) + (Words(halves) >> 16); };
  const Row row = given;
  Halves sums{};
  Words pairs{};
  for (Index unroll = 0; unroll < row.unrolls; ++unroll) {
    Bytes16 bytes;
    std::memcpy(&bytes, from + unroll * kUnroll, sizeof bytes);
    bytes ^= static_cast<int8_t>(flip);
    const Halves even = Halves(bytes) << 8 >> 8, odd = Halves(bytes) >> 8;
    sums += even + odd;
    if (kPaired) pairs += both_halves(even * odd);
    store_unroll<Element, 8, Writer>(row, unroll, bytes);
  }
  const Words parts = both_halves(sums);
  Words both =
      __builtin_shufflevector(parts, pairs, 0, 4, 1, 5) + __builtin_shufflevector(parts, pairs, 2, 6, 3, 7);
  both += __builtin_shufflevector(both, both, 2, 3, 0, 1);
  terms.sum += both[0] - row.unrolls * kUnroll * terms.zero;
  if (kPaired) terms.excess += both[1];
}
