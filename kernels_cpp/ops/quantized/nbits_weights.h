// matmul_nbits's weights, scales and zero points, whether each is prepacked or comes with the call.
//
// The layout has a section for each of the three that is a constant, in that order: all its panels, one
// after another. Scales and float zero points are float32. Packed zero points take a byte each.
#pragma once

#include "ops/quantized/strip.h"

namespace kp::quantized {

class NbitsWeights {
 public:
  enum Parameter { kA, kB, kScales, kZeroPoints, kBits, kBlockSize, kK, kBias, kActivation, kCompute };

  // In a layout's own call, every array belongs to the layout.
  NbitsWeights(const kp_call& call, bool of_layout);

  const Index n, blocks, bits, block_size;

  bool symmetric() const { return !zeros_.source; }
  size_t packed_bytes() const { return packed_bytes_; }

  // What `strip` needs for those that are not prepacked.
  size_t scratch_bytes(Index columns, Index block_count) const;

  // `column` is a multiple of the panel.
  Strip strip(Index column, Index columns, Index block, Index block_count, const matmul::Micro& floats,
              char* scratch) const;

  // The memory that `strip` and its user will read first.
  Region source_of(Index column, Index columns, Index block, Index block_count) const;

  void pack_panel(Index column) const;
  void unpack_panel(Index column) const;

 private:
  struct Section {
    const kp_value* source;  // null if there is none
    Index lines;             // in a panel
    Index element_bytes, lines_per_block;
    bool in_layout;
    char* packed;

    Index panel_bytes() const { return lines * kPanel * element_bytes; }
    Index piece_bytes(Index block_count) const;
  };

  void fill(const Section& section, Index column, Index line, Index lines, const matmul::Micro& floats,
            char* to) const;

  Section words_, scales_, zeros_;
  size_t packed_bytes_ = 0;
};

extern const kp_layout kNbitsLayout;

}  // namespace kp::quantized
