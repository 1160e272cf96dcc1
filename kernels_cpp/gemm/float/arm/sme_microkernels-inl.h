// Defines kMany and kOneRow from the functions of sme_tiles-inl.h. Included after their target region, since
// this is non-streaming code. The other micro-kernels, such as the packing of `b` and the activation, are
// NEON's.

#define KP_STREAM_FOR_TYPE(function, block)                                 \
  (block.b.dtype == KP_FLOAT32   ? call_streaming<function<float>>(block)   \
   : block.b.dtype == KP_FLOAT16 ? call_streaming<function<Float16>>(block) \
                                 : call_streaming<function<BFloat16>>(block))

void many_rows(const Block& block) { KP_STREAM_FOR_TYPE(outer_products, block); }
void one_row(const Block& block) { KP_STREAM_FOR_TYPE(row_products, block); }

#undef KP_STREAM_FOR_TYPE

void one_row_in_place(const Block& given) {
  Block block = given;
  block.b.panel_stride = kSmePanel;
  one_row(block);
}

static_assert(kNrOf<kNeon> == kSmePanel);

// A copy of NEON's set would be made at load, and `verify` could not see where it leads.
template <auto kMember, class... Arguments>
void as_neon(Arguments... arguments) {
  (kNeon.*kMember)(arguments...);
}

// Each call enters and leaves streaming mode, so NC is large.
constexpr Microkernels kOneRow{.lanes = 4,
                               .mr = kNeonMr,
                               .nr = kSmePanel,
                               .tiles = one_row,
                               .stream = one_row_in_place,
                               .dots = as_neon<&Microkernels::dots>,
                               .indirect = as_neon<&Microkernels::indirect>,
                               .widen = as_neon<&Microkernels::widen>,
                               .finish = as_neon<&Microkernels::finish>,
                               .narrow = as_neon<&Microkernels::narrow>,
                               .transpose = as_neon<&Microkernels::transpose>,
                               .min_nc = 16 * kSmePanel};

constexpr Microkernels kMany = [] {
  Microkernels microkernels = kOneRow;
  microkernels.mr = 2 * kSmePanel, microkernels.stream = as_neon<&Microkernels::stream>;
  microkernels.tiles = many_rows, microkernels.pack_a = call_streaming<pack_a>;
  return microkernels;
}();
