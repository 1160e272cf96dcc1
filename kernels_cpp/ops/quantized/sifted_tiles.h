// dynamic_quantize_matmul on VPMADDUBSW, exactly, for any weights. Included inside a target region,
// after x86_dots.h.
//
// Products of weights up to 255 add up in 16 bits if the positive activations among them come to at most 127,
// and the negative ones too. Most of a row lies near its mean, so around that, four activations nearly always
// do. What does not fit is sifted out into a short list, which the tile adds afterwards. That takes three
// multiplications for two vectors of bytes, where widening takes four.
//
// A row has two bytes for each level. A group's first half has the bytes that fit, as in micro.h, and its
// second has each row's list.

// Four levels of a row, and how far into a panel their weights are. A list starts with its length.
struct Leftover {
  uint32_t offset, values;
};

// How far each activation lies on one side of the centre, as unsigned bytes.
struct Distances {
  __m256i left;

  // Takes as much as fits beside the earlier ones of its two, or of its four: two of each of two lines.
  template <int kTogether>
  KP_INLINE __m256i take() {
    __m256i room = _mm256_subs_epu8(_mm256_set1_epi8(127), _mm256_slli_epi16(left, 8));
    if constexpr (kTogether == 4) {
      const __m256i earlier = _mm256_slli_epi64(left, 32);
      const __m256i swapped = _mm256_slli_epi16(earlier, 8) | _mm256_srli_epi16(earlier, 8);
      room = _mm256_subs_epu8(_mm256_subs_epu8(room, earlier), swapped);
    }
    const __m256i taken = _mm256_min_epu8(left, room);
    left = _mm256_sub_epi8(left, taken);
    return taken;
  }
};

class Sieve {
 public:
  static constexpr Index kSteps = 16;  // at a time, so that a word has a bit for each line

  KP_INLINE explicit Sieve(const Row& row)
      : fitting_(row.to - row.in_group * kStep),
        step_(row.group_rows * kStep),
        list_(reinterpret_cast<Leftover*>(fitting_ - row.in_group * kStep +
                                          (row.group_rows + row.in_group) * row.steps * kStep)),
        next_(list_ + 1),
        end_(list_ + row.steps * kStep / sizeof(Leftover)) {}

  // `bytes` has the steps from `first` on, less 128, and may be read one step further. False if the list is
  // full.
  KP_INLINE bool sift(const int8_t* bytes, Index first, Index steps, int8_t centre) {
    Distances above[kSteps / 2], below[kSteps / 2];
    const __m256i middle = _mm256_set1_epi8(static_cast<char>(centre ^ 0x80));
    const Index vectors = divide_up(steps, 2);
    for (Index v = 0; v < vectors; ++v) {
      const bool whole = 2 * v + 1 < steps;
      __m256i values =
          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes) + v) ^ _mm256_set1_epi8(-128);
      if (!whole) values = _mm256_blend_epi32(values, middle, 0xF0);
      above[v] = {_mm256_subs_epu8(values, middle)}, below[v] = {_mm256_subs_epu8(middle, values)};
      const __m256i fitting = _mm256_sub_epi8(above[v].take<4>(), below[v].take<4>());
      __m128i* const to = reinterpret_cast<__m128i*>(fitting_ + (first + 2 * v) * step_);
      _mm_storeu_si128(to, _mm256_castsi256_si128(fitting));
      if (whole) _mm_storeu_si128(to + step_ / kStep, _mm256_extracti128_si256(fitting, 1));
    }
    // Nearly always, one turn takes all that is left.
    for (bool more = true; more;) {
      uint32_t lines[kSteps * kStep / 4];
      uint64_t needed = 0;
      __m256i left = _mm256_setzero_si256();
      for (Index v = 0; v < vectors; ++v) {
        const __m256i values = _mm256_sub_epi8(above[v].take<2>(), below[v].take<2>());
        std::memcpy(lines + v * kLines, &values, sizeof values);
        const int empty = _mm256_movemask_ps(__m256(_mm256_cmpeq_epi32(values, _mm256_setzero_si256())));
        needed |= uint64_t(empty ^ 0xFF) << v * kLines;
        left |= above[v].left | below[v].left;
      }
      for (; needed; needed &= needed - 1) {
        if (next_ == end_) return false;
        const int line = std::countr_zero(needed);
        *next_++ = {static_cast<uint32_t>((first * kStep / 4 + line) * kPanel), lines[line]};
      }
      more = !_mm256_testz_si256(left, left);
    }
    return true;
  }

  KP_INLINE void close() { list_->offset = static_cast<uint32_t>(next_ - list_ - 1); }

 private:
  static constexpr int kLines = sizeof(__m256i) / 4;

  char* const fitting_;
  const Index step_;
  Leftover *const list_, *next_, *const end_;
};

void quantize_and_sift(const Row& row, Path path, RowTerms& terms) {
  constexpr Index kAtOnce = 4 * Sieve::kSteps;
  Sieve sieve(row);
  int8_t bytes[(kAtOnce + 1) * kStep];
  for (Index first = 0; first < row.steps; first += kAtOnce) {
    const Index steps = std::min(kAtOnce, row.steps - first);
    quantize_row<int8_t, false>({row.values + first * kStep, steps, reinterpret_cast<char*>(bytes), 1, 0},
                                path, terms);
    std::memset(bytes + steps * kStep, 0, kStep);
    // Any centre is right. The mean of the row's first part is good enough.
    if (!std::exchange(terms.centred, true))
      terms.centre =
          static_cast<int8_t>(terms.zero + static_cast<int32_t>(terms.sum) / int32_t(steps * kStep));
    for (Index done = 0; done < steps; done += Sieve::kSteps) {
      if (!sieve.sift(bytes + done * kStep, first + done, std::min(Sieve::kSteps, steps - done),
                      terms.centre))
        return void(terms.crowded = true);
    }
  }
  sieve.close();
}

struct SiftedTile : DynamicTile<SmallBytes> {
  // Two lines of one row by two vectors. The tile needs all the registers, and gcc would spill some.
  KP_INLINE static void add_two_lines(Bits* sums, const Bits (&weights)[2][2], const uint32_t* a) {
    Bits left, right, upper, lower;
    asm volatile(
        "vbroadcastss %[a0], %[right]\n\t"
        "vbroadcastss %[a1], %[lower]\n\t"
        "vpmaddubsw %[right], %[w00], %[left]\n\t"
        "vpmaddubsw %[lower], %[w10], %[upper]\n\t"
        "vpmaddubsw %[right], %[w01], %[right]\n\t"
        "vpaddw %[upper], %[left], %[left]\n\t"
        "vpmaddubsw %[lower], %[w11], %[lower]\n\t"
        "vpmaddwd %[ones], %[left], %[left]\n\t"
        "vpaddw %[lower], %[right], %[right]\n\t"
        "vpmaddwd %[ones], %[right], %[right]\n\t"
        "vpaddd %[left], %[s0], %[s0]\n\t"
        "vpaddd %[right], %[s1], %[s1]"
        : [s0] "+v"(sums[0]), [s1] "+v"(sums[1]), [left] "=&v"(left), [right] "=&v"(right),
          [upper] "=&v"(upper), [lower] "=&v"(lower)
        : [w00] "v"(weights[0][0]), [w01] "v"(weights[0][1]), [w10] "v"(weights[1][0]),
          [w11] "v"(weights[1][1]), [a0] "m"(a[0]), [a1] "m"(a[1]), [ones] "m"(kOnes));
  }

  // The same for one vector.
  KP_INLINE static void add_two_lines(Bits& sum, const Bits (&weights)[2], const uint32_t* a) {
    const Bits upper = SmallBytes::product(weights[0], broadcast_bits(a));
    const Bits lower = SmallBytes::product(weights[1], broadcast_bits(a + 1));
    sum = Simd::in_order(sum + SmallBytes::total(SmallBytes::add(upper, lower)));
  }

  // With a loop over the vectors inside it, gcc would unroll the one over the list 32 times.
  template <int Panels, int... kVector>
  KP_INLINE static void add_leftovers(Bits* sums, const Cursor<uint32_t, Panels>& words, const Leftover* list,
                                      std::integer_sequence<int, kVector...>) {
    Bits row[] = {sums[kVector]...};
    for (const Leftover *next = list + 1, *end = next + list->offset; next != end; ++next) {
      const Bits values = broadcast_bits(&next->values);
      ((row[kVector] +=
        SmallBytes::total(SmallBytes::product(load_bits(words.vector(kVector) + next->offset), values))),
       ...);
    }
    ((sums[kVector] = row[kVector]), ...);
  }

  template <int Panels>
  [[gnu::noinline]] static void finish(const Block& block, const Place& place, const char* lists, Bits* sums,
                                       int rows) {
    constexpr int kVectors = Panels * kPerPanel;
    const Cursor<uint32_t, Panels> words(place.b.words);
    for (int r = 0; r < rows; ++r, lists += block.steps * kStep) {
      add_leftovers(sums + r * kVectors, words, reinterpret_cast<const Leftover*>(lists),
                    std::make_integer_sequence<int, kVectors>());
    }
    store<kVectors>(block, place, sums, rows);
  }

  // The depth is not zero.
  template <int Rows, int Panels, class Reader>
  [[gnu::noinline]] static void run(const Block& block, const Place& place, Reader reader) {
    constexpr int kVectors = Panels * kPerPanel;
    const char* a = group_at<int16_t>(block, place.row);
    Cursor<uint32_t, Panels> words(place.b.words);
    Bits sums[Rows][kVectors];
    KP_FOR_TILE (r, Rows, v, kVectors) sums[r][v] = Bits{};
    Index steps = block.steps;
    do {
      reader.at_step();
      KP_UNROLLED_FOR (int line = 0; line < kStep / 4; line += 2) {
        KP_UNROLLED_FOR (int v = 0; v < kVectors; v += kPerPanel) {
          KP_UNROLLED_FOR (int i = 0; i < 2; ++i) reader.at_line(words.vector(v, line + i));
        }
        KP_UNROLLED_FOR (int v = 0; v + 1 < kVectors; v += 2) {
          Bits weights[2][2];
          KP_FOR_TILE (i, 2, j, 2) weights[i][j] = Simd::in_order(load_bits(words.vector(v + j, line + i)));
          KP_UNROLLED_FOR (int r = 0; r < Rows; ++r)
            add_two_lines(&sums[r][v], weights, reinterpret_cast<const uint32_t*>(a + r * kStep) + line);
        }
        if constexpr (constexpr int v = kVectors - 1; v % 2 == 0) {
          const Bits weights[] = {load_bits(words.vector(v, line)), load_bits(words.vector(v, line + 1))};
          KP_UNROLLED_FOR (int r = 0; r < Rows; ++r)
            add_two_lines(sums[r][v], weights, reinterpret_cast<const uint32_t*>(a + r * kStep) + line);
        }
      }
      keep_in_register(a += Rows * kStep);
      words.advance(kStep / 4);
    } while (--steps);
    Bits spilled[Rows * kVectors];
    KP_FOR_TILE (r, Rows, v, kVectors) spilled[r * kVectors + v] = sums[r][v];
    finish<Panels>(block, place, a, spilled, Rows);
  }
};
