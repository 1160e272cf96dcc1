#include "ops/experts/driver.h"

#include "ops/experts/groups.h"
#include "ops/experts/micro.h"
#include "ops/quantized/rows.h"
#include "ops/require.h"

namespace kp::experts {
namespace {

enum Parameter { kX, kLogits };
enum Keyword { kBias1, kBias2, kTopK, kNormalize, kActivation, kAlpha, kBeta, kLimit };

// The most rows that each pair of uses serves; one more pair serves the rest. Mirrors `_HEIGHTS` in
// api/_ops/mixture.py.
constexpr Index kHeights[] = {1, 3, 8, 16};

// Tokens are routed this many at a time, which bounds the scratch memory.
constexpr Index kBatch = 4096;

// Multiply-adds that pay for one more thread, and values that pay for one in a step between the products.
constexpr double kWorkPerThread = 1 << 18;
constexpr Index kValuesPerThread = 1 << 14;

// Calls `work(first, last)` for runs of `count` rows that have `values` in all.
template <class Work>
void share_rows(Index count, Index values, int threads, const Work& work) {
  const Index parts = std::clamp<Index>(values / kValuesPerThread, 1, std::min<Index>(threads, count));
  if (parts == 1) return work(0, count);
  parallel_for(parts, threads, [&](Index part) { work(count * part / parts, count * (part + 1) / parts); });
}

// The rows of an argument of any float type and strides, as float32. Each is valid until the next is read.
class RowReader {
 public:
  RowReader(const kp_value& array, const Micro& micro)
      : rows_(array, micro.floats), scratch_((rows_.k() + kWidestVector) * sizeof(float)) {}

  const float* read(Index row) const { return rows_.read(row, 0, rows_.k(), scratch_.as<float>()); }
  void copy(Index row, float* to) const { std::copy_n(read(row), rows_.k(), to); }

 private:
  const quantized::Activations rows_;
  const Scratch scratch_;
};

Swiglu swiglu_of(const kp_value* keywords) {
  const kp_value& limit = keywords[kLimit];
  require(limit.kind == KP_NONE || limit.real >= 0, "limit", "None, or a number from 0 up", limit.real);
  return {static_cast<float>(keywords[kAlpha].real), static_cast<float>(keywords[kBeta].real),
          limit.kind == KP_NONE ? std::numeric_limits<float>::infinity() : static_cast<float>(limit.real)};
}

class Mixture {
 public:
  Mixture(const kp_call& call, const kp_value* keywords, const Matrices& first, const Matrices& second,
          const Micro& micro)
      : call_(call),
        keywords_(keywords),
        matrices_{&first, &second},
        micro_(micro),
        routing_{first.count(), keywords[kTopK].integer, keywords[kNormalize].integer != 0},
        swiglu_(swiglu_of(keywords)),
        gated_(keywords[kActivation].kind == KP_TEXT &&
               keywords[kActivation].text == std::string_view("swiglu")),
        activation_(gated_ ? Activation::kNone : activation_of(keywords[kActivation])),
        hidden_(second.n()),
        inner_(gated_ ? first.n() / 2 : first.n()) {}

  void run() const {
    const Index tokens = argument(call_, kLogits).shape[0];
    if (tokens == 0 || hidden_ == 0) return;
    const double work =
        double(cost_of(tokens)) * routing_.top_k * hidden_ * (matrices_[kFirst]->n() + inner_);
    const int threads = static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, call_.threads));
    const Index batch = matmul::even_part(tokens, kBatch, 1);
    for (Index top = 0; top < tokens; top += batch) run_batch(top, std::min(batch, tokens - top), threads);
  }

 private:
  void run_batch(Index top, Index tokens, int threads) const {
    const size_t count = tokens * routing_.top_k;
    const Scratch choices(count * sizeof(Choice)), visits(count * sizeof(Visit));
    route(top, tokens, choices.as<Choice>(), threads);
    const std::vector<Group> groups =
        group_by_expert({choices.as<Choice>(), count}, routing_, visits.as<Visit>());

    const matmul::Matrix out = matmul::Matrix{call_.out->data, call_.out->dtype, hidden_, 1}.from(top, 0);
    const Scratch wide(out.dtype == KP_FLOAT32 ? 0 : tokens * hidden_ * sizeof(float));
    const matmul::Matrix sums{out.dtype == KP_FLOAT32 ? out.data : wide.as<void>(), KP_FLOAT32, hidden_, 1};
    share_rows(tokens, tokens * hidden_, threads, [&](Index first, Index last) {
      std::fill_n(static_cast<float*>(sums.from(first, 0).data), (last - first) * hidden_, 0.f);
    });
    for (std::span waiting(groups); !waiting.empty();) {
      const Wave wave(waiting, hidden_, threads);
      run_wave(wave, top, tokens, static_cast<float*>(sums.data), threads);
      waiting = waiting.subspan(wave.groups.size());
    }
    if (out.dtype == KP_FLOAT32) return;
    share_rows(tokens, tokens * hidden_, threads, [&](Index first, Index last) {
      micro_.floats.finish(sums.from(first, 0), last - first, hidden_, Activation::kNone, out.from(first, 0));
    });
  }

  void route(Index top, Index tokens, Choice* choices, int threads) const {
    share_rows(tokens, tokens * routing_.experts * routing_.top_k, threads, [&](Index first, Index last) {
      const RowReader reader(argument(call_, kLogits), micro_);
      const Scratch logits(routing_.experts * sizeof(float));
      for (Index token = first; token < last; ++token) {
        reader.copy(top + token, logits.as<float>());
        micro_.route(routing_, logits.as<float>(), choices + token * routing_.top_k);
      }
    });
  }

  // A token's results are added in the order of its experts, however they fall into waves.
  void run_wave(const Wave& wave, Index top, Index tokens, float* sums, int threads) const {
    const Scratch results(wave.rows * hidden_ * sizeof(float));
    const Visit* const visits = wave.groups.front().visits.data();
    const auto run_one = [&](Index rank, int own_threads) {
      const Group& group = *wave.tallest_first[rank];
      run_group(group, top, results.as<float>() + (group.visits.data() - visits) * hidden_, own_threads);
    };
    for (Index rank = 0; rank < wave.shared; ++rank) run_one(rank, threads);
    parallel_for(std::ssize(wave.groups) - wave.shared, threads,
                 [&](Index task) { run_one(wave.shared + task, 1); });

    share_rows(tokens, wave.rows * hidden_, threads, [&](Index first, Index last) {
      for (Index row = 0; row < wave.rows; ++row) {
        const auto [token, weight] = visits[row];
        if (token >= first && token < last)
          micro_.add(results.as<float>() + row * hidden_, weight, hidden_, sums + token * hidden_);
      }
    });
  }

  // `rows` first holds the group's tokens, and in the end its results.
  void run_group(const Group& group, Index top, float* rows, int threads) const {
    const Index height = group.rows(), width = matrices_[kFirst]->n();
    share_rows(height, height * hidden_, threads, [&](Index first, Index last) {
      const RowReader x(argument(call_, kX), micro_);
      for (Index row = first; row < last; ++row) x.copy(top + group.visits[row].token, rows + row * hidden_);
    });

    const Scratch projected(height * width * sizeof(float)),
        gates(gated_ ? height * inner_ * sizeof(float) : 0);
    float* const activated = (gated_ ? gates : projected).as<float>();
    multiply(kFirst, group, rows, projected.as<float>(), threads);
    share_rows(height, height * width, threads, [&](Index first, Index last) {
      add_bias(kFirst, group.expert, projected.as<float>() + first * width, last - first);
      activate(projected.as<float>() + first * width, (last - first) * inner_, activated + first * inner_);
    });
    multiply(kSecond, group, activated, rows, threads);
    share_rows(height, has_bias(kSecond) ? height * hidden_ : 0, threads, [&](Index first, Index last) {
      add_bias(kSecond, group.expert, rows + first * hidden_, last - first);
    });
  }

  void multiply(Stage stage, const Group& group, const float* from, float* to, int threads) const {
    const Matrices& matrices = *matrices_[stage];
    const View a(from, KP_FLOAT32, {group.rows(), stage == kFirst ? hidden_ : inner_});
    const View out(to, KP_FLOAT32, {group.rows(), matrices.n()});
    const Index pair = std::ranges::lower_bound(kHeights, group.rows()) - kHeights;
    matrices.multiply(Used(call_, 2 * pair + stage), group.expert, a.value(), out.value(),
                      packed_matrix(call_, group.expert, stage), threads);
  }

  const kp_value& bias_of(Stage stage) const { return keywords_[stage == kFirst ? kBias1 : kBias2]; }
  bool has_bias(Stage stage) const { return bias_of(stage).kind == KP_ARRAY; }

  void add_bias(Stage stage, Index expert, float* rows, Index count) const {
    if (!has_bias(stage)) return;
    const RowReader reader(bias_of(stage), micro_);
    const float* bias = reader.read(expert);
    const Index width = matrices_[stage]->n();
    for (Index row = 0; row < count; ++row) micro_.add(bias, 1, width, rows + row * width);
  }

  void activate(float* from, Index count, float* to) const {
    if (gated_) return micro_.swiglu(swiglu_, from, count, to);
    micro_.floats.finish({from, KP_FLOAT32, 0, 1}, 1, count, activation_, {to, KP_FLOAT32, 0, 1});
  }

  const kp_call& call_;
  const kp_value* const keywords_;
  const Matrices* const matrices_[2];
  const Micro& micro_;
  const Routing routing_;
  const Swiglu swiglu_;
  const bool gated_;
  const Activation activation_;
  const Index hidden_, inner_;
};

}  // namespace

void run(const kp_call& call, int keywords, const Matrices& first, const Matrices& second,
         const Micro& micro) {
  Mixture(call, &argument(call, keywords), first, second, micro).run();
}

}  // namespace kp::experts
