// Element types, and the system headers that vector code needs before its target region opens. See also
// x86.h.
//
// Each <target>-inl.h beside this one, except for SME, defines `Simd` for one instruction set, and is
// included inside a target region and an anonymous namespace. `Simd` has:
//
//   Float, Bits, Int        GNU vectors of kLanes floats, and of as many uint32_t and int32_t
//   kFused                  whether multiply_add rounds only once
//   load, store             a whole vector of float, Float16 or BFloat16, at any address
//   load_first, store_first 1 to kLanes - 1 floats, touching no other memory; the rest load as zero.
//                           On x86 they take half precision too.
//   FirstLanes              only where there are mask registers: see math-inl.h
//   load_bytes, low_bytes   kLanes bytes, one to a lane; the lowest byte of each of 16 lanes
//   field_minus<kBits>      the unsigned number in some bits of each lane, less a float
//   in_order                its argument, which the compiler must compute just there
//   broadcast, multiply_add, accumulate (the same in place, for inner loops), sum, transpose
//   accumulate_lane         only where it is one instruction: `accumulate`, by one lane of a vector
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "kernelpick/target.h"

#if KP_AARCH64
#include <arm_neon.h>
#endif

namespace kp {

enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};
using Bytes16 = int8_t __attribute__((vector_size(16)));

template <class Simd>
concept MultipliesByLane = requires { &Simd::accumulate_lane; };

}  // namespace kp

#define KP_INLINE [[gnu::always_inline]] inline

// For a loop over an array of vectors, which stays in registers only if the loop is unrolled in full.
#define KP_UNROLLED_FOR KP_PRAGMA(GCC unroll 32) for
#define KP_FOR_TILE(r, rows, v, vectors)     \
  KP_UNROLLED_FOR (int r = 0; r < rows; ++r) \
    KP_UNROLLED_FOR (int v = 0; v < vectors; ++v)
