// The three ways in which AArch64 multiplies bytes. Included inside a target region, after methods.h.
//
// Both factors have the same signedness. Tiles take a step in two halves, and a `Dot` has:
//
//   kStepBytes, write   the room and the place of a step of one row's activations
//   Values, load        the activations of a tile's rows, in registers
//   arrange             a Half as `add` wants it, which is as it was unless kArranges
//   add                 adds a Half's products to one vector of sums in each row
//   OneRow              the Dot for a single row of streamed weights, on the same activations
//
// and what ByRows has, which says where a row's and a column's sums are.

// Eight levels of four columns. Before it is arranged, a lane holds four levels of a column.
struct Half {
  Bits parts[2];
};

// A vector of sums is four columns of one row.
struct ByRows {
  static constexpr int kRowsInVector = 1;
  static constexpr int held(int rows) { return rows; }
  KP_INLINE static Float by_column(Float columns, int) { return columns; }
  template <int Rows>
  KP_INLINE static Float by_row(const BlockTerms* terms, int row, float BlockTerms::* field) {
    return Simd::broadcast(terms[row].*field);
  }
  template <class Vector, int Rows, int Vectors>
  KP_INLINE static Vector row_of(const Vector (&sums)[Rows][Vectors], int row, int vector) {
    return sums[row][vector];
  }
};

// Armv8.0: products widen to 16 bits, where `kRun` of them may be added up, and then in pairs to 32 bits.
// There is no such product by lane, so each pair of activations is stored four times over.
template <bool kSigned, int kRun>
struct Widening : ByRows {
  using OneRow = Widening;
  static constexpr int kStepBytes = 4 * kStep;
  static constexpr bool kArranges = true;

  template <int Rows>
  using Values = Bits[Rows][2];

  KP_INLINE static void write(const Row& row, Index step, Bytes16 bytes) {
    const uint16x8x2_t twice = vzipq_u16(uint16x8_t(bytes), uint16x8_t(bytes));
    char* to = row.to + step * row.group_rows * kStepBytes;
    KP_UNROLLED_FOR (int half = 0; half < 2; ++half, to += kStepBytes / 2) {
      const Bits pairs = Bits(twice.val[half]);
      store_bits(to, vzip1q_u32(pairs, pairs));
      store_bits(to + sizeof(Bits), vzip2q_u32(pairs, pairs));
    }
  }

  template <int Rows>
  KP_INLINE static void load(Values<Rows>& values, const char* a, int half) {
    KP_FOR_TILE (r, Rows, part, 2)
      values[r][part] = load_bits(a + r * kStepBytes + (2 * half + part) * sizeof(Bits));
  }

  // The first two levels of each column, and then the other two.
  KP_INLINE static Half arrange(Half half) {
    const uint8x16_t order{0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    for (Bits& part : half.parts) part = Bits(vqtbl1q_u8(uint8x16_t(part), order));
    return half;
  }

  template <int Rows, int Vectors>
  KP_INLINE static void add(Bits (&sums)[Rows][Vectors], int v, Half weights, const Values<Rows>& values,
                            int) {
    KP_UNROLLED_FOR (int first = 0; first < 4; first += kRun) {
      Bits runs[Rows];
      KP_FOR_TILE (i, kRun, r, Rows) {
        const int part = (first + i) / 2;
        multiply(runs[r], weights.parts[part], values[r][part], (first + i) % 2, i == 0);
      }
      KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) {
        Bits sum = sums[r][v];
        if (kSigned) asm volatile("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(runs[r]));
        if (!kSigned) asm volatile("uadalp %0.4s, %1.8h" : "+w"(sum) : "w"(runs[r]));
        sums[r][v] = sum;
      }
    }
  }

 private:
  static_assert(kSigned ? kRun == 2 || kRun == 4 : kRun == 1);

  KP_INLINE static void multiply(Bits& run, Bits a, Bits b, bool upper, bool starts) {
    Bits value = starts ? Bits{} : run;
    if (!kSigned && !upper) asm volatile("umull %0.8h, %1.8b, %2.8b" : "=w"(value) : "w"(a), "w"(b));
    if (!kSigned && upper) asm volatile("umull2 %0.8h, %1.16b, %2.16b" : "=w"(value) : "w"(a), "w"(b));
    if (kSigned && starts) asm volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(value) : "w"(a), "w"(b));
    if (kSigned && !starts && !upper)
      asm volatile("smlal %0.8h, %1.8b, %2.8b" : "+w"(value) : "w"(a), "w"(b));
    if (kSigned && upper) asm volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(value) : "w"(a), "w"(b));
    run = value;
  }
};

// SDOT and UDOT, by lane: one load serves a row's whole step. These and the matrix products are in assembly,
// which also does not depend on how a compiler's arm_neon.h guards them.
template <bool kSigned>
struct DotProduct : ByRows {
  using OneRow = DotProduct;
  static constexpr int kStepBytes = kStep;
  static constexpr bool kArranges = false;

  template <int Rows>
  using Values = Bits[Rows];

  KP_INLINE static void write(const Row& row, Index step, Bytes16 bytes) {
    InGroups::write(row, step, bytes);
  }

  template <int Rows>
  KP_INLINE static void load(Values<Rows>& values, const char* a, int half) {
    if (half) return;
    KP_UNROLLED_FOR (int r = 0; r < Rows; ++r) values[r] = load_bits(a + r * kStepBytes);
  }

  KP_INLINE static Half arrange(Half half) { return half; }

  template <int Rows, int Vectors>
  KP_INLINE static void add(Bits (&sums)[Rows][Vectors], int v, Half weights, const Values<Rows>& values,
                            int half) {
    KP_FOR_TILE (part, 2, r, Rows) {
      const int lane = 2 * half + part;
      if (kSigned) KP_ON_LANE("sdot %0.4s, %1.16b, %2.4b", lane, sums[r][v], weights.parts[part], values[r]);
      if (!kSigned) KP_ON_LANE("udot %0.4s, %1.16b, %2.4b", lane, sums[r][v], weights.parts[part], values[r]);
    }
  }
};

// SMMLA and UMMLA: eight levels of two rows by two columns. Of the sums of a pair of rows, the first vector
// is columns 0 and 1 of each row, and the second is columns 2 and 3.
template <bool kSigned>
struct MatrixProduct {
  using OneRow = DotProduct<kSigned>;
  static constexpr int kStepBytes = kStep;
  static constexpr bool kArranges = true;

  static constexpr int kRowsInVector = 2;
  static constexpr int held(int rows) { return rows + rows % 2; }

  template <int Rows>
  using Values = Bits[(Rows + 1) / 2];

  // A pair of rows has the first half of each, and then the second. An odd row out stays as it is.
  KP_INLINE static void write(const Row& row, Index step, Bytes16 bytes) {
    if ((row.in_group | 1) == row.group_rows) return InGroups::write(row, step, bytes);
    int8_t* to =
        reinterpret_cast<int8_t*>(row.to) + step * row.group_rows * kStep - row.in_group % 2 * kStep / 2;
    vst1_s8(to, vget_low_s8(bytes));
    vst1_s8(to + kStep, vget_high_s8(bytes));
  }

  template <int Rows>
  KP_INLINE static void load(Values<Rows>& values, const char* a, int half) {
    KP_UNROLLED_FOR (int r = 0; r + 1 < Rows; r += 2) values[r / 2] = load_bits(a + (r + half) * kStep);
    if (Rows % 2) {
      const int8_t* last = reinterpret_cast<const int8_t*>(a) + (Rows - 1) * kStep + half * kStep / 2;
      values[Rows / 2] = Bits(vcombine_s8(vld1_s8(last), int8x8_t{}));
    }
  }

  KP_INLINE static Half arrange(Half half) {
    return {vzip1q_u32(half.parts[0], half.parts[1]), vzip2q_u32(half.parts[0], half.parts[1])};
  }

  template <int Rows, int Vectors>
  KP_INLINE static void add(Bits (&sums)[held(Rows)][Vectors], int v, Half weights,
                            const Values<Rows>& values, int) {
    constexpr int kPairs = held(Rows) / 2;
    KP_FOR_TILE (part, 2, pair, kPairs) {
      Bits sum = sums[2 * pair + part][v];
      const Bits rows = values[pair], columns = weights.parts[part];
      if (kSigned) asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(rows), "w"(columns));
      if (!kSigned) asm volatile("ummla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(rows), "w"(columns));
      sums[2 * pair + part][v] = sum;
    }
  }

  KP_INLINE static Float by_column(Float columns, int row) { return halves(columns, columns, row % 2); }

  template <int Rows>
  KP_INLINE static Float by_row(const BlockTerms* terms, int row, float BlockTerms::* field) {
    const BlockTerms* first = terms + row / 2 * 2;
    if ((row | 1) == Rows) return Simd::broadcast(first->*field);
    const Float both = Float(load_bits(first));
    return field == &BlockTerms::scale ? vtrn1q_f32(both, both) : vtrn2q_f32(both, both);
  }

  template <class Vector, int Rows, int Vectors>
  KP_INLINE static Vector row_of(const Vector (&sums)[Rows][Vectors], int row, int vector) {
    return halves(sums[row & ~1][vector], sums[row | 1][vector], row % 2);
  }

 private:
  template <class Vector>
  KP_INLINE static Vector halves(Vector a, Vector b, bool upper) {
    return upper ? __builtin_shufflevector(a, b, 2, 3, 6, 7) : __builtin_shufflevector(a, b, 0, 1, 4, 5);
  }
};
