#include "ops/experts/groups.h"

#include <functional>
#include <utility>

namespace kp::experts {
namespace {

// Bounds a group's scratch memory. A taller one would save little of the time that its weights take to read.
constexpr Index kTallestGroup = 256;

// Bounds the results that a wave holds.
constexpr Index kWaveFloats = 2 << 20, kGroupsPerThread = 8;

}  // namespace

std::vector<Group> group_by_expert(std::span<const Choice> choices, const Routing& routing, Visit* visits) {
  std::vector<Index> next(routing.experts);  // first each expert's count, and then its next place
  for (const Choice& choice : choices) ++next[choice.expert];

  std::vector<Group> groups;
  groups.reserve(std::min(next.size(), choices.size()));
  for (Index expert = 0, start = 0; expert < routing.experts; ++expert) {
    const Index count = std::exchange(next[expert], start),
                parts = (count + kTallestGroup - 1) / kTallestGroup;
    for (Index part = 0; part < parts; ++part) {
      const Visit* first = visits + start;
      groups.push_back({expert, {first + count * part / parts, first + count * (part + 1) / parts}});
    }
    start += count;
  }

  const Choice* choice = choices.data();
  for (int32_t token = 0; token < std::ssize(choices) / routing.top_k; ++token) {
    for (Index rank = 0; rank < routing.top_k; ++rank, ++choice)
      visits[next[choice->expert]++] = {token, choice->weight};
  }
  return groups;
}

Wave::Wave(std::span<const Group> waiting, Index width, int threads) {
  // One thread adds each result while it is still in the cache.
  const size_t most = std::min<size_t>(waiting.size(), threads == 1 ? 1 : threads * kGroupsPerThread);
  Index cost = 0;
  for (const Group& group : waiting.first(most)) {
    if (rows && (rows + group.rows()) * width > kWaveFloats) break;
    tallest_first.push_back(&group);
    rows += group.rows(), cost += group.cost();
  }
  groups = waiting.first(tallest_first.size());
  std::ranges::sort(tallest_first, std::greater(), &Group::rows);

  // The tasks' time is at least that of the tallest, and of as many of the lowest as some thread must take.
  for (Index tasks = std::ssize(groups); tasks; cost -= tallest_first[shared++]->cost(), --tasks) {
    const Index turns = (tasks + threads - 1) / threads;
    const Index time = tallest_first[shared]->cost() + (turns - 1) * tallest_first.back()->cost();
    if (time * threads <= cost + cost / 8) break;
  }
}

}  // namespace kp::experts
