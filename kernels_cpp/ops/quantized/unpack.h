// From the words of a strip to vectors. Included inside a target region, after simd/math.h.
//
// A `Dot` says how an instruction set multiplies integers, four bytes or two halves to a lane:
//
//   Element        int8_t or int16_t: the signed activations, and the width of the unsigned weights
//   accumulate     adds a lane's products to its sum; or else
//   product, add   do that in two steps
//   kNarrow        whether the sum is kept as two halves, which `total` adds up

using Halfwords = uint16_t __attribute__((vector_size(sizeof(Bits))));

constexpr int kPerPanel = kPanel / kLanes, kPerStep = kStep / kLanes;

template <class T>
KP_INLINE const T* vector_in(const Lines<T>& lines, int vector) {
  return lines.data + vector / kPerPanel * lines.panel_step + vector % kPerPanel * kLanes;
}

// A place in each of some panels. Every panel has a register, so that no address needs arithmetic.
template <class T, int Panels>
class Cursor {
 public:
  KP_INLINE explicit Cursor(const Lines<T>& lines) {
    KP_UNROLLED_FOR (int panel = 0; panel < Panels; ++panel)
      at_[panel] = lines.data + panel * lines.panel_step;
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

KP_INLINE Bits load_bits(const void* from) {
  Bits bits;
  std::memcpy(&bits, from, sizeof bits);
  return bits;
}

KP_INLINE void store_bits(void* to, Bits bits) { std::memcpy(to, &bits, sizeof bits); }

KP_INLINE Bits broadcast_bits(const void* from) {
  float word;
  std::memcpy(&word, from, sizeof word);
  return reinterpret_cast<Bits>(Simd::broadcast(word));
}

// A word unpacks into planes: plane p has the word's weights p, p + kPlanes, and so on, one to an element.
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
Lines<uint32_t> unpack_panels(const Lines<uint32_t>& words, Index panels, Index steps, void* workspace) {
  constexpr int kCount = kPlanes<Element, kBits>;
  const Index lines = steps * kBits / 2;
  uint32_t* to = static_cast<uint32_t*>(workspace);
  for (Index panel = 0; panel < panels; ++panel) {
    const uint32_t* from = words.data + panel * words.panel_step;
    for (Index line = 0; line < lines; ++line, from += kPanel, to += kCount * kPanel) {
      KP_UNROLLED_FOR (int at = 0; at < kPanel; at += kLanes) {
        const Bits word = load_bits(from + at);
        KP_UNROLLED_FOR (int plane = 0; plane < kCount; ++plane)
          store_bits(to + plane * kPanel + at, plane_of<Element, kBits>(word, plane));
      }
    }
  }
  return {static_cast<const uint32_t*>(workspace), lines * kCount * kPanel};
}

// For what is read once in a block. Its addresses are worked out afresh, to spare the registers.
template <class T>
KP_INLINE Lines<T> line_of(const Lines<T>& lines, Index line) {
  Lines<T> result{lines.data + line * kPanel, lines.panel_step};
  keep_in_register(result.data);
  keep_in_register(result.panel_step);
  return result;
}

template <int Vectors>
KP_INLINE void load_zeros(Float (&zeros)[Vectors], const Strip& b, Index block) {
  if (b.whole_zeros.data) {
    const Lines<uint8_t> line = line_of(b.whole_zeros, block);
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) zeros[v] = to_float(Simd::load_bytes(vector_in(line, v)));
  } else if (b.float_zeros.data) {
    const Lines<float> line = line_of(b.float_zeros, block);
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) zeros[v] = Simd::load(vector_in(line, v));
  } else {
    KP_UNROLLED_FOR (int v = 0; v < Vectors; ++v) zeros[v] = Simd::broadcast(b.middle);
  }
}
