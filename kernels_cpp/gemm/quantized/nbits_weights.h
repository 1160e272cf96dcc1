// matmul_nbits's weights, scales and zero points. Each may be prepacked or come with the call.
//
// The layout has a section for each of the three that is prepacked, in that order, with its panels one after
// another. Scales keep their type, and float zero points are float32. Integer zero points take a byte each.
#pragma once

#include "gemm/quantized/bundles.h"
#include "gemm/quantized/microkernels.h"

namespace kp::gemm::quantized {

class NbitsWeights {
 public:
  // An array without data is read from `packed`. With `of_layout`, which is for packing and unpacking, every
  // array has its section there.
  NbitsWeights(const kp_value& b, const kp_value& scales, const kp_value& zero_points, Index bits,
               Index block_size, void* packed, bool of_layout);

  const Index n, blocks, bits, block_size;

  // The same as `bits`, except that a block of 16 weights of 5 bits is only half a bundle, and so takes 6.
  const Index stored_bits;

  bool symmetric() const { return !zeros_.source; }
  size_t packed_bytes() const { return packed_bytes_; }

  // The scratch memory in which `weight_panels` packs the arrays that are not prepacked. For the blocked path
  // it also widens scales of half precision there.
  size_t scratch_bytes(Index columns, Index block_count, Path path) const;

  // Some columns and quantisation blocks. `column` is a multiple of kPanel.
  WeightPanels weight_panels(Index column, Index columns, Index block, Index block_count, Path path,
                             const floats::Microkernels& floats, char* scratch) const;

  // The memory to prefetch for that.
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
  };

  bool is_read_in_place(const Section& section, Path path) const {
    return section.in_layout && (section.element_bytes != 2 || path == Path::kRows);
  }
  Index piece_bytes(const Section& section, Index block_count, Path path) const;
  Streams streams_from(Index column, Index k) const;

  void fill(const Section& section, Index column, Index line, Index lines, const floats::Microkernels& floats,
            char* to) const;

  Section words_, scales_, zeros_;
  size_t packed_bytes_ = 0;
};

}  // namespace kp::gemm::quantized
