// Rows of any type and stride, to and from float32. Included inside a target region, after simd/math-inl.h.

template <class T>
KP_INLINE Float load_addends(const T* from, Index count) {
  if constexpr (std::is_same_v<T, bool>) {
    uint8_t padded[kLanes];
    const uint8_t* bytes = reinterpret_cast<const uint8_t*>(from);
    if (count < kLanes) {
      std::memset(padded, 1, sizeof padded);
      bytes = static_cast<const uint8_t*>(std::memcpy(padded, from, count));
    }
    return Simd::load_bytes(bytes) == 0 ? Simd::broadcast(-__builtin_inff()) : Float{};
  } else if constexpr (std::is_same_v<T, double>) {
    // A mask of float64's lowest number must stay finite, as it is in the formula.
    Float floats{};
    for (int lane = 0; lane < kLanes && lane < count; ++lane) {
      const double value = from[lane], limit = value - value == 0 ? __FLT_MAX__ : __builtin_inf();
      floats[lane] = static_cast<float>(value < -limit ? -limit : value > limit ? limit : value);
    }
    return floats;
  } else {
    return load_up_to(from, count);
  }
}

template <class T>
void read_as(const char* from, Index stride, Index count, float* to) {
  Index at = 0;
  for (; stride == sizeof(T) && at + kLanes <= count; at += kLanes)
    Simd::store(to + at, load_addends(reinterpret_cast<const T*>(from) + at, kLanes));
  for (; at < count; at += kLanes) {
    const Index left = std::min<Index>(kLanes, count - at);
    T gathered[kLanes] = {};
    for (Index lane = 0; lane < left; ++lane)
      std::memcpy(gathered + lane, from + (at + lane) * stride, sizeof(T));
    Simd::store(to + at, load_addends(gathered, std::is_same_v<T, bool> ? left : kLanes));
  }
}

void read(const char* from, Format format, Index count, float* to) {
  if (format.dtype == KP_FLOAT32) return read_as<float>(from, format.stride, count, to);
  if (format.dtype == KP_FLOAT16) return read_as<Float16>(from, format.stride, count, to);
  if (format.dtype == KP_BFLOAT16) return read_as<BFloat16>(from, format.stride, count, to);
  if (format.dtype == KP_FLOAT64) return read_as<double>(from, format.stride, count, to);
  read_as<bool>(from, format.stride, count, to);
}

template <class T>
void write_as(const float* from, Index count, char* to, Index stride) {
  Index at = 0;
  for (; stride == sizeof(T) && at + kLanes <= count; at += kLanes)
    Simd::store(reinterpret_cast<T*>(to) + at, Simd::load(from + at));
  for (; at < count; at += kLanes) {
    T rounded[kLanes];
    Simd::store(rounded, load_up_to(from + at, count - at));
    for (Index lane = 0; lane < kLanes && at + lane < count; ++lane)
      std::memcpy(to + (at + lane) * stride, rounded + lane, sizeof(T));
  }
}

void write(const float* from, Index count, char* to, Format format) {
  if (format.dtype == KP_FLOAT32) return write_as<float>(from, count, to, format.stride);
  if (format.dtype == KP_FLOAT16) return write_as<Float16>(from, count, to, format.stride);
  write_as<BFloat16>(from, count, to, format.stride);
}
