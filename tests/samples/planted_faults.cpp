// Kernels of tests.planted, which copies floats. The name of each that uses a feature outside its needs
// starts with that feature and two underscores. Each fault is reached in every way that `verify` follows.
#include <kernelpick/kernel.h>
#include <kernelpick/sme.h>

#include <cstring>

namespace {

kp_status copy(const kp_call& call) {
  const size_t bytes = kp::element_count(*call.out) * sizeof(float);
  if (bytes) std::memcpy(call.out->data, kp::argument(call, 0).data, bytes);
  return KP_DONE;
}

// As assembly, so that a compiler which lacks the feature builds it too, and none can drop it.
#define PLANT(name, code)                                            \
  struct name {                                                      \
    [[gnu::always_inline]] static void run() { asm volatile(code); } \
  }

template <class Code>
[[gnu::noinline]] void helper() {
  Code::run();
}

// No call has this many threads, so a fault is never run: only reading the code can find it.
bool never(const kp_call& call) { return call.threads > 1 << 20; }

template <class Code>
kp_status inlined(const kp_call& call) {
  if (never(call)) Code::run();
  return copy(call);
}

template <class Code>
kp_status in_helper(const kp_call& call) {
  if (never(call)) helper<Code>();
  return copy(call);
}

template <class Code>
kp_status in_task(const kp_call& call) {
  kp::parallel_for(never(call), call.threads, [](kp::Index) { helper<Code>(); });
  return copy(call);
}

void nothing() {}

template <class Code>
kp_status in_table(const kp_call& call) {
  static void (*const kTable[])() = {nothing, nothing, helper<Code>};
  kTable[never(call) ? call.threads % 3 : 0]();
  return copy(call);
}

template <class Code>
kp_status in_switch(const kp_call& call) {
  switch (never(call) ? call.threads % 8 : 8) {
    case 0:
      return KP_DECLINED;
    case 1:
      throw std::runtime_error("one");
    case 2:
      kp::Scratch(2);
      break;
    case 3:
      KP_LOG_DEBUG("three");
      break;
    case 4:
      helper<Code>();
      break;
    case 5:
      return KP_FAILED;
    case 6:
      kp::Scratch(6);
      return KP_BAD_VALUE;
  }
  return copy(call);
}

#define DECLARE_WAY(prefix, its_needs, way, Code) \
  KP_KERNEL(.op = "tests.planted", .name = prefix #way, .needs = its_needs, KP_RUN(way<Code>))
#define DECLARE(prefix, its_needs, Code)           \
  DECLARE_WAY(prefix, its_needs, inlined, Code);   \
  DECLARE_WAY(prefix, its_needs, in_helper, Code); \
  DECLARE_WAY(prefix, its_needs, in_task, Code);   \
  DECLARE_WAY(prefix, its_needs, in_table, Code);  \
  DECLARE_WAY(prefix, its_needs, in_switch, Code)

// The same code, once with too few needs and once with enough.
#define BOTH(feature, too_few, enough, Code) \
  DECLARE(feature "__", too_few, Code);      \
  DECLARE("right_" feature "_", enough, Code)

#if KP_X86_64
PLANT(Zmm, "vaddps %zmm0, %zmm1, %zmm2");
PLANT(Fma, "vfmadd231ps %ymm0, %ymm1, %ymm2");
PLANT(Vnni, "vpdpbusd %zmm0, %zmm1, %zmm2");
PLANT(HighYmm, "vaddps %ymm16, %ymm1, %ymm2");
PLANT(Avx2, "vpaddd %ymm0, %ymm1, %ymm2");

BOTH("avx512f", "avx2", "avx512f", Zmm);
BOTH("fma", "avx2", "avx2 and fma or avx512f", Fma);
BOTH("avx512_vnni", "avx512f", "avx512_vnni", Vnni);
BOTH("avx512vl", "avx512bw", "avx512vl", HighYmm);
BOTH("avx2", "avx2 or fma", "avx2 or neon", Avx2);
#else
// smmla v0.4s, v1.16b, v2.16b; sdot v0.4s, v1.16b, v2.16b; zero {zt0}; cntd xzr; add v0.4s, v1.4s, v2.4s
// One is written as data, as some libraries do.
#define SMMLA ".inst 0x4e82a420\n"
#define SDOT ".word 0x4e829420\n"
#define ZERO_ZT0 ".inst 0xc0480001\n"
#define CNTD ".inst 0x04e0e3ff\n"
#define NEON_ADD ".inst 0x4ea28420\n"
#define STREAMING(code) ".inst 0xd503477f\n" code ".inst 0xd503467f\n"

PLANT(I8mm, SMMLA);
PLANT(Dotprod, SDOT);
PLANT(Sme2, STREAMING(ZERO_ZT0));
PLANT(SveAfterStreaming, STREAMING("") CNTD);
PLANT(SveWhileStreaming, STREAMING(CNTD));
PLANT(NeonWhileStreaming, STREAMING(NEON_ADD));

BOTH("i8mm", "dotprod", "i8mm", I8mm);
BOTH("dotprod", "neon", "dotprod", Dotprod);
BOTH("sme2", "sme", "sme2", Sme2);
BOTH("sve", "sme2", "sme and sve_bits >= 128", SveAfterStreaming);
BOTH("sme_fa64", "sme and sve", "sme_fa64", NeonWhileStreaming);
DECLARE("right_streaming_", "sme", SveWhileStreaming);
#endif

#if KP_SME
// As a kernel's author would write it, with the mode changed by kp::call_streaming.
KP_SME_BEGIN("sme2")
[[gnu::noinline]] void two_vectors(float* const& data) KP_STREAMING {
  svst1(svptrue_c32(), data, svld1_x2(svptrue_c32(), data + 1));
}
void by_sme2(float* const& data) KP_STREAMING { two_vectors(data); }
KP_SME_END
KP_SME_BEGIN("sme")
void by_sme1(float* const& data) KP_STREAMING { svst1(svptrue_b32(), data, svdup_f32(svcntw())); }
KP_SME_END

template <auto function>
kp_status streamed(const kp_call& call) {
  kp::parallel_for(never(call), call.threads,
                   [&](kp::Index) { kp::call_streaming<function>(kp::data<float>(*call.out)); });
  return copy(call);
}
KP_KERNEL(.op = "tests.planted", .name = "sme2__intrinsics", .needs = "sme", KP_RUN(streamed<by_sme2>));
KP_KERNEL(.op = "tests.planted", .name = "right_sme2_intrinsics", .needs = "sme2", KP_RUN(streamed<by_sme2>));
KP_KERNEL(.op = "tests.planted", .name = "right_sme1_intrinsics", .needs = "sme", KP_RUN(streamed<by_sme1>));
#endif

}  // namespace
