// The outlier split: dynamic_quantize_matmul on VPMADDUBSW, exact for any weights. Included inside a target
// region, after dots-inl.h.
//
// Products with weights of up to 255 can be added in 16 bits if their positive activations total at most 127,
// and their negative ones at least -127. Most of a row lies near its mean, so once a centre near that is
// subtracted, four activations nearly always qualify. Whatever does not fit is split off into a short list of
// outliers, which the tile adds afterwards. That takes three multiplications for two vectors of bytes, where
// widening to 16 bits takes four.
//
// A packed row has three bytes for each k. The first third of a row group has the inliers, in the layout of
// `Row`. The rest has each row's list, with room for an entry for each line. That is twice as many as the
// split is good for, so one widely spread row does not stop it for the others.

constexpr Index kListBytes = 2 * kUnroll, kSplitBytes = 3;  // for each k-unroll; for each k

// An entry of a list: what was split off four consecutive activations, and the offset of their line of
// weights in a panel. The first entry holds only the list's length, in `offset`.
struct Outliers {
  uint32_t offset, values;
};

// Each activation's distance from the centre, on one side of it, as an unsigned byte.
struct Distances {
  __m256i left;

  // Takes as much of each distance as keeps the total of its group within 127, earlier members first. A group
  // is the two bytes that VPMADDUBSW adds, or with kTogether = 4, those of two consecutive lines.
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

class OutlierSplitter {
 public:
  static constexpr Index kUnrolls = 16;  // at a time, so that a 64-bit mask has a bit for each line

  KP_INLINE explicit OutlierSplitter(const Row& row)
      : inliers_(row.to - row.in_group * kListBytes),
        stride_(row.group_rows * kUnroll),
        list_(reinterpret_cast<Outliers*>(inliers_ - row.in_group * kUnroll +
                                          row.unrolls * (stride_ + row.in_group * kListBytes))),
        next_(list_ + 1),
        end_(list_ + row.unrolls * kListBytes / sizeof(Outliers)) {}

  // `bytes` has the k-unrolls from `first` on, minus 128, and must be readable for one more. Returns false if
  // the list is full.
  KP_INLINE bool split(const int8_t* bytes, Index first, Index unrolls, int8_t centre) {
    Distances above[kUnrolls / 2], below[kUnrolls / 2];
    const __m256i middle = _mm256_set1_epi8(static_cast<char>(centre ^ 0x80));
    const Index vectors = divide_up(unrolls, 2);
    for (Index v = 0; v < vectors; ++v) {
      const bool whole = 2 * v + 1 < unrolls;
      __m256i values =
          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes) + v) ^ _mm256_set1_epi8(-128);
      if (!whole) values = _mm256_blend_epi32(values, middle, 0xF0);
      above[v] = {_mm256_subs_epu8(values, middle)}, below[v] = {_mm256_subs_epu8(middle, values)};
      const __m256i inliers = _mm256_sub_epi8(above[v].take<4>(), below[v].take<4>());
      __m128i* const to = reinterpret_cast<__m128i*>(inliers_ + (first + 2 * v) * stride_);
      _mm_storeu_si128(to, _mm256_castsi256_si128(inliers));
      if (whole) _mm_storeu_si128(to + stride_ / kUnroll, _mm256_extracti128_si256(inliers, 1));
    }
    // One round nearly always takes all the remainders.
    for (bool more = true; more;) {
      uint32_t lines[kUnrolls * kUnroll / 4];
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
        *next_++ = {static_cast<uint32_t>((first * kUnroll / 4 + line) * kPanel), lines[line]};
      }
      more = !_mm256_testz_si256(left, left);
    }
    return true;
  }

  // Returns the length of the list.
  KP_INLINE int32_t close() { return list_->offset = static_cast<uint32_t>(next_ - list_ - 1); }

 private:
  static constexpr int kLines = sizeof(__m256i) / 4;

  char* const inliers_;
  const Index stride_;
  Outliers *const list_, *next_, *const end_;
};

void quantize_and_split(const Row& row, Path path, RowTerms& terms) {
  constexpr Index kAtOnce = 4 * OutlierSplitter::kUnrolls;
  OutlierSplitter splitter(row);
  int8_t bytes[(kAtOnce + 1) * kUnroll];
  for (Index first = 0; first < row.unrolls; first += kAtOnce) {
    const Index unrolls = std::min(kAtOnce, row.unrolls - first);
    quantize_row<int8_t, false>({row.values + first * kUnroll, unrolls, reinterpret_cast<char*>(bytes), 1, 0},
                                path, terms);
    std::memset(bytes + unrolls * kUnroll, 0, kUnroll);
    // Any centre gives the exact result. The mean of the row's first part leaves few enough outliers.
    if (!std::exchange(terms.centred, true))
      terms.centre =
          static_cast<int8_t>(terms.zero + static_cast<int32_t>(terms.sum) / int32_t(unrolls * kUnroll));
    for (Index done = 0; done < unrolls; done += OutlierSplitter::kUnrolls) {
      if (!splitter.split(bytes + done * kUnroll, first + done,
                          std::min(OutlierSplitter::kUnrolls, unrolls - done), terms.centre))
        return void(terms.overflowed = true);
    }
  }
  terms.outliers += splitter.close();
}

struct OutlierSplitTile : DynamicTile<SmallBytes> {
  // Accumulates two lines, for one row by two vectors. In assembly, since the tile needs every register and
  // gcc would spill.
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

  // The vectors are a parameter pack: given an inner loop over them, gcc would unroll the loop over the list
  // 32 times.
  template <int Panels, int... kVector>
  KP_INLINE static void add_outliers(Bits* sums, const Cursor<uint32_t, Panels>& words, const Outliers* list,
                                     std::integer_sequence<int, kVector...>) {
    Bits row[] = {sums[kVector]...};
    for (const Outliers *next = list + 1, *end = next + list->offset; next != end; ++next) {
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
    for (int r = 0; r < rows; ++r, lists += block.unrolls * kListBytes) {
      add_outliers(sums + r * kVectors, words, reinterpret_cast<const Outliers*>(lists),
                   std::make_integer_sequence<int, kVectors>());
    }
    store<kVectors>(block, place, sums, rows);
  }

  // `block.unrolls` must not be zero.
  template <int Rows, int Panels, class Reader>
  [[gnu::noinline]] static void run(const Block& block, const Place& place, const Reader& given) {
    Reader reader = given;
    constexpr int kVectors = Panels * kPerPanel;
    const char* a = group_at<char[kSplitBytes]>(block, place.row);
    Cursor<uint32_t, Panels> words(place.b.words);
    Bits sums[Rows][kVectors];
    KP_FOR_TILE (r, Rows, v, kVectors) sums[r][v] = Bits{};
    Index unrolls = block.unrolls;
    do {
      reader.at_unroll();
      KP_UNROLLED_FOR (int line = 0; line < kUnroll / 4; line += 2) {
        KP_UNROLLED_FOR (int v = 0; v < kVectors; v += kPerPanel) {
          KP_UNROLLED_FOR (int i = 0; i < 2; ++i) reader.at_line(words.vector(v, line + i));
        }
        KP_UNROLLED_FOR (int v = 0; v + 1 < kVectors; v += 2) {
          Bits weights[2][2];
          KP_FOR_TILE (i, 2, j, 2) weights[i][j] = Simd::in_order(load_bits(words.vector(v + j, line + i)));
          KP_UNROLLED_FOR (int r = 0; r < Rows; ++r)
            add_two_lines(&sums[r][v], weights, reinterpret_cast<const uint32_t*>(a + r * kUnroll) + line);
        }
        if constexpr (constexpr int v = kVectors - 1; v % 2 == 0) {
          const Bits weights[] = {load_bits(words.vector(v, line)), load_bits(words.vector(v, line + 1))};
          KP_UNROLLED_FOR (int r = 0; r < Rows; ++r)
            add_two_lines(sums[r][v], weights, reinterpret_cast<const uint32_t*>(a + r * kUnroll) + line);
        }
      }
      keep_in_register(a += Rows * kUnroll);
      words.advance(kUnroll / 4);
    } while (--unrolls);
    Bits spilled[Rows * kVectors];
    KP_FOR_TILE (r, Rows, v, kVectors) spilled[r * kVectors + v] = sums[r][v];
    finish<Panels>(block, place, a, spilled, Rows);
  }
};
