// RotaryEmbedding, of ONNX and of com.microsoft.

#include <numeric>

#include "providers/onnxruntime/attention/node.h"

namespace kp::ort {
namespace {

View counting_from(HeadsRun& run, int64_t first, Index rows, Index columns) {
  const View positions = run.temporary(KP_INT64, {rows, columns});
  std::iota(positions.data<uint64_t>(), positions.data<uint64_t>() + positions.size(), uint64_t(first));
  return positions;
}

void rotate_input(HeadsRun& run, Index heads, const View& cos, const View& sin, const View& positions) {
  const View input = run.input("input"), x = input.by_head(heads);
  const Index rotated = run.form.rotated ? run.form.rotated : x.size(3);
  const View out = run.output("output", input.dtype(), input.shape());
  run.rotary(x, cos.require({-1, rotated / 2}), sin, positions, out.by_head(heads));
}

}  // namespace

void run_onnx_rotary(HeadsRun& run) {
  const View cos = run.input("cos_cache"), sin = run.input("sin_cache");
  if (const View positions = run.input("position_ids"))
    return rotate_input(run, run.form.heads, cos, sin, positions);

  // The tables then have a row for each token.
  const Index batch = cos.require({-1, -1, -1}).size(0), tokens = cos.size(1), pairs = cos.size(2);
  sin.require({batch, tokens, pairs});
  rotate_input(run, run.form.heads, cos.reshaped({batch * tokens, pairs}),
               sin.reshaped({batch * tokens, pairs}), counting_from(run, 0, batch, tokens));
}

void run_microsoft_rotary(HeadsRun& run) {
  const View input = run.input("input"), cos = run.input("cos_cache");
  const Index pairs = cos.size(-1),
              heads = run.form.heads || !pairs ? run.form.heads : input.size(-1) / (2 * pairs);
  View positions = run.input("position_ids");
  if (positions.rank() < 2 && positions.size() == 1)
    positions = counting_from(run, positions.integer(0), 1, input.size(-2));
  rotate_input(run, heads, cos, run.input("sin_cache"), positions);
}

}  // namespace kp::ort
