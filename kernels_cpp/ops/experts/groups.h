// Tokens grouped by expert, and how threads share the groups.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "ops/experts/choice.h"

namespace kp::experts {

// A product of few rows waits for memory, and counts as taller.
inline Index cost_of(Index rows) { return std::max<Index>(rows, 4); }

struct Visit {
  int32_t token;
  float weight;
};

// The rows of one expert's products.
struct Group {
  Index expert;
  std::span<const Visit> visits;

  Index rows() const { return std::ssize(visits); }
  Index cost() const { return cost_of(rows()); }
};

// Sorts `top_k` choices for each token into `visits`. The groups are in the order of their experts. Their
// heights decide the kernels and the order of sums, so they cannot depend on the number of threads.
std::vector<Group> group_by_expert(std::span<const Choice> choices, const Routing& routing, Visit* visits);

// Groups whose results are held at once.
struct Wave {
  // Takes some from the front. `width` is that of a result.
  Wave(std::span<const Group> waiting, Index width, int threads);

  std::span<const Group> groups;
  Index rows = 0;

  // A group for each thread needs no waiting between steps, but only some can be shared out evenly. So all
  // threads work on each of the first `shared` in turn, and the others are tasks.
  std::vector<const Group*> tallest_first;
  Index shared = 0;
};

}  // namespace kp::experts
