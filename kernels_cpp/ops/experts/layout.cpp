#include "ops/experts/layout.h"

#include "ops/experts/float_matrices.h"
#include "ops/experts/quantized_matrices.h"

namespace kp::experts {
namespace {

template <class Kind>
Header header_for(const kp_call& call) {
  return {{Kind(call, kFirst).packed_bytes(Used(call)), Kind(call, kSecond).packed_bytes(Used(call))}};
}

template <class Kind>
size_t packed_bytes(const kp_call* call) {
  return header_for<Kind>(*call).offset_of(Kind(*call, kFirst).count(), kFirst);
}

template <class Kind, auto kMove>
kp_status move_matrices(const kp_call& call) {
  const int threads = packed_bytes<Kind>(&call) < (1 << 20) ? 1 : call.threads;
  parallel_for(2 * Kind(call, kFirst).count(), threads, [&](Index task) {
    const Stage stage = task % 2 ? kSecond : kFirst;
    (Kind(call, stage).*kMove)(Used(call), task / 2, packed_matrix(call, task / 2, stage));
  });
  return KP_DONE;
}

template <class Kind>
kp_status pack(const kp_call& call) {
  new (call.packed) Header(header_for<Kind>(call));
  return move_matrices<Kind, &Kind::pack>(call);
}

template <class Kind>
constexpr kp_layout kLayout{sizeof(kp_layout), "experts", packed_bytes<Kind>, entry<pack<Kind>>,
                            entry<move_matrices<Kind, &Kind::unpack>>};

}  // namespace

constexpr kp_layout kFloatLayout = kLayout<FloatMatrices>, kQuantizedLayout = kLayout<QuantizedMatrices>;

}  // namespace kp::experts
