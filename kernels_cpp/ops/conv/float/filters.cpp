#include "ops/conv/float/filters.h"

#include <cmath>

#include "gemm/float/packing.h"
#include "ops/parameters.h"

namespace kp::conv::floats {
namespace {

#include "simd/portable-inl.h"

// The size of packed weights from which packing uses threads.
constexpr size_t kManyBytes = 64 << 10;

// Winograd's filter transform along one axis. At each interpolation point, it is the polynomial whose
// coefficients are the three taps, divided by the product of the point's differences from the other points.
template <int kPoints>
void evaluate(const Simd::Float (&taps)[3], Simd::Float (&at)[kPoints]) {
  constexpr double kPairs[2] = {kPoints == 4 ? 1 : kNearPoint, kFarPoint};
  constexpr double kSquares[2] = {kPairs[0] * kPairs[0], kPairs[1] * kPairs[1]};
  at[0] = taps[0] * float(kPoints == 4 ? -1 : 1 / (kSquares[0] * kSquares[1]));
  KP_UNROLLED_FOR (int pair = 0; pair < kPoints / 2 - 1; ++pair) {
    const double scale = 1 / (2 * kSquares[pair] * (kPoints == 4 ? 1 : kSquares[pair] - kSquares[1 - pair]));
    const Simd::Float even = taps[0] * float(scale) + taps[2] * float(scale * kSquares[pair]);
    const Simd::Float odd = taps[1] * float(scale * kPairs[pair]);
    at[2 * pair + 1] = even + odd, at[2 * pair + 2] = even - odd;
  }
  at[kPoints - 1] = taps[2];
}

template <int kPoints>
void transform(const Simd::Float (&taps)[3][3], float* to, Index position_stride) {
  Simd::Float rows[3][kPoints], column[kPoints];
  KP_UNROLLED_FOR (int row = 0; row < 3; ++row) evaluate(taps[row], rows[row]);
  KP_UNROLLED_FOR (int j = 0; j < kPoints; ++j) {
    evaluate({rows[0][j], rows[1][j], rows[2][j]}, column);
    KP_UNROLLED_FOR (int i = 0; i < kPoints; ++i)
      Simd::store(to + (i * kPoints + j) * position_stride, column[i]);
  }
}

// Whether each output's weights are contiguous, in C order or channels last.
bool is_dense(const Images& w) {
  const Index pixel = w.channel_stride == 1 ? w.channels : 1, taps = w.height * w.width;
  return (taps == 1 || (w.pixel_stride == pixel && w.row_stride == w.width * pixel)) &&
         (w.channel_stride == 1 || w.channel_stride == taps);
}

template <Index kSize>
Filters of_layout(const kp_call& call) {
  const Images w = Images::of(argument(call, Conv2d::w));
  const Index groups = argument(call, Conv2d::groups).integer;
  return {w, groups, is_depthwise(w, groups) ? 1 : gemm::floats::nr_of(Used(call).layout()), kSize,
          call.packed};
}

template <Index kSize>
size_t packed_bytes(const kp_call* call) {
  return of_layout<kSize>(*call).bytes();
}

template <Index kSize>
kp_status pack(const kp_call& call) {
  return of_layout<kSize>(call).pack(call.threads), KP_DONE;
}

kp_status unpack(const kp_call& call) { return of_layout<0>(call).unpack(), KP_DONE; }

template <Index kSize>
constexpr kp_layout layout(const char* name) {
  return {sizeof(kp_layout), name, packed_bytes<kSize>, entry<pack<kSize>>, entry<unpack>};
}

}  // namespace

constexpr kp_layout kTapsLayout = layout<0>("taps"), kWinograd2Layout = layout<2>("taps+winograd2"),
                    kWinograd4Layout = layout<4>("taps+winograd4");

Filters::Filters(const Images& w, Index groups, Index nr, Index size, void* memory)
    : w_(w), groups_(groups), nr_(nr), size_(size), data_(static_cast<float*>(memory)) {}

Index Filters::taps_floats() const {
  if (is_depthwise(w_, groups_)) return depth() * depthwise_stride();
  return round_up(w_.count * depth(), kWidestVector) + kWidestVector;
}

Index Filters::winograd_floats() const {
  return size_ ? kWidestVector + positions() * w_.channels * round_up(w_.count, column_unit()) : 0;
}

Filters Filters::from_channel(Index first) const {
  Filters some = *this;
  some.first_channel_ = first;
  return some;
}

gemm::Panels Filters::panels(Index group, Index k0, Index column) const {
  const Index width = std::min(nr_, outputs() - column);
  return {data_ + (group * outputs() + column) * depth() + k0 * width, KP_FLOAT32, width, nr_ * depth()};
}

gemm::Matrix Filters::weights_from(Index group, Index column) const {
  if (is_depthwise(w_, groups_)) return {data_ + group, KP_FLOAT32, depthwise_stride(), 1};
  const gemm::Panels panel = panels(group, 0, column - column % nr_);
  return {static_cast<float*>(panel.data) + column % nr_, KP_FLOAT32, panel.row_stride, 1};
}

gemm::Panels Filters::transformed(Index position, Index column) const {
  const Index rows = positions() * w_.channels;
  return {
      data_ + taps_floats() + kWidestVector + column * rows + (position * w_.channels + first_channel_) * nr_,
      KP_FLOAT32, nr_, nr_ * rows};
}

// Calls move(plain, packed) for the weights of one output.
template <class Move>
void Filters::for_each_weight(Index output, const Move& move) const {
  const gemm::Matrix weights = weights_from(output / outputs(), output % outputs());
  float* packed = static_cast<float*>(weights.data);
  const Index stride = weights.row_stride;
  for (Index row = 0; row < w_.height; ++row) {
    for (Index tap = 0; tap < w_.width; ++tap) {
      for (Index channel = 0; channel < w_.channels; ++channel, packed += stride)
        move(w_.at<float>(output, row, tap)[channel * w_.channel_stride], *packed);
    }
  }
}

// `k_of` gives the k of each of an output's weights, in memory order. It is null unless they are contiguous.
void Filters::pack_panel(Index group, Index column, const Index* k_of) const {
  constexpr int kLanes = Simd::kLanes;
  const gemm::Panels panel = panels(group, 0, column);
  const Index width = panel.row_stride, first = group * outputs() + column, count = depth();
  Index done = 0;
  for (; k_of && count >= kLanes && done + kLanes <= width; done += kLanes) {
    const float* const from = w_.at<float>(first + done, 0, 0);
    float* const to = static_cast<float*>(panel.data) + done;
    for (Index next = 0, stride = w_.image_stride; next < count; next += kLanes) {
      const Index at = std::min(next, count - kLanes);
      Simd::Float square[kLanes];
      KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i) square[i] = Simd::load(from + i * stride + at);
      Simd::transpose(square);
      KP_UNROLLED_FOR (int i = 0; i < kLanes; ++i) Simd::store(to + k_of[at + i] * width, square[i]);
    }
  }
  for (; done < width; ++done)
    for_each_weight(first + done, [](float plain, float& packed) { packed = plain; });
}

// Returns the largest sum of squares of one output's weights. Each channel is transformed in a buffer and
// then copied out in whole rows, since the positions' rows map to the same cache sets.
float Filters::transform_panel(Index column) const {
  constexpr int kLanes = Simd::kLanes;
  const gemm::Panels from = panels(0, 0, column);
  const Index width = from.row_stride, channels = w_.channels;
  const Scratch scratch((positions() + 1) * nr_ * sizeof(float));
  float *const squares = scratch.as<float>(), *const lines = squares + nr_;
  std::fill_n(squares, (positions() + 1) * nr_, 0);
  for (Index channel = 0; channel < channels; ++channel) {
    for (Index at = 0; at < width; at += kLanes) {
      Simd::Float taps[3][3], sum = Simd::load(squares + at);
      KP_FOR_TILE (row, 3, tap, 3) {
        const float* source =
            static_cast<const float*>(from.data) + ((3 * row + tap) * channels + channel) * width + at;
        taps[row][tap] =
            width - at >= kLanes ? Simd::load(source) : Simd::load_first(source, int(width - at));
        sum += taps[row][tap] * taps[row][tap];
      }
      Simd::store(squares + at, sum);
      size_ == 2 ? transform<4>(taps, lines + at, nr_) : transform<6>(taps, lines + at, nr_);
    }
    float* to = static_cast<float*>(transformed(0, column).data) + channel * nr_;
    for (Index position = 0, count = positions(), panel = nr_; position < count;
         ++position, to += channels * panel) {
      for (Index at = 0; at < panel; at += 2 * kLanes)
        std::memcpy(to + at, lines + position * panel + at, 2 * sizeof(Simd::Float));
    }
  }
  return *std::max_element(squares, squares + nr_);
}

void Filters::pack(int threads) const {
  if (is_depthwise(w_, groups_)) {
    std::fill_n(data_, taps_floats(), 0);
    for (Index output = 0; output < w_.count; ++output)
      for_each_weight(output, [](float plain, float& packed) { packed = plain; });
    return;
  }
  std::fill(data_ + w_.count * depth(), data_ + taps_floats(), 0);
  const Index taps = w_.height * w_.width, per_group = divide_up(outputs(), nr_);
  const Scratch k_of(depth() * sizeof(Index)), squares(groups_ * per_group * sizeof(float));
  for (Index tap = 0, k0 = 0; tap < taps; ++tap) {
    for (Index channel = 0; channel < w_.channels; ++channel, ++k0)
      k_of.as<Index>()[w_.channel_stride == 1 ? k0 : channel * taps + tap] = k0;
  }
  parallel_for(groups_ * per_group, bytes() < kManyBytes ? 1 : threads, [&](Index task) {
    pack_panel(task / per_group, task % per_group * nr_, is_dense(w_) ? k_of.as<Index>() : nullptr);
    if (size_) squares.as<float>()[task] = transform_panel(task * nr_);
  });
  if (size_ && per_group * nr_ % column_unit())
    std::fill(static_cast<float*>(transformed(0, per_group * nr_).data), data_ + bytes() / sizeof(float), 0);
  if (size_ && per_group)
    data_[taps_floats()] = std::sqrt(*std::max_element(squares.as<float>(), squares.as<float>() + per_group));
}

void Filters::unpack() const {
  for (Index output = 0; output < w_.count; ++output)
    for_each_weight(output, [](float& plain, float packed) { plain = packed; });
}

}  // namespace kp::conv::floats
