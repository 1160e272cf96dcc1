// The kernel of `kernelpick new my-kernels`, written with Highway. It takes the place of
// src/my_kernels/kernels.cpp.

// kernelpick compiles this file once for each target and chooses among them, so Highway need not. Its x86
// targets would also ask for AES and CLMUL, which ours do not include.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES
#include <hwy/highway.h>
#include <kernelpick/kernel.h>

HWY_BEFORE_NAMESPACE();
namespace {

namespace hn = hwy::HWY_NAMESPACE;

kp_status axpy(const kp_call& call) {
  const float *x = kp::data<float>(kp::argument(call, 0)), *y = kp::data<float>(kp::argument(call, 1));
  const float alpha = kp::real(call, 2);
  float* out = kp::data<float>(*call.out);

  const hn::ScalableTag<float> floats;
  const kp::Index size = kp::element_count(*call.out), lanes = hn::Lanes(floats);
  kp::Index i = 0;
  for (; i + lanes <= size; i += lanes) {
    const auto scaled = hn::Mul(hn::Set(floats, alpha), hn::LoadU(floats, x + i));
    hn::StoreU(hn::Add(scaled, hn::LoadU(floats, y + i)), floats, out + i);
  }
  for (; i < size; ++i) out[i] = alpha * x[i] + y[i];
  return KP_DONE;
}

}  // namespace
HWY_AFTER_NAMESPACE();

KP_KERNEL_FOR_EACH_TARGET(.op = "my_kernels.axpy", .name = "highway", .when = "dtype == 'float32'",
                          .takes = "alpha", KP_RUN(axpy));
