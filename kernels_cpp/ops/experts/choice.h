// What the router decides.
#pragma once

#include "kernelpick/kernel.h"

namespace kp::experts {

struct Routing {
  Index experts, top_k;
  bool normalize;
};

struct Choice {
  int32_t expert;
  float weight;
};

}  // namespace kp::experts
