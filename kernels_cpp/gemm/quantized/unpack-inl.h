// Loads and unpacks the lines of panels.h. Included inside a target region, after simd/math-inl.h.
//
// A `Dot` says how a target multiplies integers, with four bytes or two 16-bit integers in each lane:
//
//   Element        int8_t or int16_t: the signed activations' type, and the unsigned weights' width
//   accumulate     adds a lane's products to its accumulator; or else
//   product, add   do that in two instructions
//   kRun           only if there is one: the products that are added in 16 bits, before `total` widens them
//   kNarrow        whether an accumulator is two 16-bit sums, which `total` adds into 32 bits

#include "gemm/quantized/lines-inl.h"

using Halfwords = uint16_t __attribute__((vector_size(sizeof(Bits))));

constexpr int kPerPanel = kPanel / kLanes, kPerUnroll = kUnroll / kLanes;

template <class T>
KP_INLINE const T* vector_in(const Lines<T>& lines, int vector) {
  return lines.data + vector / kPerPanel * lines.panel_stride + vector % kPerPanel * kLanes;
}

// A pointer into each of some panels. Each has its own register, so that no address needs arithmetic.
template <class T, int Panels>
class Cursor {
 public:
  KP_INLINE explicit Cursor(const Lines<T>& lines) {
    KP_UNROLLED_FOR (int panel = 0; panel < Panels; ++panel)
      at_[panel] = lines.data + panel * lines.panel_stride;
  }
  KP_INLINE const T* vector(int vector, int line = 0) const {
    return at_[vector / kPerPanel] + vector % kPerPanel * kLanes + line * kPanel;
  }
  KP_INLINE void advance(int lines) {
    KP_UNROLLED_FOR (int panel = 0; panel < Panels; ++panel) {
      const T* next = at_[panel] + lines * kPanel;
      keep_in_register(next);
      at_[panel] = next;
    }
  }

 private:
  const T* at_[Panels];
};

KP_INLINE Bits broadcast_bits(const void* from) {
  float word;
  std::memcpy(&word, from, sizeof word);
  return reinterpret_cast<Bits>(Simd::broadcast(word));
}

// A word unpacks into planes, each by one shift and one mask. Plane p has the word's weights p, p + kPlanes,
// and so on, one in each Element.
template <class Element, int kBits>
constexpr int kPlanes = 8 * sizeof(Element) / kBits;

template <class Element, int kBits>
KP_INLINE Bits plane_of(Bits word, int plane) {
  if constexpr (kPlanes<Element, kBits> == 1) {
    return word;
  } else if constexpr (sizeof(Element) == 2) {
    return reinterpret_cast<Bits>(reinterpret_cast<Halfwords>(word) >> plane * kBits &
                                  uint16_t{(1 << kBits) - 1});
  } else {
    return word >> plane * kBits & 0x01010101 * ((1 << kBits) - 1);
  }
}

// Writes each plane as a line of its own.
template <class Element, int kBits>
Lines<uint32_t> unpack_panels(const Lines<uint32_t>& words, Index panels, Index unrolls, void* workspace) {
  using Stored = Bundle<kBits>;
  constexpr int kCount = kPlanes<Element, Stored::kFieldBits>;
  uint32_t* to = static_cast<uint32_t*>(workspace);
  for (Index panel = 0; panel < panels; ++panel) {
    const uint32_t* from = words.data + panel * words.panel_stride;
    for (Index left = unrolls; left; left -= Stored::kUnrolls, from += Stored::kLines * kPanel) {
      KP_UNROLLED_FOR (int line = 0; line < Stored::kFieldLines; ++line, to += kCount * kPanel) {
        KP_UNROLLED_FOR (int at = 0; at < kPanel; at += kLanes) {
          const Bits word = line_in<kBits>(from + at, line);
          KP_UNROLLED_FOR (int plane = 0; plane < kCount; ++plane)
            store_bits(to + plane * kPanel + at, plane_of<Element, Stored::kFieldBits>(word, plane));
        }
      }
    }
  }
  return {static_cast<const uint32_t*>(workspace), unrolls * Index{4 * sizeof(Element)} * kPanel};
}

// For scales and zero points, which are read once for each quantisation block. Their addresses are recomputed
// each time, so that they hold no registers in between.
template <class T>
KP_INLINE Lines<T> line_of(const Lines<T>& lines, Index line) {
  Lines<T> result{lines.data + line * kPanel, lines.panel_stride};
  keep_in_register(result.data);
  keep_in_register(result.panel_stride);
  return result;
}

template <int Vectors>
KP_INLINE void load_zeros(Float (&zeros)[Vectors], const WeightPanels& b, Index block) {
  if (b.integer_zeros.data) {
    const Lines<uint8_t> line = line_of(b.integer_zeros, block);
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) zeros[v] = to_float(Simd::load_bytes(vector_in(line, v)));
  } else if (b.float_zeros.data) {
    const Lines<float> line = line_of(b.float_zeros, block);
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) zeros[v] = Simd::load(vector_in(line, v));
  } else {
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) zeros[v] = Simd::broadcast(b.shared_zero);
  }
}

template <class T>
KP_INLINE Lines<T> scales_of(const WeightPanels& b, Index block) {
  if constexpr (std::is_same_v<T, float>) {
    return line_of(b.scales, block);
  } else {
    return line_of(Lines<T>{reinterpret_cast<const T*>(b.half_scales.data), b.half_scales.panel_stride},
                   block);
  }
}

template <class T, int Vectors, class Reader>
KP_INLINE void load_scales_as(Float (&scales)[Vectors], const WeightPanels& b, Index block,
                              const Reader& reader) {
  const Lines<T> line = scales_of<T>(b, block);
  KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) {
    if (v % kPerPanel == 0) reader.at_line(vector_in(line, v));
    scales[v] = Simd::load(vector_in(line, v));
  }
}

template <int Vectors, class Reader>
KP_INLINE void load_scales(Float (&scales)[Vectors], const WeightPanels& b, Index block,
                           const Reader& reader) {
  if (Reader::kCached || b.scales.data) return load_scales_as<float>(scales, b, block, reader);
  if (b.has_bfloat16_scales) return load_scales_as<BFloat16>(scales, b, block, reader);
  load_scales_as<Float16>(scales, b, block, reader);
}
