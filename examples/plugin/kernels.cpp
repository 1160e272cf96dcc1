// The kernels of distance.squared. Each instruction set supplies the distance of one point, with two
// sums under way to hide the latency of an addition.

#include <pybind11/pybind11.h>

#include <kernelpick/kernel.h>

#include <algorithm>

#if KP_X86_64
#include <immintrin.h>
#elif KP_AARCH64
#include <arm_neon.h>
#endif

namespace {

using kp::Index;

// Baseline code, written once: it shares the points among threads.
template <float (*distance)(const float*, const float*, Index)>
kp_status for_each_point(const kp_call& call) {
  const kp_value& points = kp::argument(call, 0);
  const float* query = kp::data<float>(kp::argument(call, 1));
  const Index n = points.shape[0], k = points.shape[1], each = 1 + (1 << 16) / (k + 1);
  kp::parallel_for((n + each - 1) / each, call.threads, [&](Index task) {
    for (Index i = task * each; i < std::min(n, (task + 1) * each); ++i) {
      kp::data<float>(*call.out)[i] = distance(kp::data<float>(points) + i * k, query, k);
    }
  });
  return KP_DONE;
}

float portable(const float* x, const float* y, Index k) {
  float sums[8] = {};  // separate sums, which the compiler may keep in vectors
  Index i = 0;
  for (; i + 8 <= k; i += 8) {
    for (int lane = 0; lane < 8; ++lane)
      sums[lane] += (x[i + lane] - y[i + lane]) * (x[i + lane] - y[i + lane]);
  }
  float total = 0;
  for (; i < k; ++i) total += (x[i] - y[i]) * (x[i] - y[i]);
  for (float sum : sums) total += sum;
  return total;
}

#if KP_X86_64
KP_TARGET_BEGIN("avx2,fma")
float avx2(const float* x, const float* y, Index k) {
  __m256 sums[2] = {};
  Index i = 0;
  for (; i + 16 <= k; i += 16) {
    for (int half = 0; half < 2; ++half) {
      const __m256 gap = _mm256_loadu_ps(x + i + 8 * half) - _mm256_loadu_ps(y + i + 8 * half);
      sums[half] = _mm256_fmadd_ps(gap, gap, sums[half]);
    }
  }
  const __m256 sum = sums[0] + sums[1];
  const __m128 quad = _mm256_castps256_ps128(sum) + _mm256_extractf128_ps(sum, 1);
  float total = (quad[0] + quad[2]) + (quad[1] + quad[3]);
  for (; i < k; ++i) total += (x[i] - y[i]) * (x[i] - y[i]);
  return total;
}
KP_TARGET_END

KP_TARGET_BEGIN("avx512f")
float avx512(const float* x, const float* y, Index k) {
  __m512 sums[2] = {};
  Index i = 0;
  for (; i + 32 <= k; i += 32) {
    for (int half = 0; half < 2; ++half) {
      const __m512 gap = _mm512_loadu_ps(x + i + 16 * half) - _mm512_loadu_ps(y + i + 16 * half);
      sums[half] = _mm512_fmadd_ps(gap, gap, sums[half]);
    }
  }
  __m512 sum = sums[0] + sums[1];
  for (; i < k; i += 16) {
    const __mmask16 inside = k - i >= 16 ? 0xFFFF : (1 << (k - i)) - 1;  // the other lanes are not read
    const __m512 gap = _mm512_maskz_loadu_ps(inside, x + i) - _mm512_maskz_loadu_ps(inside, y + i);
    sum = _mm512_fmadd_ps(gap, gap, sum);
  }
  float quad[4];
  for (int lane = 0; lane < 4; ++lane)
    quad[lane] = (sum[lane] + sum[lane + 4]) + (sum[lane + 8] + sum[lane + 12]);
  return (quad[0] + quad[2]) + (quad[1] + quad[3]);
}
KP_TARGET_END
#endif

#if KP_AARCH64
// NEON is part of AArch64's baseline, so it needs no target region.
float neon(const float* x, const float* y, Index k) {
  float32x4_t sums[2] = {};
  Index i = 0;
  for (; i + 8 <= k; i += 8) {
    for (int half = 0; half < 2; ++half) {
      const float32x4_t gap = vsubq_f32(vld1q_f32(x + i + 4 * half), vld1q_f32(y + i + 4 * half));
      sums[half] = vfmaq_f32(sums[half], gap, gap);
    }
  }
  return vaddvq_f32(vaddq_f32(sums[0], sums[1])) + portable(x + i, y + i, k - i);
}
#endif

}  // namespace

KP_KERNEL(.op = "distance.squared", .name = "avx512", .needs = "avx512f", .priority = 230,
          KP_RUN_ON_X86_64(for_each_point<avx512>));
KP_KERNEL(.op = "distance.squared", .name = "avx2", .needs = "avx2 and fma", .priority = 220,
          KP_RUN_ON_X86_64(for_each_point<avx2>));
KP_KERNEL(.op = "distance.squared", .name = "neon", .needs = "neon", .priority = 220,
          KP_RUN_ON_AARCH64(for_each_point<neon>));
KP_KERNEL(.op = "distance.squared", .name = "portable", KP_RUN(for_each_point<portable>));

// An ordinary module, which can export whatever else the package needs.
PYBIND11_MODULE(_kernels, module) { module.doc() = "The C++ kernels of distance.squared"; }
