// Kernels with one fault each, for verify to find. The op tests.twice doubles a float32 array.

#include <kernelpick/kernel.h>

#include <cstdlib>
#include <cstring>

namespace {

using kp::Index;

struct Twice {
  explicit Twice(const kp_call& call)
      : x(static_cast<float*>(kp::argument(call, 0).data)),
        out(static_cast<float*>(call.out->data)),
        size(kp::element_count(*call.out)) {}

  void run(Index count) const {
    for (Index i = 0; i < count; ++i) out[i] = 2 * x[i];
  }

  volatile float *x, *out;  // so that no stray access is optimised away
  Index size;
};

// Gives the right answer, and then does something more.
template <void (*kFault)(const Twice&)>
kp_status then(const kp_call& call) {
  const Twice twice(call);
  twice.run(twice.size);
  kFault(twice);
  return KP_DONE;
}

void nothing(const Twice&) {}

void wrong_tail(const Twice& t) {
  if (t.size > 8 && t.size % 8) t.out[t.size - 1] = t.x[t.size - 1];
}

void over_read(const Twice& t) { [[maybe_unused]] const float value = t.x[t.size]; }

void under_read(const Twice& t) { [[maybe_unused]] const float value = t.x[-1]; }

void over_write(const Twice& t) { t.out[t.size] = 0; }

void under_write(const Twice& t) { t.out[-1] = 0; }

void input_write(const Twice& t) { t.x[0] = 0; }

void undone_write(const Twice& t) { t.x[0] = t.x[0]; }

void illegal(const Twice&) {
#if defined(__x86_64__)
  asm volatile("ud2");
#else
  asm volatile(".long 0");
#endif
}

void hang(const Twice& t) {
  while (true) t.out[0] = 0;
}

void quit(const Twice&) { std::_Exit(0); }

// Right only while `out` starts as NaN, which no comparison holds for.
kp_status stale_maximum(const kp_call& call) {
  const Twice t(call);
  for (Index i = 0; i < t.size; ++i) {
    if (!(t.out[i] >= 2 * t.x[i])) t.out[i] = 2 * t.x[i];
  }
  return KP_DONE;
}

kp_status unwritten(const kp_call& call) {
  const Twice twice(call);
  twice.run(twice.size - 1);
  return KP_DONE;
}

kp_status late_decline(const kp_call& call) {
  Twice(call).run(1);
  return KP_DECLINED;
}

kp_status thread_bits(const kp_call& call) {
  then<nothing>(call);
  if (call.threads > 1) *static_cast<uint32_t*>(call.out->data) ^= 1;
  return KP_DONE;
}

#define TWICE(label, ...) KP_KERNEL(.op = "tests.twice", .name = label, __VA_ARGS__)

TWICE("right", KP_RUN(then<nothing>));
TWICE("wrong_tail", KP_RUN(then<wrong_tail>));
TWICE("over_read", KP_RUN(then<over_read>));
TWICE("under_read", KP_RUN(then<under_read>));
TWICE("over_write", KP_RUN(then<over_write>));
TWICE("under_write", KP_RUN(then<under_write>));
TWICE("input_write", KP_RUN(then<input_write>));
TWICE("undone_write", KP_RUN(then<undone_write>));
TWICE("illegal", KP_RUN(then<illegal>));
TWICE("hang", KP_RUN(then<hang>));
TWICE("quit", KP_RUN(then<quit>));
TWICE("unwritten", KP_RUN(unwritten));
TWICE("late_decline", KP_RUN(late_decline));
TWICE("thread_bits", KP_RUN(thread_bits));
TWICE("ignores_strides", .strided = true, KP_RUN(then<nothing>));

// A layout for matmul whose unpacking leaves out the last element. Its kernel runs nothing.
size_t bytes(const kp_call* call) { return kp::element_count(kp::argument(*call, 1)) * sizeof(float); }

kp_status pack(const kp_call* call) {
  std::memcpy(call->packed, kp::argument(*call, 1).data, bytes(call));
  return KP_DONE;
}

kp_status unpack(const kp_call* call) {
  std::memcpy(kp::argument(*call, 1).data, call->packed, bytes(call) - sizeof(float));
  return KP_DONE;
}

kp_status decline(const kp_call&) { return KP_DECLINED; }

constexpr kp_layout kShort{sizeof(kp_layout), "short", bytes, pack, unpack};

KP_KERNEL(.op = "matmul", .name = "short_unpack", .when = "k == n == 64 and b_dtype == 'float32'",
          .layout = &kShort, KP_RUN(decline));

}  // namespace
KP_KERNEL(.op = "tests.twice", .name = "stale_maximum", KP_RUN(stale_maximum));
