#include "ops/attention/problem.h"

#include "base/require.h"
#include "ops/parameters.h"

namespace kp::attention {

Problem::Problem(const kp_call& call)
    : q(argument(call, Attention::q)),
      k(argument(call, Attention::k)),
      v(argument(call, Attention::v)),
      out(*call.out),
      length(argument(call, Attention::length)) {
  const auto has = [&](int position) { return argument(call, position).kind != KP_NONE; };
  const Index *of_q = argument(call, Attention::q).shape, *of_v = argument(call, Attention::v).shape;
  batch = of_q[0], queries = of_q[2], size = of_q[3];
  groups = of_v[1], keys = of_v[2], value_size = of_v[3];
  share = groups ? of_q[1] / groups : 0;
  if (has(Attention::mask)) mask = Heads(argument(call, Attention::mask));
  has_length = has(Attention::length), causal = argument(call, Attention::causal).integer;
  window = has(Attention::window) ? argument(call, Attention::window).integer : keys;
  scale = has(Attention::scale) ? kScale.check(argument(call, Attention::scale).real)
                                : 1 / std::sqrt(double(std::max<Index>(size, 1)));
  softcap = has(Attention::softcap) ? kSoftcap.check(argument(call, Attention::softcap).real) : 0;

  for (Index item = 0; has_length && item < batch; ++item) {
    if (const int64_t given = length.at(0, item); given < 0 || given > keys) {
      throw std::invalid_argument("length must be from 0 to the " + std::to_string(keys) + " keys, not " +
                                  std::to_string(given));
    }
  }
}

}  // namespace kp::attention
