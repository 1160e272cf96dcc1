// Defines kMicrokernels from Simd and the constants kMr, kVectors and kAccumulators. Included inside a target
// region.

// clang-format off
#include "simd/math-inl.h"
#include "simd/interleave-inl.h"
#include "gemm/float/tiles-inl.h"
#include "gemm/float/stream-inl.h"
#include "gemm/float/dots-inl.h"
#include "gemm/float/narrow-inl.h"
#include "gemm/float/transpose-inl.h"
#include "gemm/float/convert-inl.h"
// clang-format on

#define KP_FOR_TYPE(dtype, function, ...)                 \
  (dtype == KP_FLOAT32   ? function<float>(__VA_ARGS__)   \
   : dtype == KP_FLOAT16 ? function<Float16>(__VA_ARGS__) \
                         : function<BFloat16>(__VA_ARGS__))

void tiles(const Block& block) { KP_FOR_TYPE(block.b.dtype, tiles_as, block); }
void stream(const Block& block) { KP_FOR_TYPE(block.b.dtype, stream_as, block); }
void dots(const Block& block) { KP_FOR_TYPE(block.b.dtype, dots_as, block); }

void widen(const Matrix& from, Index rows, Index columns, const Panels& to) {
  KP_FOR_TYPE(from.dtype, widen_as, from, rows, columns, to);
}

void finish(const Matrix& from, Index rows, Index columns, Activation activation, const Matrix& to) {
  KP_FOR_TYPE(to.dtype, finish_as, from, rows, columns, activation, to);
}

#undef KP_FOR_TYPE

constexpr Microkernels kMicrokernels{kLanes, kMr,    kNr,    tiles,    stream, dots, tiles_as<float, true>,
                                     widen,  finish, narrow, transpose};
