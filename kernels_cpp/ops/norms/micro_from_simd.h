// Defines kMicro from Simd. Included inside a target region.

// clang-format off
#include "simd/math.h"
#include "ops/norms/vectors.h"
#include "ops/norms/convert.h"
#include "ops/norms/norm_loops.h"
#include "ops/norms/softmax_loops.h"
// clang-format on

constexpr Micro kMicro{widen,        narrow,          measure_rows,      normalize_rows, exponentiate_rows,
                       scale_rows,   measure_columns, normalize_columns, raise_maxima,   exponentiate_columns,
                       scale_columns};
