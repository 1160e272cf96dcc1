// The driver of rotary. Each token's angles are read once, for all its heads.

#include "ops/attention/rotary.h"

#include "ops/attention/operands.h"
#include "ops/parameters.h"

namespace kp::attention {
namespace {

// The elements that justify one more thread.
constexpr Index kElementsPerThread = 1 << 15;

class Rotation {
 public:
  Rotation(const kp_call& call, const Microkernels& microkernels)
      : microkernels_(microkernels),
        x_(argument(call, Rotary::x)),
        cos_(argument(call, Rotary::cos)),
        sin_(argument(call, Rotary::sin)),
        out_(*call.out),
        positions_(argument(call, Rotary::positions)),
        counts_up_(argument(call, Rotary::positions).kind != KP_ARRAY),
        interleaved_(argument(call, Rotary::interleaved).integer),
        heads_(call.out->shape[1]),
        tokens_(call.out->shape[2]),
        size_(call.out->shape[3]),
        rows_(argument(call, Rotary::cos).shape[0]),
        pairs_(argument(call, Rotary::cos).shape[1]) {}

  // Tokens are numbered through the whole batch.
  void require_in_tables(Index count) const {
    for (Index token = 0; token < count; ++token) {
      if (const int64_t position = position_of(token); position < 0 || position >= rows_) {
        throw std::invalid_argument("the position " + std::to_string(position) + " is outside the " +
                                    std::to_string(rows_) + " rows of cos and sin");
      }
    }
  }

  void run(Index first, Index end) const {
    const Index padded = round_up(size_, kWidestVector);
    const Scratch scratch(5 * padded * sizeof(float));
    float *const staged = scratch.as<float>(), *const tables = staged + padded;
    for (Index token = first; token < end; ++token) {
      const Index position = position_of(token);
      const float* cos = as_floats(microkernels_, cos_.row(0, 0, position), cos_.format, pairs_, tables);
      const float* sin =
          as_floats(microkernels_, sin_.row(0, 0, position), sin_.format, pairs_, tables + padded);
      if (interleaved_)
        cos = doubled(cos, 1, tables + 2 * padded), sin = doubled(sin, -1, tables + 3 * padded);
      const Index batch = token / tokens_, in_batch = token % tokens_;
      for (Index head = 0; head < heads_; ++head)
        rotate(x_.row(batch, head, in_batch), cos, sin, staged, out_.row(batch, head, in_batch));
    }
  }

 private:
  // A first position is checked before any is counted up from it, so the sum cannot overflow.
  int64_t position_of(Index token) const {
    return positions_.at(token / tokens_, token % tokens_) + (counts_up_ ? token % tokens_ : 0);
  }

  const float* doubled(const float* table, float first_sign, float* to) const {
    for (Index i = 0; i < pairs_; ++i) to[2 * i] = first_sign * table[i], to[2 * i + 1] = table[i];
    return to;
  }

  void rotate(const char* from, const float* cos, const float* sin, float* staged, char* to) const {
    const float* x = as_floats(microkernels_, from, x_.format, size_, staged);
    float* y = out_.format.is_dense_float32() ? reinterpret_cast<float*>(to) : staged;
    (interleaved_ ? microkernels_.rotate_neighbours : microkernels_.rotate_halves)(x, cos, sin, pairs_, y);
    if (x != y) std::copy(x + 2 * pairs_, x + size_, y + 2 * pairs_);
    if (y == staged) microkernels_.write(y, size_, to, out_.format);
  }

  const Microkernels& microkernels_;
  const Heads x_, cos_, sin_, out_;
  const Integers positions_;
  const bool counts_up_, interleaved_;
  const Index heads_, tokens_, size_, rows_, pairs_;
};

}  // namespace

void run_rotary(const kp_call& call, const Microkernels& microkernels) {
  const Rotation rotation(call, microkernels);
  const Index tokens = call.out->shape[0] * call.out->shape[2], elements = element_count(*call.out);
  if (elements == 0) return;
  rotation.require_in_tables(tokens);
  const Index parts =
      std::clamp<Index>(elements / kElementsPerThread, 1, std::min<Index>(call.threads, tokens));
  parallel_for(parts, call.threads,
               [&](Index part) { rotation.run(tokens * part / parts, tokens * (part + 1) / parts); });
}

}  // namespace kp::attention
