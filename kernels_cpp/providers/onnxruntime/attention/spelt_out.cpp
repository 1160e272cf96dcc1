// Attention as MatMul, Softmax and MatMul, whose operands broadcast and may have any number of axes.

#include <algorithm>

#include "providers/onnxruntime/attention/masks.h"

namespace kp::ort {
namespace {

// The size that some operands' axis broadcasts to, if they fit.
Index common_size(std::initializer_list<const View*> operands, int axis) {
  for (const View* each : operands) {
    if (*each && each->size(axis) != 1) return each->size(axis);
  }
  return 1;
}

void attend_each(HeadsRun& run, const View& q, const View& k, const View& v, const View& mask,
                 const View& out) {
  if (q.rank() == 4) return run.attention(q, k, v, mask, {}, /*causal=*/false, out);
  for (Index i = 0; i < q.size(0); ++i)
    attend_each(run, q.at(i), k.at(i), v.at(i), mask ? mask.broadcast(0, q.size(0)).at(i) : mask, out.at(i));
}

}  // namespace

void run_spelt_out(HeadsRun& run) {
  const HeadsForm& form = run.form;
  View q = run.input("query").transposed(form.query_order),
       v = run.input("value").transposed(form.value_order);
  View k = run.input("key").transposed(form.key_order).swapped(-2, -1), mask = run.input("mask");
  if (const View condition = run.input("condition"))
    mask = with_hidden(run, mask, condition, form.filler, form.hides_true);
  const int output_rank = std::max({q.rank(), k.rank(), v.rank(), mask.rank()}),
            rank = std::max(output_rank, 4);
  for (View* each : {&q, &k, &v, &mask}) *each = each->with_rank(rank);

  std::vector<Index> shape;
  for (int axis = 0; axis < rank - 2; ++axis) {
    const Index size = shape.emplace_back(common_size({&q, &k, &v, &mask}, axis));
    const bool is_one_group = axis == rank - 3 && k.size(axis) == 1 && v.size(axis) == 1;
    q = q.broadcast(axis, size);
    if (!is_one_group) k = k.broadcast(axis, size), v = v.broadcast(axis, size);
  }
  q = q.broadcast(-2, common_size({&q, &mask}, -2)), k = k.broadcast(-2, v.size(-2));
  shape.insert(shape.end(), {q.size(-2), v.size(-1)});
  shape.erase(shape.begin(), shape.end() - output_rank);

  // The output's axis i is the result's axis output_order[i].
  const View result("the result", nullptr, q.dtype(), shape);
  std::vector<int> back(form.output_order.size());
  for (int axis = 0; axis < std::ssize(back); ++axis) back[form.output_order[axis]] = axis;
  const View out = run.output("output", q.dtype(), result.transposed(form.output_order).shape());
  attend_each(run, q, k, v, mask, out.transposed(back).with_rank(rank));
}

}  // namespace kp::ort
