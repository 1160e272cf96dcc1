// The kernels of matmul and gemm. Each is a set of micro-kernels on one of the float GEMM's paths.

#include "base/targets.h"
#include "gemm/float/driver.h"
#include "kernelpick/sme.h"
#include "ops/matmul/call.h"
#include "ops/matmul/layout.h"
#include "ops/parameters.h"

namespace kp::matmul {
namespace {

using namespace gemm::floats;
using enum Path;

using ChoosePath = Path (*)(const Product&);

template <Path kPath>
Path always(const Product&) {
  return kPath;
}

// The last resort is a single kernel, so it picks its path itself.
Path by_shape(const Product& product) {
  if (product.n <= kPortable.nr && product.k * product.n <= 64) return kNarrow;
  const bool by_columns = !product.packed && product.b.column_stride != 1;
  if (product.m <= 2 * kPortable.mr) return by_columns ? kDots : kRows;
  if (product.n == 1) return product.a.column_stride == 1 ? kDots : kRows;
  return product.k * product.n <= 4096 ? kSmall : kBlocked;
}

// Whether a kernel lends its micro-kernels to the ops that use matmul. Those for special shapes do not.
template <ChoosePath kChoose>
constexpr bool kLends = false;
template <>
constexpr bool kLends<always<kBlocked>> = true;
template <>
constexpr bool kLends<by_shape> = true;

template <Batch (*kRead)(const kp_call&), const Microkernels& kMicrokernels, ChoosePath kChoose>
kp_status multiply(const kp_call& call) {
  const Batch batch = kRead(call);
  run(batch, kMicrokernels, kChoose(batch.first()), call.threads);
  return KP_DONE;
}

template <Batch (*kRead)(const kp_call&)>
kp_status multiply_pairs(const kp_call& call) {
  const Batch batch = kRead(call);
  if (!run_in_pairs(batch, kAvx512Bf16, call.threads)) run(batch, kAvx512, kBlocked, call.threads);
  return KP_DONE;
}

constexpr char kTypes[] = "b_dtype in ('float32', 'float16', 'bfloat16') and a_dtype in ('float32', b_dtype)";

// Where each path is the fastest.
constexpr char kPreferRows[] = "(rows <= 16 and not trans_b) or (n == 1 and trans_a)";
constexpr char kPreferDots[] =
    "(trans_b and not prepacked and rows <= 24 and k >= 8 * rows) or (n <= 6 and k >= 16 * n and not "
    "trans_a)";
constexpr char kPreferSmall[] = "(k * n <= 4096 or k <= 8) and not trans_b and n > 8";

// Few columns; a batch of small products; a row times many short columns.
constexpr char kPreferNarrow[] =
    "(n <= 8 and (n > 1 or not trans_a or rows < 64 or k <= 16)) or (not prepacked and n > 1 and ("
    "(n <= 64 and (not trans_b or k < 64)) or "
    "(8 * rows <= batch * m and n <= 256 and m * k * n <= 1048576) or "
    "(trans_b and m == 1 and k <= 24)))";

// For SME. A small product does not repay entering and leaving streaming mode. `a` is packed by transposing
// its rows through ZA, so a transposed `a` would be transposed twice.
constexpr char kPreferOuterProducts[] =
    "rows >= 4 and n >= 16 and rows * k * n >= 32768 and (prepacked or not trans_a)";
constexpr char kPreferOneRow[] = "rows == 1 and n >= 64 and k * n >= 32768 and (prepacked or not trans_b)";

#define KP_KERNEL_OF(its_op, optional, Op, its_name, target, more_needs, offset, set, types, preferred, \
                     lent, ...)                                                                         \
  KP_KERNEL(.op = its_op, .name = its_name, .needs = KP_NEEDS(target) more_needs, .when = types,        \
            .prefer = preferred, .priority = KP_PRIORITY(target) + (offset), .takes = optional,         \
            .strided = true, .layout = &kLayout<Op, kNrOf<set>>, KP_RUN_ON(target, __VA_ARGS__),        \
            .tiles = lent)
#define KP_MATMUL_KERNEL(...) KP_KERNEL_OF("matmul", "bias activation", Matmul, __VA_ARGS__)
#define KP_GEMM_OP_KERNEL(...) KP_KERNEL_OF("gemm", "c alpha beta trans_a trans_b", Gemm, __VA_ARGS__)

// Declares a kernel of both ops. Its priority is the target's plus the offset.
#define KP_GEMM_KERNEL(name, target, offset, set, choose, prefer)                                   \
  KP_MATMUL_KERNEL(name, target, "", offset, set, kTypes, prefer, kLends<choose> ? &set : nullptr,  \
                   multiply<read_matmul, set, choose>);                                             \
  KP_GEMM_OP_KERNEL(name, target, "", offset, set, kTypes, prefer, kLends<choose> ? &set : nullptr, \
                    multiply<read_gemm, set, choose>)

// clang-format off
//             name            target    offset micro-kernels path              prefer
KP_GEMM_KERNEL("portable",     portable, +0,    kPortable,    by_shape,         "");

KP_GEMM_KERNEL("simd128",      simd128,  +0,    kSimd128,     always<kBlocked>, "");
KP_GEMM_KERNEL("simd128_rows", simd128,  +1,    kSimd128,     always<kRows>,    kPreferRows);
KP_GEMM_KERNEL("simd128_dots", simd128,  +2,    kSimd128,     always<kDots>,    kPreferDots);

KP_GEMM_KERNEL("avx2",         avx2,     +0,    kAvx2,        always<kBlocked>, "");
KP_GEMM_KERNEL("avx2_rows",    avx2,     +1,    kAvx2,        always<kRows>,    kPreferRows);
KP_GEMM_KERNEL("avx2_dots",    avx2,     +2,    kAvx2,        always<kDots>,    kPreferDots);
KP_GEMM_KERNEL("avx2_small",   avx2,     +3,    kAvx2,        always<kSmall>,   kPreferSmall);
KP_GEMM_KERNEL("avx2_narrow",  avx2,     +4,    kAvx2,        always<kNarrow>,  kPreferNarrow);

KP_GEMM_KERNEL("avx512",       avx512,   +0,    kAvx512,      always<kBlocked>, "");
KP_GEMM_KERNEL("avx512_rows",  avx512,   +1,    kAvx512,      always<kRows>,    kPreferRows);
KP_GEMM_KERNEL("avx512_dots",  avx512,   +2,    kAvx512,      always<kDots>,    kPreferDots);
KP_GEMM_KERNEL("avx512_small", avx512,   +3,    kAvx512,      always<kSmall>,   kPreferSmall);
KP_GEMM_KERNEL("avx512_narrow",avx512,   +4,    kAvx512,      always<kNarrow>,  kPreferNarrow);

KP_GEMM_KERNEL("neon",         neon,     +0,    kNeon,        always<kBlocked>, "");
KP_GEMM_KERNEL("neon_rows",    neon,     +1,    kNeon,        always<kRows>,    kPreferRows);
KP_GEMM_KERNEL("neon_dots",    neon,     +2,    kNeon,        always<kDots>,    kPreferDots);
KP_GEMM_KERNEL("neon_small",   neon,     +3,    kNeon,        always<kSmall>,   kPreferSmall);
KP_GEMM_KERNEL("neon_narrow",  neon,     +4,    kNeon,        always<kNarrow>,  kPreferNarrow);

KP_GEMM_KERNEL("sme1",         sme1,     +0,    kSme1,        always<kBlocked>, kPreferOuterProducts);
KP_GEMM_KERNEL("sme1_rows",    sme1,     +1,    kSme1OneRow,  always<kRows>,    kPreferOneRow);
KP_GEMM_KERNEL("sme2",         sme2,     +0,    kSme2,        always<kBlocked>, kPreferOuterProducts);
KP_GEMM_KERNEL("sme2_rows",    sme2,     +1,    kSme2OneRow,  always<kRows>,    kPreferOneRow);
// clang-format on

constexpr char kBfloat16Weights[] = "b_dtype == 'bfloat16' and a_dtype in ('float32', 'bfloat16')";
constexpr char kPreferPairs[] = "a_dtype == 'bfloat16' and rows >= 8 and n > 16 and k >= 32";

// On Intel's cores with AMX, LLVM's model gives VDPBF16PS half the rate of a multiply-add, which leaves no
// gain.
KP_MATMUL_KERNEL("avx512_bf16", avx512_bf16, " and not amx_bf16", +5, kAvx512, kBfloat16Weights, kPreferPairs,
                 nullptr, multiply_pairs<read_matmul>);
KP_GEMM_OP_KERNEL("avx512_bf16", avx512_bf16, " and not amx_bf16", +5, kAvx512, kBfloat16Weights,
                  kPreferPairs, nullptr, multiply_pairs<read_gemm>);

}  // namespace
}  // namespace kp::matmul
