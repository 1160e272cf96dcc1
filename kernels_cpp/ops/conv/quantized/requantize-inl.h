// Converts bytes to floats, and requantises sums to bytes. Included inside a target region, after
// simd/math-inl.h.

constexpr int kPerRun = sizeof(Bytes16) / kLanes;

KP_INLINE Bits load_words(const void* from) {
  return reinterpret_cast<Bits>(Simd::load(static_cast<const float*>(from)));
}

void dequantize(const uint8_t* from, Index count, uint8_t flip, float zero, float* to) {
  Index done = 0;
  for (; done + kLanes <= count; done += kLanes)
    Simd::store(to + done, to_float(Simd::load_bytes(from + done) ^ uint32_t{flip}) - zero);
  for (; done < count; ++done) to[done] = static_cast<float>(from[done] ^ flip) - zero;
}

// A `Narrowing` rounds scaled accumulators, adds the zero point, clamps them, and stores their bytes. It
// takes kRuns runs of 16 values at once. This one also takes fewer.
struct PlainNarrowing {
  static constexpr int kRuns = 2;

  template <int Runs>
  KP_INLINE static void store(const Requantization& job, const Float (&values)[Runs][kPerRun], uint8_t* out) {
    KP_UNROLLED_FOR (int run = 0; run < Runs; ++run) {
      Int integers[kPerRun];
      KP_UNROLLED_FOR (int v = 0; v < kPerRun; ++v)
        integers[v] = integer_in(at_most(job.high, at_least(job.low, values[run][v])) + kRounding) + job.zero;
      const Bytes16 bytes = Simd::low_bytes(integers) ^ static_cast<int8_t>(job.flip);
      std::memcpy(out + run * sizeof bytes, &bytes, sizeof bytes);
    }
  }
};

// One with `store_part` also takes fewer runs, and stores only some of their bytes.
template <class Narrowing>
constexpr bool kTakesPart = requires { &Narrowing::template store_part<1>; };

// kSums has no row terms. kSymmetric has them, and all the weights' zero points are 128.
enum class Input { kFloats, kSums, kSymmetric, kAnyZeros };

// Requantises `kRuns` runs of columns in every row, so that the columns' terms stay in registers. Each stage
// covers all the vectors, so that consecutive instructions are independent.
template <class Narrowing, Input kInput, int kRuns>
KP_INLINE void requantize_columns(const Requantization& job, Index column) {
  constexpr Index kWidth = kRuns * sizeof(Bytes16);
  Bits starts[kRuns][kPerRun], zeros[kRuns][kPerRun];
  Float multipliers[kRuns][kPerRun];
  KP_FOR_TILE (run, kRuns, v, kPerRun) {
    const Index at = column + (run * kPerRun + v) * kLanes;
    starts[run][v] = load_words(job.starts + at), multipliers[run][v] = Simd::load(job.multipliers + at);
    if (kInput == Input::kAnyZeros) zeros[run][v] = load_words(job.zeros + at);
  }
  const uint32_t* sums = static_cast<const uint32_t*>(job.sums) + column;
  uint8_t* out = job.out + column;
  for (Index row = 0; row < job.rows; ++row, sums += job.sums_stride, out += job.out_stride) {
    Float values[kRuns][kPerRun];
    KP_FOR_TILE (run, kRuns, v, kPerRun) {
      Bits sum = load_words(sums + (run * kPerRun + v) * kLanes);
      if (kInput == Input::kFloats)
        sum = reinterpret_cast<Bits>(__builtin_convertvector(reinterpret_cast<Float>(sum), Int));
      if (kInput == Input::kSymmetric)
        sum -= uint32_t(job.terms[row].excess) + 128 * uint32_t(job.terms[row].sum);
      if (kInput == Input::kAnyZeros)
        sum -= zeros[run][v] * uint32_t(job.terms[row].sum) + uint32_t(job.terms[row].excess);
      values[run][v] = Simd::in_order(reinterpret_cast<Float>(sum + starts[run][v]));
    }
    KP_FOR_TILE (run, kRuns, v, kPerRun)
      values[run][v] = Simd::in_order(to_float(reinterpret_cast<Bits>(values[run][v])) * multipliers[run][v]);
    if constexpr (kRuns == Narrowing::kRuns) {
      Narrowing::store(job, values, out);
    } else if constexpr (kTakesPart<Narrowing>) {
      Narrowing::store_part(job, values, out, std::min(kWidth, job.columns - column));
    } else if (column + kWidth <= job.columns) {
      PlainNarrowing::store(job, values, out);
    } else {
      uint8_t ragged[kWidth];
      PlainNarrowing::store(job, values, ragged);
      copy_few(ragged, job.columns - column, out);
    }
  }
}

template <class Narrowing, Input kInput>
void requantize_as(const Requantization& given) {
  constexpr Index kRun = sizeof(Bytes16), kWidth = Narrowing::kRuns * kRun;
  const Requantization job = given;  // a copy, or every store would force a reload
  Index column = 0;
  for (; column + kWidth <= job.columns; column += kWidth)
    requantize_columns<Narrowing, kInput, Narrowing::kRuns>(job, column);
  if constexpr (kTakesPart<Narrowing>) {
    if (job.columns - column > kRun)
      requantize_columns<Narrowing, kInput, 2>(job, std::exchange(column, column + 2 * kRun));
  }
  for (; column < job.columns; column += kRun) requantize_columns<Narrowing, kInput, 1>(job, column);
}

template <class Narrowing = PlainNarrowing>
void requantize(const Requantization& job) {
  if (job.dtype == KP_FLOAT32) return requantize_as<Narrowing, Input::kFloats>(job);
  if (!job.terms) return requantize_as<Narrowing, Input::kSums>(job);
  job.zeros ? requantize_as<Narrowing, Input::kAnyZeros>(job)
            : requantize_as<Narrowing, Input::kSymmetric>(job);
}
