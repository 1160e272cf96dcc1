// A correct kernel that uses much of C++ and its library, for compilers to make the most of on each target.
#include <kernelpick/kernel.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <vector>

namespace {

using Floats = float __attribute__((vector_size(kp::kVectorBytes)));

const std::map<int, float> kFactors{{1, 0.5f}, {2, 0.25f}};  // made as the library is loaded

kp_status run(const kp_call& call) {
  const kp::Index size = kp::element_count(*call.out);
  const auto* bytes = kp::data<uint8_t>(kp::argument(call, 0));
  const auto* signs = kp::data<int8_t>(kp::argument(call, 1));
  float* out = kp::data<float>(*call.out);
  const auto sorted = std::make_shared<std::vector<float>>(bytes, bytes + size);
  std::sort(sorted->begin(), sorted->end());
  std::atomic<int> total{0};
  const std::function<float(float)> round = [](float x) { return std::floor(std::fma(x, x, 1.5f)); };
  kp::parallel_for(size, call.threads, [&](kp::Index i) {
    int dot = 0;
    for (kp::Index j = 0; j < size; ++j) dot += bytes[j] * signs[j];
    total += dot + std::popcount(size_t(i)) + std::countl_zero(size_t(i)) + std::countr_zero(size_t(i));
    out[i] = round((*sorted)[i]) * kFactors.at(1 + i % 2) + (dot >> (i & 7));
  });
  Floats sums{};
  for (kp::Index i = 0; i < size; ++i) sums = sums * out[i] + 1;
  out[0] = sums[1] + std::accumulate(out, out + size, 0.0) + total;
  return KP_DONE;
}

}  // namespace

KP_KERNEL_FOR_EACH_TARGET(.op = "tests.ordinary", .name = "all", KP_RUN(run), .targets = "ALL_TARGETS");
