// The intrinsics, for the files that include avx2.h or avx512.h. They take long to parse, so no other does.
#pragma once

#include "simd/types.h"

#if KP_X86_64
#include <immintrin.h>
#endif
