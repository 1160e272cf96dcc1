// What a node hides beyond what `attention`'s own arguments can say, as one mask.
#pragma once

#include "providers/onnxruntime/attention/node.h"

namespace kp::ort {

// `mask`, if there is one, plus `filler` wherever `kept` is not above 0, or with `inverted` wherever it is.
// `kept` is of booleans or int32. The result is of float32, and no larger than the two broadcast to.
View with_hidden(HeadsRun& run, const View& mask, const View& kept, float filler, bool inverted = false);

// Whether each key is before its item's length, as [B, 1, 1, keys].
View keys_before(HeadsRun& run, const View& lengths, Index keys);

// Whether each query sees each key, as [queries, keys], if the first query stands at `first`.
View causal_band(HeadsRun& run, Index first, Index queries, Index keys);

}  // namespace kp::ort
