// How to ask KP_TARGET_BEGIN for Arm's extensions.
//
// GNU as takes them only on top of Armv8.2, so gcc must name that, unless its baseline is that or later.
// Naming it replaces the baseline, whose functions are then inlined only if no feature was dropped: hence
// `crypto`. Neither that nor Armv8.2 adds an instruction to the kernels.
#pragma once

#if defined(__clang__) || defined(__ARM_FEATURE_DOTPROD) || defined(__ARM_FEATURE_FP16_SCALAR_ARITHMETIC) || \
    defined(__ARM_FEATURE_JCVT)
#define KP_DOTPROD_TARGET "+dotprod"
#define KP_I8MM_TARGET "+dotprod+i8mm"
#else
#define KP_DOTPROD_TARGET "arch=armv8.2-a+crypto+dotprod"
#define KP_I8MM_TARGET "arch=armv8.2-a+crypto+dotprod+i8mm"
#endif
