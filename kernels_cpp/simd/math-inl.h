// Functions written once over Simd. Included inside a target region, after it: see types.h.

using Float = Simd::Float;
using Bits = Simd::Bits;
using Int = Simd::Int;
constexpr int kLanes = Simd::kLanes;

// Hides a value's origin from the optimiser. Otherwise gcc keeps each offset of an unrolled loop in a
// register of its own, runs out of registers, and loses 8%.
template <class T>
KP_INLINE void keep_in_register(T& value) {
  asm("" : "+r"(value));
}

// Forces a value into memory, so that it does not compete with a tile's accumulators for registers.
template <class T>
KP_INLINE void keep_in_memory(T& value) {
  asm("" : "+m"(value));
}

// Stops the compiler from sinking earlier loads down to their use, where an in-order core would stall on
// them.
KP_INLINE void load_no_later() { asm volatile("" ::: "memory"); }

// Loads `count` elements, or a whole vector if there are that many. The other lanes are zero.
template <class T>
KP_INLINE Float load_up_to(const T* from, ptrdiff_t count) {
  if (count >= kLanes) return Simd::load(from);
  if constexpr (requires { Simd::load_first(from, 1); }) {
    return Simd::load_first(from, static_cast<int>(count));
  } else {
    T padded[kLanes] = {};
    std::memcpy(padded, from, count * sizeof(T));
    return Simd::load(padded);
  }
}

template <class T>
KP_INLINE void store_up_to(T* to, Float value, ptrdiff_t count) {
  if (count >= kLanes) return Simd::store(to, value);
  if constexpr (requires { Simd::store_first(to, value, 1); }) {
    Simd::store_first(to, value, static_cast<int>(count));
  } else {
    T padded[kLanes];
    Simd::store(padded, value);
    std::memcpy(to, padded, count * sizeof(T));
  }
}

// The same for floats, in a loop whose count stays the same.
template <class Lanes = Simd>
struct FirstLanes {
  ptrdiff_t count;

  KP_INLINE Float load(const float* from) const { return load_up_to(from, count); }
  KP_INLINE void store(float* to, Float value) const { store_up_to(to, value, count); }
};
template <class Lanes>
  requires requires { typename Lanes::FirstLanes; }
struct FirstLanes<Lanes> : Lanes::FirstLanes {
  KP_INLINE explicit FirstLanes(ptrdiff_t count) : Lanes::FirstLanes(count) {}
};

// Both propagate a NaN in `x`.
KP_INLINE Float at_least(float bound, Float x) { return x < bound ? Simd::broadcast(bound) : x; }
KP_INLINE Float at_most(float bound, Float x) { return x > bound ? Simd::broadcast(bound) : x; }

KP_INLINE Float absolute(Float x) { return reinterpret_cast<Float>(reinterpret_cast<Bits>(x) & 0x7FFFFFFF); }

KP_INLINE Float to_float(Bits signed_values) {
  return __builtin_convertvector(reinterpret_cast<Int>(signed_values), Float);
}

// Adding this to a number of under 2^22 rounds it to an integer, ties to even, in the low bits of the sum.
constexpr float kRounding = 0x1.8p23f;

KP_INLINE Int integer_in(Float sum) {
  return reinterpret_cast<Int>(reinterpret_cast<Bits>(sum) - 0x4B400000);
}

enum class Fold { kSum, kMax };

template <Fold kFold, class Vector>
KP_INLINE Vector combine(Vector a, Vector b) {
  if constexpr (kFold == Fold::kSum) return a + b;
  return a > b ? a : b;
}

template <int kDistance, class Vector, int... kLane>
KP_INLINE Vector exchange(Vector value, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(value, value, (kLane ^ kDistance)...);
}

// A horizontal sum or maximum, broadcast to every lane.
template <Fold kFold, int kDistance = kLanes / 2, class Vector>
KP_INLINE Vector fold(Vector value) {
  value = combine<kFold>(value, exchange<kDistance>(value, std::make_integer_sequence<int, kLanes>()));
  if constexpr (kDistance > 1) return fold<kFold, kDistance / 2>(value);
  return value;
}

// A lane whose index has the bit `kDistance` clear comes from `a`, and any other from `b`. Its source is the
// lane with that bit clear, plus `kOffset`.
template <int kDistance, int kOffset, class Vector, int... kLane>
KP_INLINE Vector halves_of(Vector a, Vector b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b,
                                 ((kLane & ~kDistance) + kOffset + (kLane & kDistance ? kLanes : 0))...);
}

// kLanes horizontal reductions at once: lane i of the result is that of vectors[i]. It overwrites `vectors`.
template <Fold kFold, int kDistance = kLanes / 2, class Vector>
KP_INLINE Vector fold_each(Vector (&vectors)[kLanes]) {
  constexpr std::make_integer_sequence<int, kLanes> kAll;
  KP_UNROLLED_FOR (int i = 0; i < kDistance; ++i) {
    const Vector a = vectors[i], b = vectors[i + kDistance];
    vectors[i] =
        combine<kFold>(halves_of<kDistance, 0>(a, b, kAll), halves_of<kDistance, kDistance>(a, b, kAll));
  }
  if constexpr (kDistance > 1) return fold_each<kFold, kDistance / 2>(vectors);
  return vectors[0];
}

// By Horner's rule. The coefficient of the highest power comes first.
template <size_t Count>
KP_INLINE Float polynomial(Float x, const float (&coefficients)[Count]) {
  Float sum = Simd::broadcast(coefficients[0]);
  KP_UNROLLED_FOR (size_t i = 1; i < Count; ++i)
    sum = Simd::multiply_add(sum, x, Simd::broadcast(coefficients[i]));
  return sum;
}

// e^x for x <= 0, as 2^n * e^r with |r| <= ln(2) / 2. It is zero below -80, which keeps slow subnormal
// numbers out of what follows.
KP_INLINE Float exp_of_negative(Float x) {
  constexpr float kLowest = -80, kLog2E = 1.44269504f, kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;
  constexpr float kRounder = kRounding + 127;  // adding it leaves n, biased, in the low bits
  constexpr float kTaylor[] = {1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f, 1, 1};
  const Float clamped = at_least(kLowest, x);
  const Float shifted = Simd::multiply_add(clamped, Simd::broadcast(kLog2E), Simd::broadcast(kRounder));
  const Float n = shifted - kRounder;
  Float r = Simd::multiply_add(n, Simd::broadcast(-kLn2High), clamped);
  r = Simd::multiply_add(n, Simd::broadcast(-kLn2Low), r);
  const Float power = reinterpret_cast<Float>(reinterpret_cast<Bits>(shifted) << 23);
  return x < kLowest ? Float{} : polynomial(r, kTaylor) * power;
}

KP_INLINE Float sigmoid(Float x) {
  const Float small = exp_of_negative(-absolute(x));
  return (x < 0 ? small : Simd::broadcast(1)) / (1 + small);
}

// The normal distribution function, by Abramowitz and Stegun's 7.1.26 for erf (error under 1.5e-7).
KP_INLINE Float normal_cdf(Float x) {
  constexpr float kHalves[] = {1.061405429f / 2, -1.453152027f / 2, 1.421413741f / 2, -0.284496736f / 2,
                               0.254829592f / 2};
  const Float t =
      1 / Simd::multiply_add(absolute(x), Simd::broadcast(0.3275911f * 0.70710678f), Simd::broadcast(1));
  const Float tail = polynomial(t, kHalves) * t * exp_of_negative(x * x * -0.5f);
  return x < 0 ? tail : 1 - tail;
}

template <Activation kActivation>
KP_INLINE Float activate(Float x) {
  if constexpr (kActivation == Activation::kRelu) return at_least(0, x);
  if constexpr (kActivation == Activation::kRelu6) return at_most(6, at_least(0, x));
  if constexpr (kActivation == Activation::kGelu) return x * normal_cdf(x);
  if constexpr (kActivation == Activation::kSilu) return x * sigmoid(x);
  if constexpr (kActivation == Activation::kGeluTanh) {
    // (1 + tanh(u)) / 2 is sigmoid(2u), with u = sqrt(2 / pi) * (x + 0.044715 x^3).
    constexpr float kScale = 2 * 0.79788456f;
    return x * sigmoid(x * Simd::multiply_add(x * x, Simd::broadcast(kScale * 0.044715f),
                                              Simd::broadcast(kScale)));
  }
  return x;
}
