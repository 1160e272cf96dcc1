// The driver for one token, or a few.
//
// A token's keys are cut into chunks, at places that depend on nothing else. Each chunk gets a softmax of its
// own, and those are merged from first to last. So threads can share the chunks, and change no bit.

#include <cmath>

#include "ops/attention/problem.h"

namespace kp::attention {
namespace {

// The elements of the cache that justify one more thread, and one more task.
constexpr Index kElementsPerThread = 1 << 15, kElementsPerTask = 1 << 19;

// Threads take tasks as they come free. With several each, a slow core delays only a small part of the work.
constexpr Index kTasksPerThread = 8;

// For each head, the weighted sum of some values, followed by its softmax's maximum and total.
struct Partial {
  static Index stride_for(const Problem& problem) {
    return round_up(problem.value_size + 2, kWidestVector) + kWidestVector;
  }

  float* sums(Index head) const { return data + head * stride; }
  float& maximum(Index head) const { return sums(head)[stride - 2]; }
  float& total(Index head) const { return sums(head)[stride - 1]; }

  float* data;
  Index stride;
};

class Worker {
 public:
  Worker(const Problem& problem, const Microkernels& microkernels, Index first_head, Index heads)
      : problem_(problem),
        microkernels_(microkernels),
        first_head_(first_head),
        heads_(heads),
        size_(round_up(problem.size, microkernels.lanes)),
        value_size_(round_up(problem.value_size, microkernels.lanes)),
        scratch_(place(Parts())) {
    place(Parts(scratch_.as<float>()));
  }

  // Reads the token's queries, and returns the number of its chunks.
  Index turn_to(Token token) {
    token_ = token, seen_ = problem_.seen_by(token.query, problem_.length_of(token.batch));
    for (Index h = 0; h < heads_; ++h) {
      float* const query = queries_ + h * size_;
      microkernels_.read(row_of(problem_.q, h), problem_.q.format, problem_.size, query);
      for (Index at = 0; at < problem_.size; ++at) query[at] *= problem_.scale;
    }
    return divide_up(seen_.end - seen_.first, kChunk);
  }

  void attend(Index chunk, const Partial& partial) const {
    const Index first = seen_.first + chunk * kChunk, count = std::min(kChunk, seen_.end - first);
    const Heads& mask = problem_.mask;
    microkernels_.token.score(queries_, heads_, rows_of(problem_.k, problem_.size, first, count), scores_);
    const float* addends = nullptr;
    for (Index h = 0; h < heads_; ++h) {
      if (problem_.softcap) microkernels_.cap(scores_ + h * kChunk, count, problem_.softcap);
      if (mask.data && (h == 0 || mask.head_stride))
        addends = as_floats(microkernels_, row_of(mask, h) + first * mask.format.stride, mask.format, count,
                            staged_);
      microkernels_.token.weigh(scores_ + h * kChunk, count, addends, partial.maximum(h), partial.total(h));
      std::fill_n(partial.sums(h), value_size_, 0);
    }
    microkernels_.token.blend(scores_, heads_, rows_of(problem_.v, problem_.value_size, first, count),
                              partial.data, partial.stride);
  }

  // Merges the chunks that `partial_of` gives, and writes the result.
  template <class PartialOf>
  void finish(Index chunks, const PartialOf& partial_of) const {
    for (Index h = 0; h < heads_; ++h) {
      std::fill_n(whole_.sums(h), value_size_, 0);
      whole_.maximum(h) = kNoMaximum, whole_.total(h) = 0;
    }
    for (Index chunk = 0; chunk < chunks; ++chunk) merge(partial_of(chunk));
    for (Index h = 0; h < heads_; ++h) {
      const float factor = whole_.total(h) == 0 ? 0 : 1 / whole_.total(h);
      float* const sums = whole_.sums(h);
      for (Index at = 0; at < value_size_; ++at) sums[at] *= factor;
      microkernels_.write(sums, problem_.value_size, row_of(problem_.out, h), problem_.out.format);
    }
  }

  void run(Token token) {
    finish(turn_to(token), [&](Index chunk) { return attend(chunk, part_), part_; });
  }

 private:
  size_t place(Parts parts) {
    const Index stride = Partial::stride_for(problem_);
    const bool stages = !is_readable(problem_.k) || !is_readable(problem_.v);
    queries_ = parts.take(heads_ * size_), scores_ = parts.take(heads_ * kChunk);
    staged_ = parts.take(kChunk * (stages ? std::max(size_, value_size_) : 1));
    whole_ = {parts.take(heads_ * stride), stride}, part_ = {parts.take(heads_ * stride), stride};
    return parts.bytes();
  }

  char* row_of(const Heads& array, Index head) const {
    return array.row(token_.batch, token_.group * problem_.share + first_head_ + head, token_.query);
  }

  static bool is_readable(const Heads& cache) { return cache.format.stride == bytes_of(cache.format.dtype); }

  Cache rows_of(const Heads& cache, Index size, Index first, Index count) const {
    const char* row = cache.row(token_.batch, token_.group, first);
    if (is_readable(cache)) return {row, cache.format.dtype, cache.token_stride, count, size};
    const Index padded = round_up(size, microkernels_.lanes);
    for (Index r = 0; r < count; ++r)
      microkernels_.read(row + r * cache.token_stride, cache.format, size, staged_ + r * padded);
    return {reinterpret_cast<const char*>(staged_), KP_FLOAT32, padded * 4, count, padded};
  }

  void merge(const Partial& part) const {
    for (Index h = 0; h < heads_; ++h) {
      const float rise = part.maximum(h) - whole_.maximum(h);
      const float smaller = std::abs(rise) > 80 ? 0 : std::exp(-std::abs(rise));
      const float old_factor = rise > 0 ? smaller : 1, new_factor = rise > 0 ? 1 : smaller;
      float* const sums = whole_.sums(h);
      const float* const more = part.sums(h);
      for (Index at = 0; at < value_size_; ++at) sums[at] = sums[at] * old_factor + more[at] * new_factor;
      whole_.total(h) = whole_.total(h) * old_factor + part.total(h) * new_factor;
      whole_.maximum(h) = std::max(whole_.maximum(h), part.maximum(h));
    }
  }

  const Problem& problem_;
  const Microkernels& microkernels_;
  const Index first_head_, heads_;
  const Index size_, value_size_;  // padded to whole vectors
  float *queries_, *scores_, *staged_;
  Partial whole_, part_;
  const Scratch scratch_;
  Token token_;
  Keys seen_;
};

}  // namespace

void run_heads(const Problem& problem, const Microkernels& microkernels, Token token, Index first,
               Index end) {
  Worker(problem, microkernels, first, end - first).run(token);
}

void run_tokens(const Problem& problem, const Microkernels& microkernels, int threads) {
  const Index tokens = problem.batch * problem.groups * problem.queries;
  const auto token_at = [&](Index index) {
    const Index group = index / problem.queries;
    return Token{group / problem.groups, group % problem.groups, index % problem.queries};
  };
  Index longest = 0;
  for (Index item = 0; item < problem.batch; ++item) longest = std::max(longest, problem.length_of(item));
  longest = std::min(longest, problem.window);
  const double elements =
      double(tokens) * longest * (problem.size + problem.value_size) * divide_up(problem.share, 4);
  threads = static_cast<int>(std::clamp<double>(elements / kElementsPerThread, 1, threads));
  const Index tasks =
      threads == 1
          ? 1
          : threads * Index(std::clamp<double>(elements / threads / kElementsPerTask, 1, kTasksPerThread));

  const Index chunks = divide_up(longest, kChunk);
  if (chunks <= 1 || tokens % tasks == 0 || tokens >= kTasksPerThread * tasks) {
    const Index parts = std::min(tokens, tasks);
    return parallel_for(parts, threads, [&](Index part) {
      Worker worker(problem, microkernels, 0, problem.share);
      for (Index index = tokens * part / parts; index < tokens * (part + 1) / parts; ++index)
        worker.run(token_at(index));
    });
  }

  // Too few tokens to keep the threads evenly busy, so they share each one's chunks.
  const Index stride = Partial::stride_for(problem), all = tokens * chunks, parts = std::min(all, tasks);
  const Scratch partials(all * problem.share * stride * sizeof(float));
  const auto partial_at = [&](Index index) {
    return Partial{partials.as<float>() + index * problem.share * stride, stride};
  };
  parallel_for(parts, threads, [&](Index part) {
    Worker worker(problem, microkernels, 0, problem.share);
    const Index first = all * part / parts;
    for (Index index = first, count = 0; index < all * (part + 1) / parts; ++index) {
      if (index == first || index % chunks == 0) count = worker.turn_to(token_at(index / chunks));
      if (index % chunks < count) worker.attend(index % chunks, partial_at(index));
    }
  });
  Worker worker(problem, microkernels, 0, problem.share);
  for (Index index = 0; index < tokens; ++index)
    worker.finish(worker.turn_to(token_at(index)),
                  [&](Index chunk) { return partial_at(index * chunks + chunk); });
}

}  // namespace kp::attention
