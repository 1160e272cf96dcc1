// The targets that kernels are compiled for. Every target region and every declaration names a row here, so
// the instructions that a kernel may contain and the features that it asks for are stated side by side.
//
//   KP_TARGET_BEGIN(KP_FEATURES(avx2))
//   KP_KERNEL(..., .needs = KP_NEEDS(avx2), .priority = KP_PRIORITY(avx2) + 1, KP_RUN_ON(avx2, function));
#pragma once

#include "kernelpick/kernel.h"

// GNU as accepts Arm's extensions only on top of Armv8.2, so gcc must name that, unless its baseline is that
// or later. Naming it replaces the baseline, whose functions are then inlined only if no feature was dropped:
// hence `crypto`. Neither that nor Armv8.2 adds an instruction to the kernels.
#if defined(__clang__) || defined(__ARM_FEATURE_DOTPROD) || defined(__ARM_FEATURE_FP16_SCALAR_ARITHMETIC) || \
    defined(__ARM_FEATURE_JCVT)
#define KP_DOTPROD_FEATURES "+dotprod"
#define KP_I8MM_FEATURES "+dotprod+i8mm"
#else
#define KP_DOTPROD_FEATURES "arch=armv8.2-a+crypto+dotprod"
#define KP_I8MM_FEATURES "arch=armv8.2-a+crypto+dotprod+i8mm"
#endif

// Unoptimised, GCC 14 builds a vector from scalars with an instruction of AVX512VL, unasked.
#if !defined(__OPTIMIZE__) && !defined(__clang__) && __GNUC__ >= 14
#define KP_AVX512_NEEDS "avx512f and avx512vl"
#else
#define KP_AVX512_NEEDS "avx512f"
#endif

// A target without a compiler string is its architecture's baseline, and has no target region.
// KP_RUN_ON_SME comes from kernelpick/sme.h.
// clang-format off
//                name           base priority, builds that have it, needs, compiler string
#define KP_TARGET_portable      ( 0, KP_RUN,            "",                          "")
#define KP_TARGET_simd128       (20, KP_RUN_ON_SIMD128, "simd128",                   "")
#define KP_TARGET_avx2          (50, KP_RUN_ON_X86_64,  "avx2 and fma and f16c",     "avx2,fma,f16c")
#define KP_TARGET_avx_vnni      (60, KP_RUN_ON_X86_64,  "avx_vnni and fma and f16c", "avxvnni,avx2,fma,f16c")
#define KP_TARGET_avx512        (70, KP_RUN_ON_X86_64,  KP_AVX512_NEEDS,             "avx512f,avx2,fma,f16c")
#define KP_TARGET_avx512bw      (55, KP_RUN_ON_X86_64,  "avx512bw and avx512vl",     "avx512vl,avx512bw,avx512f,avx2,fma,f16c")
#define KP_TARGET_avx512_vnni   (70, KP_RUN_ON_X86_64,  "avx512_vnni",               "avx512vnni,avx512f,avx2,fma,f16c")
#define KP_TARGET_avx512bw_vnni (70, KP_RUN_ON_X86_64,  "avx512_vnni and avx512bw and avx512vl", \
                                                                                     "avx512vnni,avx512vl,avx512bw,avx512f,avx2,fma,f16c")
#define KP_TARGET_avx512_bf16   (70, KP_RUN_ON_X86_64,  "avx512_bf16 and avx512bw and avx512vl", \
                                                                                     "avx512bf16,avx512vl,avx512bw,avx512f,avx2,fma,f16c")
#define KP_TARGET_neon          (30, KP_RUN_ON_AARCH64, "neon",                      "")
#define KP_TARGET_dotprod       (40, KP_RUN_ON_AARCH64, "dotprod",                   KP_DOTPROD_FEATURES)
#define KP_TARGET_i8mm          (50, KP_RUN_ON_AARCH64, "i8mm and dotprod",          KP_I8MM_FEATURES)
#define KP_TARGET_sme1          (60, KP_RUN_ON_SME,     "sme",                       "sme")
#define KP_TARGET_sme1_i8mm     (60, KP_RUN_ON_SME,     "sme and i8mm",              "sme,i8mm")
#define KP_TARGET_sme2          (70, KP_RUN_ON_SME,     "sme2",                      "sme2")
// clang-format on

// The table is made of macros because a target pragma takes only a string literal.
#define KP_PRIORITY(target) KP_COLUMN(KP_COLUMN_1, KP_TARGET_##target)
#define KP_RUN_ON(target, ...) KP_COLUMN(KP_COLUMN_2, KP_TARGET_##target)(__VA_ARGS__)
#define KP_NEEDS(target) KP_COLUMN(KP_COLUMN_3, KP_TARGET_##target)
#define KP_FEATURES(target) KP_COLUMN(KP_COLUMN_4, KP_TARGET_##target)

#define KP_COLUMN(pick, row) pick row
#define KP_COLUMN_1(a, b, c, d) a
#define KP_COLUMN_2(a, b, c, d) b
#define KP_COLUMN_3(a, b, c, d) c
#define KP_COLUMN_4(a, b, c, d) d
