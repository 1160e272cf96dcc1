// ONNX's Attention and com.microsoft's MultiHeadAttention, whose present is their past followed by the new
// keys.

#include <algorithm>
#include <cstring>

#include "providers/onnxruntime/attention/masks.h"

namespace kp::ort {
namespace {

// Just `added` if there is no past, and the model does not use the present.
View after_past(HeadsRun& run, const char* past_name, const char* name, const View& added) {
  const View past = run.input(past_name);
  if (!past && !run.has_output(name)) return added;
  const Index batch = added.size(0), groups = added.size(1), size = added.size(3);
  const Index old = past ? past.require({batch, groups, -1, size}).size(2) : 0;
  const View present = run.output(name, added.dtype(), {batch, groups, old + added.size(2), size});
  if (past && past.size()) {
    run.share(batch * groups, past.size() * bytes_of(past.dtype()), [&](Index group) {
      std::memcpy(present.data() + group * present.stride(1), past.data() + group * past.stride(1),
                  past.stride(1));
    });
  }
  copy(added, present.slice(2, old, added.size(2)));
  return present;
}

Index past_length(const HeadsRun& run) {
  const View past = run.input("past_key");
  return past ? past.size(2) : 0;
}

View filled(HeadsRun& run, Index count, int64_t value) {
  const View values = run.temporary(KP_INT64, {count});
  std::fill_n(values.data<int64_t>(), count, value);
  return values;
}

// The output has the query's form: [B, T, H * Dv], or [B, H, T, Dv].
View output_by_head(HeadsRun& run, const View& q, const View& v) {
  if (run.input("query").rank() == 4)
    return run.output("output", q.dtype(), {q.size(0), q.size(1), q.size(2), v.size(3)});
  return run.output("output", q.dtype(), {q.size(0), q.size(2), q.size(1) * v.size(3)}).by_head(q.size(1));
}

// The first query stands at the key `first`, whether or not the last one then stands at the last key.
void attend_from(HeadsRun& run, Index first, const View& q, const View& k, const View& v, const View& mask) {
  const Index end = first + q.size(2), keys = k.size(2);
  const View out = output_by_head(run, q, v);
  if (!run.form.causal || end == keys) return run.attention(q, k, v, mask, {}, run.form.causal, out);
  if (end < keys) return run.attention(q, k, v, mask, filled(run, q.size(0), end), /*causal=*/true, out);
  const View band = with_hidden(run, mask, causal_band(run, first, q.size(2), keys), -INFINITY);
  run.attention(q, k, v, band, {}, /*causal=*/false, out);
}

// A copy of `x`, which is [B, T, size], plus its part of the bias. That starts at `first`.
View plus_bias(HeadsRun& run, const View& x, const View& bias, Index first) {
  const Index size = x.require({-1, -1, -1}).size(2);
  const float* const addends = bias.require({-1}).slice(0, first, size).data<float>();
  const View sums = run.temporary(KP_FLOAT32, x.shape());
  if (!sums.size()) return sums;
  for_each_row(sums, x, [=](char* to, const char* from) {
    for (Index i = 0; i < size; ++i)
      reinterpret_cast<float*>(to)[i] = reinterpret_cast<const float*>(from)[i] + addends[i];
  });
  return sums;
}

// A key_padding_mask gives each item's length, or a flag for each key, or for each query and key.
View unpadded_keys(HeadsRun& run, const View& padding, Index batch, Index queries, Index keys) {
  if (padding.rank() == 1) {
    if (padding.size() != 3 * batch + 2) padding.require({batch});
    return keys_before(run, padding.slice(0, 0, batch), keys);
  }
  if (padding.rank() == 2) return padding.require({batch, keys}).reshaped({batch, 1, 1, keys});
  return padding.require({batch, queries, keys}).reshaped({batch, 1, queries, keys});
}

}  // namespace

void run_onnx_attention(HeadsRun& run) {
  const View q = run.input("query").by_head(run.form.heads), mask = run.input("attn_mask");
  View k = after_past(run, "past_key", "present_key", run.input("key").by_head(run.form.groups));
  View v = after_past(run, "past_value", "present_value", run.input("value").by_head(run.form.groups));
  v.require({-1, -1, k.size(2), -1});
  const Index all_keys = k.size(2);
  // The keys past a short mask's end are hidden.
  if (mask.rank() && mask.size(-1) < all_keys)
    k = k.slice(2, 0, mask.size(-1)), v = v.slice(2, 0, mask.size(-1));
  if (const View lengths = run.input("nonpad_kv_seqlen"))
    return run.attention(q, k, v, mask, lengths.require({q.size(0)}), run.form.causal,
                         output_by_head(run, q, v));
  attend_from(run, past_length(run), q, k, v, mask);
}

void run_multi_head(HeadsRun& run) {
  View q = run.input("query").require({-1, -1, -1}), k = run.input("key"), v = run.input("value");
  if (const View bias = run.input("bias")) {
    const Index hidden = q.size(2);
    q = plus_bias(run, q, bias, 0);
    // Keys that come by head, as in cross-attention, have theirs already.
    if (k.rank() != 4) k = plus_bias(run, k, bias, hidden), v = plus_bias(run, v, bias, 2 * hidden);
  }
  const Index heads = run.form.heads;
  q = q.by_head(heads);
  k = after_past(run, "past_key", "present_key", k.by_head(heads).require({-1, heads, -1, -1}));
  v = after_past(run, "past_value", "present_value", v.by_head(heads));

  const Index first = past_length(run), queries = q.size(2), keys = k.size(2);
  View mask = run.input("attention_bias");
  if (const View padding = run.input("key_padding_mask"))
    mask = with_hidden(run, mask, unpadded_keys(run, padding, q.size(0), queries, keys), run.form.filler);
  if (!run.form.causal || !queries || first + queries >= keys) return attend_from(run, first, q, k, v, mask);

  // With more new keys than queries, ONNX Runtime lets the last query see them all.
  const View band = causal_band(run, first, queries, keys);
  std::fill_n(band.at(queries - 1).data<bool>(), keys, true);
  run.attention(q, k, v, with_hidden(run, mask, band, -INFINITY), {}, /*causal=*/false,
                output_by_head(run, q, v));
}

}  // namespace kp::ort
