#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::bench {

/// The time of a step with n servers is b / n + a (n - 1) + c: work that they share, a cost for
/// each, and the rest.
struct ScalingFit {
  double a = 0;
  double b = 0;
  double c = 0;

  /// By least squares, from the times for at least three counts. Nothing if a term comes out
  /// negative, since the times then follow no such curve.
  static std::optional<ScalingFit> of(const std::map<std::uint32_t, double>& seconds);
  [[nodiscard]] double best_count() const;
};

struct TuningSettings {
  std::vector<std::uint32_t> counts;  ///< Ascending. The fit may choose one between them.
  std::vector<std::string> chunks;    ///< Ascending.
  std::string first_chunk;
  double budget_seconds = 0;
  /// Adds a repetition to a case, or changes its status. False if the case is impossible.
  std::function<bool(results::Case&)> measure;
  std::function<double()> elapsed;
  std::function<void(const std::string&)> say;
};

/// Returns the finalists, the winner first, with only the repetitions that were made after the
/// search: those that chose them would flatter them. A case that fails ends the search, and is
/// last.
std::vector<results::Case> tune(const results::Params& base, const TuningSettings& settings);

}  // namespace psbench::bench
