// Winograd's transforms of the pixels. Included inside a target region, after simd/math.h.
//
// Along one axis, the position of a point is the pixels weighted by the coefficients of the polynomial that
// is zero at the other points. Pixel i of the result is the positions weighted by their points to the power
// i.

KP_INLINE Float plus_times(Float sum, float factor, Float value) {
  return Simd::multiply_add(Simd::broadcast(factor), value, sum);
}

template <class Vector>
KP_INLINE void spread(Vector (&line)[4]) {
  const Vector d0 = line[0], d1 = line[1], d2 = line[2], d3 = line[3];
  line[0] = d2 - d0, line[1] = d2 + d1, line[2] = d2 - d1, line[3] = d3 - d1;
}

KP_INLINE void spread(Float (&line)[6]) {
  constexpr float kNear2 = kNearPoint * kNearPoint, kFar2 = kFarPoint * kFarPoint;
  const Float near_even = plus_times(line[4], -kFar2, line[2]),
              near_odd = plus_times(line[3], -kFar2, line[1]);
  const Float far_even = plus_times(line[4], -kNear2, line[2]),
              far_odd = plus_times(line[3], -kNear2, line[1]);
  line[0] = plus_times(near_even, -kNear2, plus_times(line[2], -kFar2, line[0]));
  line[5] = plus_times(plus_times(line[5], -kFar2, line[3]), -kNear2, near_odd);
  line[1] = plus_times(near_even, kNearPoint, near_odd),
  line[2] = plus_times(near_even, -kNearPoint, near_odd);
  line[3] = plus_times(far_even, kFarPoint, far_odd), line[4] = plus_times(far_even, -kFarPoint, far_odd);
}

// Both leave the pixels at the front of the line.
template <class Vector>
KP_INLINE void gather(Vector (&line)[4]) {
  line[0] += line[1] + line[2];
  line[1] += line[3] - line[2];
}

KP_INLINE void gather(Float (&line)[6]) {
  const Float near_even = line[1] + line[2], near_odd = line[1] - line[2];
  const Float far_even = line[3] + line[4], far_odd = line[3] - line[4];
  line[0] += near_even + far_even;
  line[1] = plus_times(near_odd * kNearPoint, kFarPoint, far_odd);
  line[2] = plus_times(near_even * (kNearPoint * kNearPoint), kFarPoint * kFarPoint, far_even);
  line[3] = plus_times(plus_times(line[5], kNearPoint * kNearPoint * kNearPoint, near_odd),
                       kFarPoint * kFarPoint * kFarPoint, far_odd);
}

// Transforms the columns of a tile, and then its rows. `ends` has load(index) and store(row, column, vector).
template <int kIn, int kOut, class Vector, class Ends>
KP_INLINE void transform(Ends& ends) {
  Vector rows[kOut][kIn];
  KP_UNROLLED_FOR (int column = 0; column < kIn; ++column) {
    Vector line[kIn];
    KP_UNROLLED_FOR (int row = 0; row < kIn; ++row) line[row] = ends.load(row * kIn + column);
    kIn == kOut ? spread(line) : gather(line);
    KP_UNROLLED_FOR (int row = 0; row < kOut; ++row) rows[row][column] = line[row];
  }
  KP_UNROLLED_FOR (int row = 0; row < kOut; ++row) {
    kIn == kOut ? spread(rows[row]) : gather(rows[row]);
    KP_UNROLLED_FOR (int column = 0; column < kOut; ++column)
      ends.store(row * kOut + column, rows[row][column]);
  }
}

KP_INLINE void note_magnitude(Int& largest, Float value) {
  largest = combine<Fold::kMax>(largest, reinterpret_cast<Int>(absolute(value)));
}

// Positions are stored in order, so one pointer walks over them.
struct ToPositions {
  const float* const* pixels;
  Index channel;
  float* position;
  Index position_step;
  Int& largest;

  KP_INLINE Float load(int index) {
    const Float value = Simd::load(pixels[index] + channel);
    note_magnitude(largest, value);
    return value;
  }
  KP_INLINE void store(int, Float value) {
    Simd::store(position, value);
    keep_in_register(position += position_step);
  }
};

// The last vector overlaps the one before it.
template <int kSize>
int32_t to_positions(const Tile<const float, float>& given) {
  const Tile<const float, float> tile = given;
  Int largest{};
  for (Index next = 0; next < tile.channels; next += kLanes) {
    const Index channel = std::min(next, tile.channels - kLanes);
    ToPositions ends{tile.pixels, channel, tile.positions + channel, tile.position_step, largest};
    transform<kSize + 2, kSize + 2, Float>(ends);
  }
  return fold<Fold::kMax>(largest)[0];
}

// Loads the positions of a tile of kSize by kSize in the order of `transform`: column by column.
template <int kSize, class T>
struct Positions {
  const T* next;
  Index step;

  KP_INLINE const T* take(int index) {
    const T* const here = next;
    next += (index / kSize + 1 < kSize ? kSize : 1 - (kSize - 1) * kSize) * step;
    keep_in_register(next);
    return here;
  }
};

template <int kSize, bool kAdds>
struct ToPixels {
  Positions<kSize + 2, float> positions;
  float* const* pixels;
  Index channel, count;
  Float bias;
  const Bounds& bounds;
  Int& largest;

  KP_INLINE Float load(int index) { return Simd::load(positions.take(index)); }
  KP_INLINE void store(int index, Float value) {
    if (!pixels[index]) return;
    note_magnitude(largest, value += kAdds ? load_up_to(pixels[index] + channel, count) : bias);
    store_up_to(pixels[index] + channel, at_most(bounds.high, at_least(bounds.low, value)), count);
  }
};

template <int kSize, bool kAdds>
int32_t to_pixels_by(const Tile<float, const float>& given, const float* bias, const Bounds& given_bounds) {
  const Tile<float, const float> tile = given;
  const Bounds bounds = given_bounds;
  Int largest{};
  for (Index done = 0; done < tile.channels; done += kLanes) {
    ToPixels<kSize, kAdds> ends{{tile.positions + done, tile.position_step},
                                tile.pixels,
                                tile.first + done,
                                tile.channels - done,
                                kAdds ? Float{} : Simd::load(bias + tile.first + done),
                                bounds,
                                largest};
    transform<kSize + 2, kSize, Float>(ends);
  }
  return fold<Fold::kMax>(largest)[0];
}

template <int kSize>
int32_t to_pixels(const Tile<float, const float>& tile, const float* bias, const Bounds& bounds) {
  return (bias ? to_pixels_by<kSize, false> : to_pixels_by<kSize, true>)(tile, bias, bounds);
}
