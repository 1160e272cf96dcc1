// The kernels of matmul_nbits and dynamic_quantize_matmul. Each is a set of micro-kernels on one of the
// quantised GEMMs' paths.

#include <string_view>

#include "base/targets.h"
#include "kernelpick/sme.h"
#include "ops/parameters.h"
#include "ops/quantized/calls.h"

namespace kp::quantized {
namespace {

using namespace gemm::quantized;
using enum Path;

template <const auto& kMicrokernels, Path kPath>
kp_status on_path(const kp_call& call) {
  return multiply(call, kMicrokernels, kPath);
}

// The last resort is a single kernel, so it picks its path itself.
Path by_shape(const kp_call& call) {
  const kp_value& out = *call.out;
  return element_count(out) <= kFewRows * out.shape[out.ndim - 1] ? kRows : kBlocked;
}

kp_status portable_nbits(const kp_call& call) {
  const bool in_float = std::string_view(argument(call, MatmulNbits::compute).text) == "float";
  return multiply(call, in_float ? kPortableFloat : kPortableInt8, by_shape(call));
}

kp_status portable_dynamic(const kp_call& call) { return multiply(call, kPortableDynamic, by_shape(call)); }

constexpr char kPreferRows[] = "rows <= 12", kPreferFloatRows[] = "rows <= 8";

// For SME. A small product does not repay entering and leaving streaming mode, and a few rows leave most of
// an outer product idle.
constexpr char kPreferOuterProducts[] = "rows >= 6 and n >= 16 and rows * k * n >= 131072";
constexpr char kPreferOneRow[] = "rows == 1 and n >= 64 and k * n >= 131072";
constexpr char kPreferSmeFloat[] = "rows > 8 and n >= 16 and rows * k * n >= 131072";

// A kernel's priority is its target's plus the offset. The last argument is its function.
#define KP_NBITS_KERNEL(its_name, target, offset, its_when, preferred, ...)                            \
  KP_KERNEL(.op = "matmul_nbits", .name = its_name, .needs = KP_NEEDS(target), .when = its_when,       \
            .prefer = preferred, .priority = KP_PRIORITY(target) + (offset),                           \
            .takes = "zero_points bits block_size k bias activation compute", .layout = &kNbitsLayout, \
            KP_RUN_ON(target, __VA_ARGS__))
#define KP_DYNAMIC_KERNEL_WITH(its_name, target, offset, lent, preferred, ...)                         \
  KP_KERNEL(.op = "dynamic_quantize_matmul", .name = its_name, .needs = KP_NEEDS(target),              \
            .prefer = preferred, .priority = KP_PRIORITY(target) + (offset),                           \
            .takes = "zero_point bias activation per_row", .strided = true, .layout = &kDynamicLayout, \
            KP_RUN_ON(target, __VA_ARGS__), .tiles = lent)

#define KP_NBITS_INT8_KERNEL(name, target, offset, set, path, prefer) \
  KP_NBITS_KERNEL(name, target, offset, "compute == 'int8'", prefer, on_path<set, path>)
#define KP_NBITS_FLOAT_KERNEL(name, target, offset, set, path, prefer) \
  KP_NBITS_KERNEL(name, target, offset, "compute == 'float'", prefer, on_path<set, path>)

// The blocked kernels lend their micro-kernels to the ops that use this one.
#define KP_DYNAMIC_KERNEL(name, target, offset, set, path, prefer) \
  KP_DYNAMIC_KERNEL_WITH(name, target, offset, path == kBlocked ? &set : nullptr, prefer, on_path<set, path>)

KP_NBITS_KERNEL("portable", portable, +0, "", "", portable_nbits);
KP_DYNAMIC_KERNEL_WITH("portable", portable, +0, &kPortableDynamic, "", portable_dynamic);

// clang-format off
//                   name                target       offset micro-kernels    path      prefer
KP_NBITS_INT8_KERNEL("avx2",             avx2,        +0,    kAvx2Int8,       kBlocked, "");
KP_NBITS_INT8_KERNEL("avx2_rows",        avx2,        +1,    kAvx2Int8,       kRows,    kPreferRows);
KP_NBITS_INT8_KERNEL("avx512bw",         avx512bw,    +0,    kAvx512bwInt8,   kBlocked, "");
KP_NBITS_INT8_KERNEL("avx512bw_rows",    avx512bw,    +1,    kAvx512bwInt8,   kRows,    kPreferRows);
KP_NBITS_INT8_KERNEL("avx_vnni",         avx_vnni,    +0,    kAvxVnniInt8,    kBlocked, "");
KP_NBITS_INT8_KERNEL("avx_vnni_rows",    avx_vnni,    +1,    kAvxVnniInt8,    kRows,    kPreferRows);
KP_NBITS_INT8_KERNEL("avx512_vnni",      avx512_vnni, +0,    kAvx512VnniInt8, kBlocked, "");
KP_NBITS_INT8_KERNEL("avx512_vnni_rows", avx512_vnni, +1,    kAvx512VnniInt8, kRows,    kPreferRows);
KP_NBITS_INT8_KERNEL("neon",             neon,        +0,    kNeonInt8,       kBlocked, "");
KP_NBITS_INT8_KERNEL("neon_rows",        neon,        +1,    kNeonInt8,       kRows,    kPreferRows);
KP_NBITS_INT8_KERNEL("dotprod",          dotprod,     +0,    kDotprodInt8,    kBlocked, "");
KP_NBITS_INT8_KERNEL("dotprod_rows",     dotprod,     +1,    kDotprodInt8,    kRows,    kPreferRows);
KP_NBITS_INT8_KERNEL("i8mm",             i8mm,        +0,    kI8mmInt8,       kBlocked, "");
KP_NBITS_INT8_KERNEL("i8mm_rows",        i8mm,        +1,    kI8mmInt8,       kRows,    kPreferRows);
KP_NBITS_INT8_KERNEL("sme2",             sme2,        +0,    kSme2Int8,       kBlocked, kPreferOuterProducts);
KP_NBITS_KERNEL("sme2_rows", sme2, +1, "compute == 'int8' and bits in (2, 4, 8)", kPreferOneRow, on_path<kSme2Int8, kRows>);

//                    name                 target  offset micro-kernels path      prefer
KP_NBITS_FLOAT_KERNEL("avx2_float",        avx2,   +0,    kAvx2Float,   kBlocked, "");
KP_NBITS_FLOAT_KERNEL("avx2_float_rows",   avx2,   +1,    kAvx2Float,   kRows,    kPreferFloatRows);
KP_NBITS_FLOAT_KERNEL("avx512_float",      avx512, +0,    kAvx512Float, kBlocked, "");
KP_NBITS_FLOAT_KERNEL("avx512_float_rows", avx512, +1,    kAvx512Float, kRows,    kPreferFloatRows);
KP_NBITS_FLOAT_KERNEL("neon_float",        neon,   +0,    kNeonFloat,   kBlocked, "");
KP_NBITS_FLOAT_KERNEL("neon_float_rows",   neon,   +1,    kNeonFloat,   kRows,    kPreferFloatRows);
KP_NBITS_FLOAT_KERNEL("sme1_float",        sme1,   +0,    kSme1Float,   kBlocked, kPreferSmeFloat);
KP_NBITS_FLOAT_KERNEL("sme2_float",        sme2,   +0,    kSme2Float,   kBlocked, kPreferSmeFloat);

//                name                target       offset micro-kernels       path      prefer
KP_DYNAMIC_KERNEL("avx2",             avx2,        +0,    kAvx2Dynamic,       kBlocked, "");
KP_DYNAMIC_KERNEL("avx2_rows",        avx2,        +1,    kAvx2Dynamic,       kRows,    kPreferRows);
KP_DYNAMIC_KERNEL("avx512bw",         avx512bw,    +0,    kAvx512bwDynamic,   kBlocked, "");
KP_DYNAMIC_KERNEL("avx512bw_rows",    avx512bw,    +1,    kAvx512bwDynamic,   kRows,    kPreferRows);
KP_DYNAMIC_KERNEL("avx_vnni",         avx_vnni,    +0,    kAvxVnniDynamic,    kBlocked, "");
KP_DYNAMIC_KERNEL("avx_vnni_rows",    avx_vnni,    +1,    kAvxVnniDynamic,    kRows,    kPreferRows);
KP_DYNAMIC_KERNEL("avx512_vnni",      avx512_vnni, +0,    kAvx512VnniDynamic, kBlocked, "");
KP_DYNAMIC_KERNEL("avx512_vnni_rows", avx512_vnni, +1,    kAvx512VnniDynamic, kRows,    kPreferRows);
KP_DYNAMIC_KERNEL("neon",             neon,        +0,    kNeonDynamic,       kBlocked, "");
KP_DYNAMIC_KERNEL("neon_rows",        neon,        +1,    kNeonDynamic,       kRows,    kPreferRows);
KP_DYNAMIC_KERNEL("dotprod",          dotprod,     +0,    kDotprodDynamic,    kBlocked, "");
KP_DYNAMIC_KERNEL("dotprod_rows",     dotprod,     +1,    kDotprodDynamic,    kRows,    kPreferRows);
KP_DYNAMIC_KERNEL("i8mm",             i8mm,        +0,    kI8mmDynamic,       kBlocked, "");
KP_DYNAMIC_KERNEL("i8mm_rows",        i8mm,        +1,    kI8mmDynamic,       kRows,    kPreferRows);
KP_DYNAMIC_KERNEL("sme1",             sme1_i8mm,   +0,    kSme1Dynamic,       kBlocked, kPreferOuterProducts);
KP_DYNAMIC_KERNEL("sme1_rows",        sme1_i8mm,   +1,    kSme1Dynamic,       kRows,    kPreferOneRow);
KP_DYNAMIC_KERNEL("sme2",             sme2,        +0,    kSme2Dynamic,       kBlocked, kPreferOuterProducts);
KP_DYNAMIC_KERNEL("sme2_rows",        sme2,        +1,    kSme2Dynamic,       kRows,    kPreferOneRow);
// clang-format on

}  // namespace
}  // namespace kp::quantized
