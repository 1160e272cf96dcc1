// Target regions: the only places where code may use more than the baseline instruction set.
//
//   #include <immintrin.h>            // every system header comes first
//   KP_TARGET_BEGIN("avx2,fma")
//   namespace { ... }                 // anonymous, or the linker could hand a wide copy of a
//   KP_TARGET_END                     // shared inline function to baseline code
//   KP_KERNEL(...);                   // outside, since it runs at import on every CPU
#ifndef KERNELPICK_TARGET_H_
#define KERNELPICK_TARGET_H_

#define KP_PRAGMA(...) _Pragma(#__VA_ARGS__)

#if defined(__clang__)
#define KP_TARGET_BEGIN(features) \
  KP_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define KP_TARGET_END KP_PRAGMA(clang attribute pop)
#else
#define KP_TARGET_BEGIN(features) KP_PRAGMA(GCC push_options) KP_PRAGMA(GCC target(features))
#define KP_TARGET_END KP_PRAGMA(GCC pop_options)
#endif

// Only the library's own build defines KP_MINIMAL_BUILD, so a plug-in keeps all its kernels.
#if defined(KP_MINIMAL_BUILD)
#define KP_NOT_BUILT(reason) .not_built = "this is a minimal build (KERNELPICK_MINIMAL=1)"
#else
#define KP_NOT_BUILT(reason) .not_built = reason
#endif

// KP_RUN_ON_X86_64(function) ends a declaration. For another target it says why the kernel is not built,
// and the function need not exist.
#if defined(__x86_64__) && !defined(KP_MINIMAL_BUILD)
#define KP_X86_64 1
#define KP_RUN_ON_X86_64(...) .run = ::kp::entry<__VA_ARGS__>
#else
#define KP_X86_64 0
#define KP_RUN_ON_X86_64(...) KP_NOT_BUILT("the build's target is not x86-64")
#endif

#if defined(__aarch64__) && !defined(KP_MINIMAL_BUILD)
#define KP_AARCH64 1
#define KP_RUN_ON_AARCH64(...) .run = ::kp::entry<__VA_ARGS__>
#else
#define KP_AARCH64 0
#define KP_RUN_ON_AARCH64(...) KP_NOT_BUILT("the build's target is not AArch64")
#endif

// A WebAssembly module cannot test for SIMD128: a runtime without it refuses the whole module.
#if defined(__wasm_simd128__) && !defined(KP_MINIMAL_BUILD)
#define KP_SIMD128 1
#define KP_RUN_ON_SIMD128(...) .run = ::kp::entry<__VA_ARGS__>
#else
#define KP_SIMD128 0
#define KP_RUN_ON_SIMD128(...) KP_NOT_BUILT("the build's target is not WebAssembly with SIMD128")
#endif

#define KP_RUN(...) .run = ::kp::entry<__VA_ARGS__>

#endif  // KERNELPICK_TARGET_H_
