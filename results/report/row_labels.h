#pragma once

#include "psbench/results/report/report.h"

namespace psbench::results {

/// Splits the settings of some entries into those that all share, and those that tell them apart.
class RowLabels {
 public:
  static constexpr const char* kSize = "size";

  /// With `series_first` the transport and its options come before the workload, and else after.
  RowLabels(const Entries& entries, bool series_first);

  /// Gives what all share, such as "push, ps=1, workers=1, 128 MB".
  [[nodiscard]] const std::string& shared() const { return shared_; }
  /// Lists the settings that vary.
  [[nodiscard]] const Lines& keys() const { return keys_; }
  [[nodiscard]] Lines values(const Entry& entry) const;
  /// Words the entry's varying settings, but for `without`, in the manner of shared().
  [[nodiscard]] std::string phrase(const Entry& entry, const Lines& without = {}) const;
  /// Words only the workload's varying settings, and ends with `sizes` if the size varies.
  [[nodiscard]] std::string workload_phrase(const Entry& entry, const std::string& sizes) const;

 private:
  std::string shared_;
  Lines keys_;
  Lines series_keys_;
};

}  // namespace psbench::results
