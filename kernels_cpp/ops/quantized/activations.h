// Activations from float32 to integers, in the order in which tiles read them. Included inside a target
// region, after unpack.h.

// Which value of a step meets the element `index` of the planes.
template <class Element, int kBits>
constexpr int source_of(int index) {
  constexpr int kElements = 4 / sizeof(Element), kInWord = 32 / kBits;
  return index / kInWord * kInWord + index % kElements * kPlanes<Element, kBits> +
         index % kInWord / kElements;
}

template <class Element, int kBits, int... kIndex>
KP_INLINE Bytes16 in_plane_order(Bytes16 bytes, std::integer_sequence<int, kIndex...>) {
  return __builtin_shufflevector(bytes, bytes, source_of<Element, kBits>(kIndex)...);
}

// A `Writer` puts a step in its place. This one's is that of micro.h.
struct InGroups {
  template <class Elements>
  KP_INLINE static void write(const Row& row, Index step, const Elements& elements) {
    std::memcpy(row.to + step * row.group_rows * sizeof elements, &elements, sizeof elements);
  }
};

template <class Element, int kBits, class Writer = InGroups>
KP_INLINE void store_step(const Row& row, Index step, Bytes16 values) {
  typedef Element Elements __attribute__((vector_size(kStep * sizeof(Element))));
  const Bytes16 bytes = in_plane_order<Element, kBits>(values, std::make_integer_sequence<int, kStep>());
  Writer::write(row, step, __builtin_convertvector(bytes, Elements));
}

// As bits, since those put NaN above every number.
KP_INLINE Int largest_magnitudes(const float* values, Index steps) {
  Int largest = reinterpret_cast<Int>(absolute(Simd::load(values)));
  for (Index at = kLanes; at < steps * kStep; at += kLanes)
    largest = combine<Fold::kMax>(largest, reinterpret_cast<Int>(absolute(Simd::load(values + at))));
  return largest;
}

// Returns the integers' sum, negated, in parts.
template <class Element, int kBits, class Writer = InGroups>
KP_INLINE Bits quantize_block(const Row& row, Index first, Index steps, float factor) {
  Bits negated{};
  for (Index step = first; step < first + steps; ++step) {
    Int values[kPerStep];
    KP_UNROLLED_FOR (int v = 0; v < kPerStep; ++v) {
      values[v] = integer_in(Simd::load(row.values + step * kStep + v * kLanes) * factor + kRounding);
      negated -= reinterpret_cast<Bits>(values[v]);
    }
    store_step<Element, kBits, Writer>(row, step, Simd::low_bytes(values));
  }
  return negated;
}

// matmul_nbits, kLanes blocks at a time. A block with NaN or infinity gets a scale of NaN. One so small that
// 127 / amax overflows counts as zeros.
template <class Element, int kBits, class Writer = InGroups>
KP_INLINE void quantize_blocks_of(const Row row, Index steps, bool symmetric, BlockTerms* terms) {
  for (Index first = 0; first < row.steps; first += kLanes * steps) {
    const int count = static_cast<int>(std::min<Index>(kLanes, (row.steps - first) / steps));
    Int largest[kLanes];
    for (int i = 0; i < kLanes; ++i)
      largest[i] = i < count ? largest_magnitudes(row.values + (first + i * steps) * kStep, steps) : Int{};
    const Float amax = reinterpret_cast<Float>(fold_each<Fold::kMax>(largest)), quotients = 127 / amax;
    float factors[kLanes], scales[kLanes], sums[kLanes];
    Simd::store(factors, quotients <= __FLT_MAX__ ? quotients : Float{});
    Simd::store(scales, amax / 127 + (amax - amax));

    Bits parts[kLanes];
    for (int i = 0; i < kLanes; ++i)
      parts[i] = i < count ? quantize_block<Element, kBits, Writer>(row, first + i * steps, steps, factors[i])
                           : Bits{};
    const Bits negated = fold_each<Fold::kSum>(parts);
    starts_from_middle(steps, symmetric) ? store_bits(sums, negated << (kBits - 1))
                                         : Simd::store(sums, to_float(negated));
    for (int i = 0; i < count; ++i, terms += row.group_rows) {
      terms->scale = scales[i];
      std::memcpy(&terms->start, &sums[i], sizeof sums[i]);
    }
  }
}

template <class Element, int kBits, class Writer = InGroups>
void quantize_blocks(const Row& row, Index block_steps, bool symmetric, BlockTerms* terms) {
  block_steps == 2 ? quantize_blocks_of<Element, kBits, Writer>(row, 2, symmetric, terms)
                   : quantize_blocks_of<Element, kBits, Writer>(row, block_steps, symmetric, terms);
}

inline Range range_with_zero(const float* values, Index steps) {
  Float lows[kPerStep] = {}, highs[kPerStep] = {};
  Int magnitudes{};
  for (Index step = 0; step < steps; ++step) {
    KP_UNROLLED_FOR (int v = 0; v < kPerStep; ++v) {
      const Float value = Simd::load(values + step * kStep + v * kLanes);
      lows[v] = lows[v] < value ? lows[v] : value;
      highs[v] = combine<Fold::kMax>(highs[v], value);
      magnitudes = combine<Fold::kMax>(magnitudes, reinterpret_cast<Int>(absolute(value)));
    }
  }
  KP_UNROLLED_FOR (int v = 1; v < kPerStep; ++v) {
    lows[0] = lows[0] < lows[v] ? lows[0] : lows[v];
    highs[0] = combine<Fold::kMax>(highs[0], highs[v]);
  }
  const float largest = reinterpret_cast<Float>(fold<Fold::kMax>(magnitudes))[0];
  return {-fold<Fold::kMax>(-lows[0])[0], largest == largest ? fold<Fold::kMax>(highs[0])[0] : largest};
}

// dynamic_quantize_matmul. See paired_tiles.h for the excess.
template <class Element, bool kPaired, class Writer = InGroups>
void quantize_row(const Row& given, Path path, RowTerms& terms) {
  const Row row = given;
  const float scale = terms.scale, zero = static_cast<float>(terms.zero);
  Bits sum{}, pairs{};
  for (Index step = 0; step < row.steps; ++step) {
    Int values[kPerStep];
    KP_UNROLLED_FOR (int v = 0; v < kPerStep; ++v) {
      const Float rounded = Simd::load(row.values + step * kStep + v * kLanes) / scale + kRounding;
      values[v] = integer_in(at_most(kRounding + 127, at_least(kRounding - 128, rounded + zero)));
      const Bits bits = reinterpret_cast<Bits>(values[v]);
      sum += bits;
      if (kPaired) pairs += bits * exchange<1>(bits, std::make_integer_sequence<int, kLanes>());
    }
    store_step<Element, 8, Writer>(row, step, Simd::low_bytes(values));
  }
  terms.sum += static_cast<int32_t>(fold<Fold::kSum>(sum)[0]) - row.steps * kStep * terms.zero;
  if (kPaired && path == Path::kBlocked) terms.excess += static_cast<int32_t>(fold<Fold::kSum>(pairs)[0]) / 2;
}

template <class Element, bool kPaired, class Writer = InGroups>
void arrange_row(const uint8_t* from, uint8_t flip, const Row& given, RowTerms& terms) {
  using Halves = int16_t __attribute__((vector_size(16)));
  using Words = int32_t __attribute__((vector_size(16)));
  const auto both_halves = [](Halves halves) { return (Words(halves) << 16 >> 16) + (Words(halves) >> 16); };
  const Row row = given;
  Halves sums{};
  Words pairs{};
  for (Index step = 0; step < row.steps; ++step) {
    Bytes16 bytes;
    std::memcpy(&bytes, from + step * kStep, sizeof bytes);
    bytes ^= static_cast<int8_t>(flip);
    const Halves even = Halves(bytes) << 8 >> 8, odd = Halves(bytes) >> 8;
    sums += even + odd;
    if (kPaired) pairs += both_halves(even * odd);
    store_step<Element, 8, Writer>(row, step, bytes);
  }
  const Words parts = both_halves(sums);
  Words both =
      __builtin_shufflevector(parts, pairs, 0, 4, 1, 5) + __builtin_shufflevector(parts, pairs, 2, 6, 3, 7);
  both += __builtin_shufflevector(both, both, 2, 3, 0, 1);
  terms.sum += both[0] - row.steps * kStep * terms.zero;
  if (kPaired) terms.excess += both[1];
}
