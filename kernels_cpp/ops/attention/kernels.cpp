// The kernels of attention and rotary. Each is a set of micro-kernels under one of the drivers.

#include "base/targets.h"
#include "kernelpick/sme.h"
#include "ops/attention/problem.h"
#include "ops/attention/rotary.h"

namespace kp::attention {
namespace {

using Driver = void (*)(const Problem&, const Microkernels&, int threads);

template <const Microkernels& kMicrokernels, Driver kDriver>
kp_status attend(const kp_call& call) {
  const Problem problem(call);
  if (element_count(*call.out)) kDriver(problem, kMicrokernels, call.threads);
  return KP_DONE;
}

template <const Microkernels& kMicrokernels>
kp_status rotate(const kp_call& call) {
  return run_rotary(call, kMicrokernels), KP_DONE;
}

// The last resort is a single kernel, so it picks its driver itself.
void by_shape(const Problem& problem, const Microkernels& microkernels, int threads) {
  (problem.queries <= 3 ? run_tokens : run_tiles)(problem, microkernels, threads);
}

constexpr char kPreferTokens[] = "queries <= 3 or (queries <= 6 and heads == groups)";

// For SME. A small product does not repay entering and leaving streaming mode.
constexpr char kPreferOuterProducts[] = "queries >= 4 and queries * heads >= 16 * groups and keys >= 32";

// A kernel's priority is its target's plus the offset.
#define KP_ATTENTION_KERNEL(its_name, target, offset, set, driver, preferred)                               \
  KP_KERNEL(.op = "attention", .name = its_name, .needs = KP_NEEDS(target), .prefer = preferred,            \
            .priority = KP_PRIORITY(target) + (offset), .takes = "mask causal scale length window softcap", \
            .strided = true, KP_RUN_ON(target, attend<set, driver>))
#define KP_ROTARY_KERNEL(its_name, target, set)                                                           \
  KP_KERNEL(.op = "rotary", .name = its_name, .needs = KP_NEEDS(target), .priority = KP_PRIORITY(target), \
            .takes = "positions interleaved", .strided = true, KP_RUN_ON(target, rotate<set>),            \
            .in_place = "x")

// clang-format off
//                  name            target    offset micro-kernels driver      prefer
KP_ATTENTION_KERNEL("portable",     portable, +0,    kPortable,    by_shape,   "");
KP_ATTENTION_KERNEL("avx2",         avx2,     +0,    kAvx2,        run_tiles,  "");
KP_ATTENTION_KERNEL("avx2_token",   avx2,     +1,    kAvx2,        run_tokens, kPreferTokens);
KP_ATTENTION_KERNEL("avx512",       avx512,   +0,    kAvx512,      run_tiles,  "");
KP_ATTENTION_KERNEL("avx512_token", avx512,   +1,    kAvx512,      run_tokens, kPreferTokens);
KP_ATTENTION_KERNEL("neon",         neon,     +0,    kNeon,        run_tiles,  "");
KP_ATTENTION_KERNEL("neon_token",   neon,     +1,    kNeon,        run_tokens, kPreferTokens);
KP_ATTENTION_KERNEL("sme1",         sme1,     +0,    kSme1,        run_tiles,  kPreferOuterProducts);
KP_ATTENTION_KERNEL("sme2",         sme2,     +0,    kSme2,        run_tiles,  kPreferOuterProducts);

KP_ROTARY_KERNEL("portable", portable, kPortable);
KP_ROTARY_KERNEL("avx2",     avx2,     kAvx2);
KP_ROTARY_KERNEL("avx512",   avx512,   kAvx512);
KP_ROTARY_KERNEL("neon",     neon,     kNeon);
// clang-format on

}  // namespace
}  // namespace kp::attention
