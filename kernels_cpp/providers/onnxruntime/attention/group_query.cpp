// com.microsoft's GroupQueryAttention, whose cache may have more room than it uses.

#include <algorithm>
#include <cstring>

#include "providers/onnxruntime/attention/masks.h"

namespace kp::ort {
namespace {

class GroupQuery {
 public:
  explicit GroupQuery(HeadsRun& run) : run_(run), form_(run.form) {
    if (const View query = run.input("query").require({-1, -1, -1}), key = run.input("key"); key) {
      q_ = query.by_head(form_.heads), k_ = key.by_head(form_.groups),
      v_ = run.input("value").by_head(form_.groups);
    } else {
      const View all = query.by_head(form_.heads + 2 * form_.groups);
      q_ = all.slice(1, 0, form_.heads), k_ = all.slice(1, form_.heads, form_.groups);
      v_ = all.slice(1, form_.heads + form_.groups, form_.groups);
    }
    batch_ = q_.size(0), tokens_ = q_.size(2), size_ = q_.size(3);
    // A layer that shares another's cache adds no keys of its own.
    k_.require({batch_, form_.groups, k_.size(2) ? tokens_ : 0, size_});
    v_.require({batch_, form_.groups, k_.size(2), size_});
    read_lengths();
  }

  void run() {
    const View keys = present("past_key", "present_key"), values = present("past_value", "present_value");
    View q = q_, k = k_;
    if (const View cos = run_.input("cos_cache"), sin = run_.input("sin_cache"); cos) {
      const View places = positions();
      run_.rotary(q_, cos, sin, places, q = run_.temporary(q_.dtype(), q_.shape()));
      if (k_.size()) run_.rotary(k_, cos, sin, places, k = run_.temporary(k_.dtype(), k_.shape()));
    }
    for (Index item = 0; item < batch_; ++item) {
      copy(k.at(item), keys.at(item).slice(1, kept(item), k.size(2)));
      copy(v_.at(item), values.at(item).slice(1, kept(item), k.size(2)));
    }

    // A bias spans the keys in use, and not all the room.
    View mask = run_.input("attention_bias");
    const Index span = mask ? mask.size(-1) : room_;
    if (is_ragged_) mask = with_hidden(run_, mask, keys_before(run_, lengths_, span), -INFINITY);
    const View out = run_.output("output", q.dtype(), {batch_, tokens_, form_.heads * size_});
    run_.attention(q, keys.slice(2, 0, span), values.slice(2, 0, span), mask, ends_, form_.causal,
                   out.by_head(form_.heads));
  }

 private:
  // A first prompt starts at 0 in each item, and the shorter ones are padded at the end. Later tokens end at
  // each item's own length.
  void read_lengths() {
    const View last_keys = run_.input("seqlens_k"), past = run_.input("past_key");
    if (last_keys.size() != batch_)
      last_keys.refuse("one element for each of the batch of " + std::to_string(batch_));
    const Index total = run_.input("total_sequence_length").integer(0), past_room = past ? past.size(2) : 0;
    if (total < 0 || total > past_room + k_.size(2)) {
      throw std::invalid_argument("total_sequence_length is " + std::to_string(total) +
                                  "; expected from 0 to the " + std::to_string(past_room + k_.size(2)) +
                                  " past and new keys");
    }
    room_ = std::max(total, past_room), is_first_ = total == tokens_;
    lengths_ = run_.temporary(KP_INT64, {batch_}), ends_ = run_.temporary(KP_INT64, {batch_});
    for (Index item = 0; item < batch_; ++item) {
      const Index length = last_keys.integer(item) + 1, fewest = is_first_ ? 0 : tokens_,
                  most = is_first_ ? tokens_ : room_;
      if (length < fewest || length > most) {
        throw std::invalid_argument("seqlens_k[" + std::to_string(item) + "] is " +
                                    std::to_string(length - 1) + "; expected from " +
                                    std::to_string(fewest - 1) + " to " + std::to_string(most - 1));
      }
      lengths_.data<int64_t>()[item] = length, ends_.data<int64_t>()[item] = is_first_ ? tokens_ : length;
      is_ragged_ |= is_first_ && length < tokens_;
    }
  }

  // The past keys that stay.
  Index kept(Index item) const { return ends_.integer(item) - k_.size(2); }

  // With the past in it. If that is in another buffer, the room that stays free is zeroed.
  View present(const char* past_name, const char* name) const {
    const View past = run_.input(past_name);
    if (past) past.require({batch_, form_.groups, run_.input("past_key").size(2), size_});
    const View cache = run_.output(name, q_.dtype(), {batch_, form_.groups, room_, size_});
    if (!cache.size() || (past && past.data() == cache.data() && past.size(2) == room_)) return cache;
    const Index row = cache.stride(2);
    run_.share(batch_ * form_.groups, cache.size() * bytes_of(cache.dtype()), [&](Index group) {
      const Index old = kept(group / form_.groups), used = old + k_.size(2);
      char* const to = cache.data() + group * cache.stride(1);
      if (old) std::memcpy(to, past.data() + group * past.stride(1), old * row);
      std::memset(to + used * row, 0, (room_ - used) * row);
    });
    return cache;
  }

  // In a first prompt, only the first of the position_ids counts.
  View positions() const {
    const View given = run_.input("position_ids"), places = run_.temporary(KP_INT64, {batch_, tokens_});
    for (Index at = 0; at < places.size(); ++at) {
      const Index item = at / tokens_, token = at % tokens_;
      places.data<uint64_t>()[at] = !given      ? ends_.integer(item) - tokens_ + token
                                    : is_first_ ? uint64_t(given.integer(0)) + token
                                                : given.integer(at);
    }
    return places;
  }

  HeadsRun& run_;
  const HeadsForm& form_;
  View q_, k_, v_;
  View lengths_, ends_;  // each item's keys, without and with its padding
  Index batch_, tokens_, size_, room_;
  bool is_first_, is_ragged_ = false;
};

}  // namespace

void run_group_query(HeadsRun& run) { GroupQuery(run).run(); }

}  // namespace kp::ort
