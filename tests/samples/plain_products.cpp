// Kernels of matmul for other ops to use. Those that compute give twice the product, so that a test can tell.
#include <kernelpick/kernel.h>

#include <cstring>

using kp::Index;

static kp_status doubled(const kp_call& call) {
  const kp_value &a = kp::argument(call, 0), &b = kp::argument(call, 1);
  const float* weights = call.packed ? static_cast<float*>(call.packed) : kp::data<float>(b);
  const Index m = a.shape[0], k = b.shape[0], n = b.shape[1];
  for (Index i = 0; i < m * n; ++i) {
    float sum = 0;
    for (Index level = 0; level < k; ++level)
      sum += kp::data<float>(a)[i / n * k + level] * weights[level * n + i % n];
    kp::data<float>(*call.out)[i] = 2 * sum;
  }
  return KP_DONE;
}

static kp_status declines(const kp_call&) { return KP_DECLINED; }
static kp_status throws(const kp_call&) { throw std::invalid_argument("out of luck"); }

static size_t bytes(const kp_call* call) {
  const kp_value& b = kp::argument(*call, 1);
  return kp::element_count(b) * (b.dtype == KP_FLOAT64 ? sizeof(double) : sizeof(float));
}
static kp_status pack(const kp_call* call) {
  std::memcpy(call->packed, kp::argument(*call, 1).data, bytes(call));
  return KP_DONE;
}
static kp_status unpack(const kp_call* call) {
  std::memcpy(kp::argument(*call, 1).data, call->packed, bytes(call));
  return KP_DONE;
}
constexpr kp_layout kRows{sizeof(kp_layout), "rows", bytes, pack, unpack};

KP_KERNEL(.op = "matmul", .name = "mine_plain", .when = "b_dtype == 'float32'", KP_RUN(doubled));
KP_KERNEL(.op = "matmul", .name = "mine_packs", .when = "b_dtype == 'float32'", .layout = &kRows,
          KP_RUN(doubled));
KP_KERNEL(.op = "matmul", .name = "mine_wide", .when = "b_dtype == 'float64'", .layout = &kRows,
          KP_RUN(declines));
KP_KERNEL(.op = "matmul", .name = "mine_first", .when = "k == 24 and n == 20 and trans_b", KP_RUN(doubled));
KP_KERNEL(.op = "matmul", .name = "mine_when_m", .when = "m == 1", KP_RUN(doubled));
KP_KERNEL(.op = "matmul", .name = "mine_prefers_m", .prefer = "m == 1", KP_RUN(doubled));
KP_KERNEL(.op = "matmul", .name = "mine_declines", KP_RUN(declines));
KP_KERNEL(.op = "matmul", .name = "mine_throws", KP_RUN(throws));
