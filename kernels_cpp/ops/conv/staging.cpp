#include "ops/conv/staging.h"

namespace kp::conv {
namespace {

using gemm::Matrix;

// Room for vectors that reach past the last pixel.
constexpr Index kSlack = 64;

// The pixels that are transposed at once: few enough that the cache lines of both source and target are used
// in full before they are evicted.
constexpr Index kRun = 64;

Index row_bytes(const Images& images, const Stage& stage) {
  return stage.copy ? images.width * stage.pitch * bytes_of(stage.dtype) : 0;
}

// Some rows of the result, of one image or of several whole ones, and the rows of `x` that they read.
Convolution slab_of(const Convolution& whole, Index image, Index images, Index top, Index rows) {
  const Axis& down = whole.down;
  const Index reach = top * down.stride - down.before;
  const Index first = std::clamp<Index>(reach, 0, whole.x.height);
  const Index last = std::clamp(reach + (rows - 1) * down.stride + down.span(), first, whole.x.height);
  Convolution slab = whole;
  slab.x = whole.x.some_images(image, images).some_rows(first, last - first);
  slab.y = whole.y.some_images(image, images).some_rows(top, rows);
  slab.down.before = first - reach;
  slab.first_image += image, slab.first_row += top;
  return slab;
}

template <int... kLane>
void interleave(Bytes16 a, Bytes16 b, Bytes16* to, std::integer_sequence<int, kLane...>) {
  to[0] = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * 16)...);
  to[1] = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * 16 + 8)...);
}

void transpose_square(const uint8_t* from, Index from_stride, uint8_t* to, Index to_stride) {
  Bytes16 rows[16], next[16];
  KP_UNROLLED_FOR (int i = 0; i < 16; ++i) std::memcpy(&rows[i], from + i * from_stride, 16);
  KP_UNROLLED_FOR (int round = 0; round < 4; ++round) {
    KP_UNROLLED_FOR (int i = 0; i < 8; ++i)
      interleave(rows[i], rows[i + 8], next + 2 * i, std::make_integer_sequence<int, 16>());
    KP_UNROLLED_FOR (int i = 0; i < 16; ++i) rows[i] = next[i];
  }
  KP_UNROLLED_FOR (int i = 0; i < 16; ++i) std::memcpy(to + i * to_stride, &rows[i], 16);
}

void copy_bytes(const Matrix& from, const Matrix& to, Index rows, Index columns) {
  if (to.column_stride != 1 && to.row_stride == 1)
    return copy_bytes(from.transposed(), to.transposed(), columns, rows);
  const uint8_t* source = static_cast<const uint8_t*>(from.data);
  uint8_t* target = static_cast<uint8_t*>(to.data);
  if (from.row_stride == 1 && to.column_stride == 1 && rows >= 16 && columns >= 16) {
    // The last squares overlap those before them.
    for (Index top = 0; top < rows; top += 16) {
      for (Index left = 0; left < columns; left += 16) {
        const Index i = std::min(top, rows - 16), j = std::min(left, columns - 16);
        transpose_square(source + i + j * from.column_stride, from.column_stride,
                         target + i * to.row_stride + j, to.row_stride);
      }
    }
    return;
  }
  for (Index j = 0; j < columns; ++j) {
    for (Index i = 0; i < rows; ++i)
      target[i * to.row_stride + j * to.column_stride] = source[i * from.row_stride + j * from.column_stride];
  }
}

// The pitch of a float32 copy. `widen` can write short rows without gaps, and pads the others to whole
// vectors.
Index pitch_for(Index columns, const gemm::floats::Microkernels& floats) {
  return columns < floats.lanes ? columns : round_up(columns, floats.lanes);
}

// These two take dense rows as one.
void widen_rows(const Matrix& from, Index rows, Index columns, void* to, Index pitch,
                const gemm::floats::Microkernels& floats) {
  if (from.column_stride == 1 && from.row_stride == columns && pitch == columns)
    columns *= std::exchange(rows, 1);
  floats.widen(from, rows, columns, {to, KP_FLOAT32, pitch, floats.nr});
}

void round_rows(const Matrix& from, Index rows, Index columns, const Matrix& to,
                const gemm::floats::Microkernels& floats) {
  if (from.row_stride == columns && to.row_stride == columns) columns *= std::exchange(rows, 1);
  floats.finish(from, rows, columns, Activation::kNone, to);
}

// Sets to[column][row] = from[row][column], where both have contiguous rows and at least one is float32.
void transpose(const Matrix& from, const Matrix& to, Index rows, Index columns,
               const gemm::floats::Microkernels& floats) {
  if (rows == 0 || columns == 0) return;
  const auto floats_of = [](const Matrix& matrix) { return static_cast<float*>(matrix.data); };
  if (from.dtype == to.dtype)
    return floats.transpose(floats_of(from), from.row_stride, rows, columns, floats_of(to), to.row_stride);
  // A block is long where the other side is short, and dense, so that it is converted as one run.
  const Index tall = std::min(rows, kRun * kRun / std::min(columns, kRun)),
              wide = std::min(columns, kRun * kRun / tall);
  const Scratch scratch((2 * tall * wide + kRun * kWidestVector) * sizeof(float));
  float* const block = scratch.as<float>();
  for (Index top = 0; top < rows; top += tall) {
    for (Index left = 0; left < columns; left += wide) {
      const Index height = std::min(tall, rows - top), width = std::min(wide, columns - left);
      const Matrix source = from.from(top, left), target = to.from(left, top);
      if (from.dtype == KP_FLOAT32) {
        floats.transpose(floats_of(source), source.row_stride, height, width, block, height);
        round_rows({block, KP_FLOAT32, height, 1}, width, height, target, floats);
      } else {
        const Index pitch = pitch_for(width, floats);
        widen_rows(source, height, width, block, pitch, floats);
        floats.transpose(block, pitch, height, width, floats_of(target), target.row_stride);
      }
    }
  }
}

void widen_to_planes(const Images& source, const Images& target, const gemm::floats::Microkernels& floats) {
  if (source.channel_stride == 1 && source.channels > 1) {
    return for_each_run(source, target, [&](const Matrix& from, const Matrix& to, Index pixels) {
      transpose(from, to.transposed(), pixels, source.channels, floats);
    });
  }
  // In the target's order, since `widen` pads each run with zeros.
  for (Index plane = 0; plane < source.count * source.channels; ++plane) {
    const auto one = [&](const Images& images) {
      return images.some_images(plane / source.channels, 1).some_channels(plane % source.channels, 1);
    };
    for_each_run(one(source), one(target), [&](const Matrix& from, const Matrix& to, Index pixels) {
      floats.widen({from.data, from.dtype, 0, from.row_stride}, 1, pixels,
                   {to.data, KP_FLOAT32, 0, floats.nr});
    });
  }
}

}  // namespace

void run_staged(const Convolution& whole, const Stage& in, const Stage& out, Index weight_bytes, int threads,
                const Algorithm& algorithm) {
  if (!in.copy && !out.copy) return algorithm(whole, threads);
  const Index in_row = row_bytes(whole.x, in), out_row = row_bytes(whole.y, out), height = whole.y.height;
  // A thread is fastest with slabs of its own, whose copies stay in its cache.
  const Index share = std::min<Index>(host->l2_bytes / 2, whole.budget / 3 / threads);
  const Index budget = std::min(std::max(share, weight_bytes), whole.budget / 3);
  const Index fitting =
      budget / std::max<Index>(in_row * std::min(whole.down.stride, whole.x.height) + out_row, 1);
  const Index lowest = in.copy ? lowest_slab(whole.down) : kSlabUnit;
  const Index rows = std::min(height, even_part(height, std::max(fitting, lowest), kSlabUnit));
  const Index images = rows == height ? std::clamp<Index>(fitting / height, 1, whole.y.count) : 1;
  const Index per_image = divide_up(height, rows), slabs = divide_up(whole.y.count, images) * per_image;

  // If the slabs are too few, or the budget too small for one for each thread, they run in turn, and the
  // algorithm uses the threads instead.
  const Index reach = std::min((rows - 1) * whole.down.stride + whole.down.span(), whole.x.height);
  const Index bytes = images * (reach * in_row + rows * out_row);
  const bool even = 5 * slabs >= 4 * round_up(slabs, threads);
  const bool by_slabs = slabs >= 4 * threads || (even && whole.rows_within_budget(2 * bytes, threads) > 0);
  parallel_for(slabs, by_slabs ? threads : 1, [&](Index index) {
    const Index image = index / per_image * images, top = index % per_image * rows;
    const Convolution slab =
        slab_of(whole, image, std::min(images, whole.y.count - image), top, std::min(rows, height - top));
    const Scratch x(slab.x.count * slab.x.height * in_row + kSlack);
    const Scratch y(slab.y.count * slab.y.height * out_row + kSlack);
    Convolution staged = slab;
    staged.budget = whole.budget / (by_slabs ? threads : 1) - bytes;
    if (in.copy) in.copy(slab.x, staged.x = in.form_of(slab.x, x.as<void>()));
    if (out.copy) staged.y = out.form_of(slab.y, y.as<void>());
    algorithm(staged, by_slabs ? 1 : threads);
    if (out.copy) out.copy(staged.y, slab.y);
  });
}

void widen(const Images& source, const Images& target, const gemm::floats::Microkernels& floats) {
  for_each_run(source, target, [&](const Matrix& from, const Matrix& to, Index pixels) {
    if (from.dtype == KP_FLOAT32 && from.row_stride == 1 && to.row_stride == source.channels)
      return transpose(from.transposed(), to, source.channels, pixels, floats);
    const Index at_once = from.column_stride == 1 ? pixels : kRun;
    for (Index pixel = 0; pixel < pixels; pixel += at_once) {
      widen_rows(from.from(pixel, 0), std::min(at_once, pixels - pixel), source.channels,
                 to.from(pixel, 0).data, to.row_stride, floats);
    }
  });
}

void narrow(const Images& source, const Images& target, const gemm::floats::Microkernels& floats) {
  for_each_run(source, target, [&](const Matrix& from, const Matrix& to, Index pixels) {
    const Index channels = source.channels;
    if (from.row_stride == 1 && to.row_stride == 1) {
      round_rows(from.transposed(), channels, pixels, to.transposed(), floats);
    } else if (from.column_stride == 1 && to.column_stride == 1) {
      round_rows(from, pixels, channels, to, floats);
    } else if (from.column_stride == 1) {
      transpose(from, to.transposed(), pixels, channels, floats);
    } else {
      transpose(from.transposed(), to, channels, pixels, floats);
    }
  });
}

Stage floats_from(const Images& x, const gemm::floats::Microkernels& floats) {
  if (x.dtype == KP_FLOAT32 && x.channel_stride == 1) return {};
  return {KP_FLOAT32, pitch_for(x.channels, floats),
          [&floats](const Images& from, const Images& to) { widen(from, to, floats); }};
}

Stage floats_to(const Images& y, const gemm::floats::Microkernels& floats) {
  if (y.dtype == KP_FLOAT32 && y.channel_stride == 1) return {};
  return {KP_FLOAT32, y.channels,
          [&floats](const Images& from, const Images& to) { narrow(from, to, floats); }};
}

Stage planes_from(const Images& x, const gemm::floats::Microkernels& floats) {
  if (x.dtype == KP_FLOAT32 && x.pixel_stride == 1) return {};
  return {KP_FLOAT32, x.channels,
          [&floats](const Images& from, const Images& to) { widen_to_planes(from, to, floats); }, true};
}

Stage planes_to(const Images& y, const gemm::floats::Microkernels& floats) {
  if (y.dtype == KP_FLOAT32 && y.pixel_stride == 1) return {};
  return {KP_FLOAT32, y.channels,
          [&floats](const Images& from, const Images& to) { narrow(from, to, floats); }, true};
}

Stage bytes_for(const Images& images) {
  if (images.channel_stride == 1) return {};
  return {images.dtype, images.channels, [](const Images& source, const Images& target) {
            for_each_run(source, target, [&](const Matrix& from, const Matrix& to, Index pixels) {
              copy_bytes(from, to, pixels, source.channels);
            });
          }};
}

}  // namespace kp::conv
