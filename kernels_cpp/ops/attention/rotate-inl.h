// Turns the pairs of one row. Included inside a target region, after simd/math-inl.h.

KP_INLINE void rotate_some_halves(const float* x, const float* cos, const float* sin, Index pairs, float* y,
                                  Index count) {
  const Float a = load_up_to(x, count), b = load_up_to(x + pairs, count);
  const Float cosines = load_up_to(cos, count), sines = load_up_to(sin, count);
  store_up_to(y, Simd::multiply_add(a, cosines, -(b * sines)), count);
  store_up_to(y + pairs, Simd::multiply_add(b, cosines, a * sines), count);
}

void rotate_halves(const float* x, const float* cos, const float* sin, Index pairs, float* y) {
  Index at = 0;
  for (; at + kLanes <= pairs; at += kLanes)
    rotate_some_halves(x + at, cos + at, sin + at, pairs, y + at, kLanes);
  if (at < pairs) rotate_some_halves(x + at, cos + at, sin + at, pairs, y + at, pairs - at);
}

void rotate_neighbours(const float* x, const float* cos, const float* sin, Index pairs, float* y) {
  for (Index at = 0; at < 2 * pairs; at += kLanes) {
    const Index count = 2 * pairs - at;
    const Float own = load_up_to(x + at, count),
                other = exchange<1>(own, std::make_integer_sequence<int, kLanes>());
    store_up_to(y + at,
                Simd::multiply_add(own, load_up_to(cos + at, count), other * load_up_to(sin + at, count)),
                count);
  }
}
