// Defines kMany and kOneRow from the functions of sme_tiles.h. Included after their target region, since
// this is ordinary code. All else, the copies and the activation included, is NEON's.

#define KP_STREAM_FOR_TYPE(function, block)                                 \
  (block.b.dtype == KP_FLOAT32   ? call_streaming<function<float>>(block)   \
   : block.b.dtype == KP_FLOAT16 ? call_streaming<function<Float16>>(block) \
                                 : call_streaming<function<BFloat16>>(block))

void many_rows(const Block& block) { KP_STREAM_FOR_TYPE(outer_products, block); }
void one_row(const Block& block) { KP_STREAM_FOR_TYPE(row_products, block); }

#undef KP_STREAM_FOR_TYPE

void one_row_in_place(const Block& given) {
  Block block = given;
  block.b.panel_step = kSmePanel;
  one_row(block);
}

// Each call changes mode twice, so blocks are wide.
const Micro kMany = [] {
  Micro micro = kNeon;
  micro.rows = 2 * kSmePanel, micro.least_width = 16 * kSmePanel;
  micro.tiles = many_rows, micro.arrange = call_streaming<arrange_rows>;
  return micro;
}();

const Micro kOneRow = [] {
  Micro micro = kNeon;
  micro.least_width = 16 * kSmePanel;
  micro.tiles = one_row, micro.stream = one_row_in_place;
  return micro;
}();
