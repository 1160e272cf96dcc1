// Defines kMicrokernels from Simd. Included inside a target region.

// clang-format off
#include "simd/math-inl.h"
#include "ops/attention/rows-inl.h"
#include "ops/attention/weights-inl.h"
#include "ops/attention/tiles-inl.h"
#include "ops/attention/token-inl.h"
#include "ops/attention/rotate-inl.h"
// clang-format on

// A tile has `kVectors` vectors of queries, and at most `kSums` accumulators.
template <int kSums, int kVectors, Index kKeyBlock>
constexpr Microkernels kMicrokernels{kLanes,
                                     read,
                                     write,
                                     cap,
                                     {kVectors * kLanes, kKeyBlock, transpose, add_transposed, add_to_all,
                                      spread, multiply<kSums, kVectors>, hide, weigh_tile, finish},
                                     {score<kSums>, weigh_row, blend<kSums>},
                                     rotate_halves,
                                     rotate_neighbours};
