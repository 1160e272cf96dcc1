#include "providers/onnxruntime/attention/masks.h"

#include <algorithm>

namespace kp::ort {
namespace {

// Adds addend_of(element) to each of `sums`, to whose shape `terms` is broadcast.
template <class T, class AddendOf>
void add_terms(const View& sums, View terms, AddendOf addend_of) {
  terms = terms.with_rank(sums.rank());
  for (int axis = 0; axis < sums.rank(); ++axis) terms = terms.broadcast(axis, sums.size(axis));
  const Index count = sums.size(-1), step = terms.stride(-1) / Index{sizeof(T)};
  for_each_row(sums, terms, [=](char* to, const char* from) {
    float* const row = reinterpret_cast<float*>(to);
    for (Index i = 0; i < count; ++i) row[i] += addend_of(reinterpret_cast<const T*>(from)[i * step]);
  });
}

template <class T>
void add_filler(const View& sums, const View& kept, float filler, bool inverted) {
  const float addends[] = {inverted ? 0 : filler, inverted ? filler : 0};
  add_terms<T>(sums, kept, [=](T flag) { return flag > 0 ? addends[1] : addends[0]; });
}

}  // namespace

View with_hidden(HeadsRun& run, const View& mask, const View& kept, float filler, bool inverted) {
  const int rank = std::max({mask.rank(), kept.rank(), 1});
  const View flags = kept.with_rank(rank), addends = mask.with_rank(rank);
  std::vector<Index> shape(flags.shape().begin(), flags.shape().end());
  for (int axis = 0; mask && axis < rank; ++axis) {
    if (shape[axis] == 1) shape[axis] = addends.size(axis);
  }
  const View sums = run.temporary(KP_FLOAT32, shape);
  if (!sums.size()) return sums;
  std::fill_n(sums.data<float>(), sums.size(), 0);
  (kept.dtype() == KP_BOOL ? add_filler<uint8_t> : add_filler<int32_t>)(sums, flags, filler, inverted);
  if (mask.dtype() == KP_BOOL) add_filler<uint8_t>(sums, addends, -INFINITY, /*inverted=*/false);
  if (mask.dtype() == KP_FLOAT32) add_terms<float>(sums, addends, [](float addend) { return addend; });
  if (mask.dtype() == KP_FLOAT16)
    add_terms<uint16_t>(sums, addends, [](uint16_t bits) { return float(detail::from_half(bits, 10)); });
  return sums;
}

View keys_before(HeadsRun& run, const View& lengths, Index keys) {
  const View kept = run.temporary(KP_BOOL, {lengths.size(), 1, 1, keys});
  for (Index item = 0; item < lengths.size(); ++item) {
    const int64_t length = lengths.integer(item);
    for (Index key = 0; key < keys; ++key) kept.data<bool>()[item * keys + key] = key < length;
  }
  return kept;
}

View causal_band(HeadsRun& run, Index first, Index queries, Index keys) {
  const View kept = run.temporary(KP_BOOL, {queries, keys});
  const Index window = run.form.window.value_or(first + queries);
  for (Index query = 0; query < queries; ++query) {
    for (Index key = 0; key < keys; ++key)
      kept.data<bool>()[query * keys + key] = key <= first + query && first + query - key < window;
  }
  return kept;
}

}  // namespace kp::ort
