// From sums in float32 to a mean and a variance that can be trusted.
#pragma once

#include <algorithm>
#include <cmath>

#include "ops/norms/micro.h"

namespace kp::norms {

// One pass measures most rows. Where its squares overflow or underflow, another is made at a better scale,
// and where the mean drowns the variance, another about that mean.
class Moments {
 public:
  Moments(Index count, double eps, bool centres) : share_(1.0 / count), eps_(eps), centres_(centres) {}

  // With which to measure.
  float scale() const { return scale_; }
  float pivot() const { return pivot_; }

  // False if the row must be measured again. Once true, it stays so for the same sums.
  bool accept(const Sums& sums) {
    const double square = sums.squares * share_;
    mean_ = centres_ ? sums.values * share_ : 0;
    variance_ = square - mean_ * mean_;
    if (std::isinf(square) && scale_ <= 1 && scale_ > 1 / kFurthest) return rescale(1 / kStep);
    if (square + eps_ < kLeastSquare && !moves_ && scale_ >= 1 && scale_ < kFurthest) return rescale(kStep);
    if (!(mean_ * mean_ > variance_) || moves_ == kMostMoves) return true;
    pivot_ = static_cast<float>(pivot_ + mean_);
    ++moves_;
    return false;
  }

  // With a variance of zero, a tiny eps must not make the factor infinite, but an eps of zero must.
  Standard<float> standard() const {
    const double spread = std::max(variance_, 0.0) + eps_, exact = 1 / std::sqrt(spread);
    const double factor = spread > 0 ? std::min<double>(exact, std::numeric_limits<float>::max()) : exact;
    return {scale_, pivot_, static_cast<float>(factor), static_cast<float>(-mean_ * factor)};
  }

 private:
  // Two steps bring any float32 into range. Above the least square, even a last bit's square is normal.
  static constexpr double kStep = 0x1p48, kFurthest = kStep * kStep, kLeastSquare = 0x1p-70;

  // Of the pivot. The second brings it to the nearest float32, so that a constant row gives exactly zero.
  static constexpr int kMostMoves = 2;

  bool rescale(double step) {
    pivot_ = static_cast<float>(pivot_ * step);
    scale_ = static_cast<float>(scale_ * step);
    eps_ *= step * step;
    return false;
  }

  double share_, eps_, mean_ = 0, variance_ = 0;
  float scale_ = 1, pivot_ = 0;
  int moves_ = 0;
  bool centres_;
};

}  // namespace kp::norms
