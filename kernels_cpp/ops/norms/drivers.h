// The drivers of the normalisations and softmaxes, once for all instruction sets.
#pragma once

#include "ops/norms/micro.h"

namespace kp::norms {

void layer_norm(const kp_call& call, const Micro& micro);
void rms_norm(const kp_call& call, const Micro& micro);
void group_norm(const kp_call& call, const Micro& micro);
void softmax(const kp_call& call, const Micro& micro);
void qlinear_softmax(const kp_call& call, const Micro& micro);

}  // namespace kp::norms
