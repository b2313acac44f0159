#pragma once

#include <algorithm>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

/// All that some links carried, over the time until the last had finished. The sum of their rates
/// could exceed their port's, since they finish at different times. The rates must come from one
/// launch. A different link finishes last in each launch, so medians would overstate the rate.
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

/// Returns the median of the links' joint rate over the launches, or for a soak what they carried
/// in its timed part. The links must point into `measured.links`.
double rate_together(const Case& measured, const std::vector<const Link*>& links);

}  // namespace psbench::results
