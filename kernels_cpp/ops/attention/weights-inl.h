// From scores to weights. Included inside a target region, after simd/math-inl.h.

// e^x for x <= 0, as 2^n * 2^r with |r| <= 1 / 2. It is exactly 1 at 0. Its relative error is under
// 3e-7 + 2e-8 |x|: that takes a third fewer instructions than `exp_of_negative`, and a small weight needs no
// more.
//
// The first factor is 2^12 too small, and the second as much too large. So at n = -115, below x = -79.4, the
// first is exactly 0 before any product could be a slow subnormal number.
template <int Count>
KP_INLINE void to_weights(Float (&x)[Count]) {
  constexpr float kLowestN = -115, kLog2E = 1.44269504f, kExcess = 0x1p12f;
  constexpr float kRounder =
      kRounding - kLowestN;  // adding it leaves the first factor's exponent in the low bits
  constexpr float kPowerOfTwo[] = {0.00132647273f, 0.00967151299f, 0.0555073358f,
                                   0.240222424f,   0.693147004f,   1};
  // With a bound that it knows, gcc compares and blends in place of one maximum.
  const Float log2_e = Simd::broadcast(kLog2E), lowest = Simd::in_order(Simd::broadcast(kLowestN / kLog2E));

  // Each step covers all the vectors, so that consecutive instructions are independent.
  Float power[Count], r[Count];
  KP_UNROLLED_FOR (int i = 0; i < Count; ++i) x[i] = Simd::in_order(combine<Fold::kMax>(lowest, x[i]));
  KP_UNROLLED_FOR (int i = 0; i < Count; ++i)
    power[i] = Simd::in_order(Simd::multiply_add(x[i], log2_e, Simd::broadcast(kRounder)));
  KP_UNROLLED_FOR (int i = 0; i < Count; ++i) {
    r[i] = Simd::in_order(Simd::multiply_add(x[i], log2_e, kRounder - power[i]));
    power[i] = reinterpret_cast<Float>(reinterpret_cast<Bits>(power[i]) << 23);
    x[i] = Simd::broadcast(kPowerOfTwo[0] * kExcess);
  }
  KP_FOR_TILE (step, 5, i, Count)
    x[i] = Simd::in_order(Simd::multiply_add(x[i], r[i], Simd::broadcast(kPowerOfTwo[step + 1] * kExcess)));
  KP_UNROLLED_FOR (int i = 0; i < Count; ++i) x[i] *= power[i];
}

KP_INLINE Float weight_of(Float x) {
  Float one[] = {x};
  return to_weights(one), one[0];
}

// Near 0 by its series, since a large cap would magnify the cancellation in 1 - e^-2x.
KP_INLINE Float hyperbolic_tangent(Float x) {
  constexpr float kTaylor[] = {-1382 / 155925.f, 62 / 2835.f, -17 / 315.f, 2 / 15.f, -1 / 3.f, 1};
  const Float size = absolute(x), small = exp_of_negative(size * -2), far = (1 - small) / (1 + small);
  return size < 0.35f ? x * polynomial(x * x, kTaylor) : x < 0 ? -far : far;
}

void cap(float* scores, Index count, float limit) {
  for (Index at = 0; at < count; at += kLanes)
    Simd::store(scores + at, hyperbolic_tangent(Simd::load(scores + at) / limit) * limit);
}

// It passes over NaN, whose weight is NaN anyway.
KP_INLINE Float larger(Float maximum, Float score) { return combine<Fold::kMax>(score, maximum); }
