#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::bench {

/// Models the time of a step with n servers as b / n + a (n - 1) + c: work that the servers divide,
/// an overhead per server, and a constant.
struct ScalingFit {
  double a = 0;
  double b = 0;
  double c = 0;

  /// Fits the times for at least three counts by least squares. Returns nothing if a term comes out
  /// negative, since the model then does not apply.
  static std::optional<ScalingFit> of(const std::map<std::uint32_t, double>& seconds);
  [[nodiscard]] double best_count() const;
};

struct TuningSettings {
  std::vector<std::uint32_t> counts;  ///< Ascending. The fit may choose one between them.
  std::vector<std::string> chunks;    ///< Ascending.
  std::string first_chunk;
  double budget_seconds = 0;
  /// Adds a repetition to a case, or changes its status. Returns false if the case is impossible.
  std::function<bool(results::Case&)> measure;
  std::function<double()> elapsed;
  std::function<void(const std::string&)> say;
};

/// Returns the finalists, the winner first. They have only repetitions from after the search, to
/// avoid selection bias. A case that fails ends the search, and comes last.
std::vector<results::Case> tune(const results::Params& base, const TuningSettings& settings);

}  // namespace psbench::bench
