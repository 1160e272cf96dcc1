// Transposes between K vectors of interleaved values, such as the pixels of an RGB image, and a vector for
// each of the K components. Included inside a target region, after math-inl.h.

constexpr std::make_integer_sequence<int, kLanes> kEachLane;

template <int kFirst, int... kLane>
KP_INLINE Float every_other(Float a, Float b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, (2 * kLane + kFirst)...);
}

template <int kHalf, int... kLane>
KP_INLINE Float zip(Float a, Float b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, (kHalf * kLanes / 2 + kLane / 2 + kLane % 2 * kLanes)...);
}

// An odd K shares no factor with kLanes, so each value of a component lies in a different lane. Blends and
// one permutation then move them all. This is the index, within its component, of the value that lies in
// `lane`.
constexpr int index_in_lane(int count, int component, int lane) {
  int index = 0;
  while ((index * count + component) % kLanes != lane) ++index;
  return index;
}

// Takes from `b` the lanes in which the interleaved vector `kVector` holds the component.
template <int K, int kComponent, int kVector, int... kLane>
KP_INLINE Float blend(Float a, Float b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, (kLane + ((kVector * kLanes + kLane) % K == kComponent) * kLanes)...);
}

template <int K, int kComponent, int... kVector, int... kLane>
KP_INLINE Float odd_component(const Float (&vectors)[K], std::integer_sequence<int, kVector...>,
                              std::integer_sequence<int, kLane...>) {
  Float mixed = vectors[0];
  ((mixed = blend<K, kComponent, kVector>(mixed, vectors[kVector], kEachLane)), ...);
  return __builtin_shufflevector(mixed, mixed, ((kLane * K + kComponent) % kLanes)...);
}

template <int K, int kComponent, int... kLane>
KP_INLINE Float to_own_lanes(Float component, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(component, component,
                                 std::integral_constant<int, index_in_lane(K, kComponent, kLane)>::value...);
}

template <int K, int kVector, int... kComponent>
KP_INLINE Float odd_vector(const Float (&placed)[K], std::integer_sequence<int, kComponent...>) {
  Float mixed = placed[0];
  ((mixed = blend<K, kComponent, kVector>(mixed, placed[kComponent], kEachLane)), ...);
  return mixed;
}

template <int K, int... kEach>
KP_INLINE void deinterleave_odd(Float (&vectors)[K], std::integer_sequence<int, kEach...> each) {
  const Float components[] = {odd_component<K, kEach>(vectors, each, kEachLane)...};
  ((vectors[kEach] = components[kEach]), ...);
}

template <int K, int... kEach>
KP_INLINE void interleave_odd(Float (&vectors)[K], std::integer_sequence<int, kEach...> each) {
  const Float placed[] = {to_own_lanes<K, kEach>(vectors[kEach], kEachLane)...};
  ((vectors[kEach] = odd_vector<K, kEach>(placed, each)), ...);
}

// Afterwards, lane i of vectors[c] holds what was value i * K + c of them all.
template <int K>
KP_INLINE void deinterleave(Float (&vectors)[K]) {
  if constexpr (K % 2) {
    deinterleave_odd(vectors, std::make_integer_sequence<int, K>());
  } else {
    Float even[K / 2], odd[K / 2];
    KP_UNROLLED_FOR (int i = 0; i < K / 2; ++i) {
      even[i] = every_other<0>(vectors[2 * i], vectors[2 * i + 1], kEachLane);
      odd[i] = every_other<1>(vectors[2 * i], vectors[2 * i + 1], kEachLane);
    }
    deinterleave(even), deinterleave(odd);
    KP_UNROLLED_FOR (int i = 0; i < K / 2; ++i) vectors[2 * i] = even[i], vectors[2 * i + 1] = odd[i];
  }
}

// The inverse.
template <int K>
KP_INLINE void interleave(Float (&vectors)[K]) {
  if constexpr (K % 2) {
    interleave_odd(vectors, std::make_integer_sequence<int, K>());
  } else {
    Float even[K / 2], odd[K / 2];
    KP_UNROLLED_FOR (int i = 0; i < K / 2; ++i) even[i] = vectors[2 * i], odd[i] = vectors[2 * i + 1];
    interleave(even), interleave(odd);
    KP_UNROLLED_FOR (int i = 0; i < K / 2; ++i) {
      vectors[2 * i] = zip<0>(even[i], odd[i], kEachLane);
      vectors[2 * i + 1] = zip<1>(even[i], odd[i], kEachLane);
    }
  }
}

// Loads K vectors, or only the first `count` values of them. The other lanes are zero.
template <int K, class T>
KP_INLINE void load_vectors(Float (&vectors)[K], const T* from, ptrdiff_t count = K * kLanes) {
  KP_UNROLLED_FOR (int i = 0; i < K; ++i)
    vectors[i] = count > i * kLanes ? load_up_to(from + i * kLanes, count - i * kLanes) : Float{};
}

// Stores as much of K vectors as lies within `count` values.
template <int K>
KP_INLINE void store_vectors(float* to, const Float (&vectors)[K], ptrdiff_t count) {
  KP_UNROLLED_FOR (int i = 0; i < K; ++i) {
    if (count > i * kLanes) store_up_to(to + i * kLanes, vectors[i], count - i * kLanes);
  }
}
