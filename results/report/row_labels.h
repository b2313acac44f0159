#pragma once

#include <string>
#include <vector>

#include "psbench/results/report/report.h"

namespace psbench::results {

/// Splits the settings of some entries into those that all share, and those that tell them apart.
class RowLabels {
 public:
  static constexpr const char* kSize = "size";

  /// With `series_first` the transport and its options come before the workload, and else after.
  RowLabels(const std::vector<const Entry*>& entries, bool series_first);

  /// Such as "push, ps=1, workers=1, 128 MB".
  [[nodiscard]] const std::string& shared() const { return shared_; }
  /// The settings that vary.
  [[nodiscard]] const std::vector<std::string>& keys() const { return keys_; }
  [[nodiscard]] std::vector<std::string> values(const Entry& entry) const;
  /// Of the varying settings that are not among `without`, as shared() gives them.
  [[nodiscard]] std::string phrase(const Entry& entry,
                                   const std::vector<std::string>& without = {}) const;
  /// The same, of the workload's settings alone.
  [[nodiscard]] std::string workload_phrase(const Entry& entry) const;

 private:
  std::string shared_;
  std::vector<std::string> keys_;
  std::vector<std::string> series_keys_;
};

}  // namespace psbench::results
