#pragma once

#include <algorithm>

namespace psbench::results {

/// All that some links carried, over the time until the last had finished. The sum of their rates
/// could exceed their port's, since they finish at different times.
class JointRate {
 public:
  void add(double bytes, double mb_per_s) {
    bytes_ += bytes;
    if (mb_per_s > 0) longest_ = std::max(longest_, bytes / mb_per_s);
  }

  [[nodiscard]] double bytes() const { return bytes_; }
  [[nodiscard]] double mb_per_s() const { return longest_ > 0 ? bytes_ / longest_ : 0; }

 private:
  double bytes_ = 0;
  double longest_ = 0;
};

}  // namespace psbench::results
