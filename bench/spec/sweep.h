// From lists of values to cases.
#pragma once

#include <string>
#include <vector>

#include "psbench/bench/spec/case_spec.h"

namespace psbench::bench {

constexpr std::size_t kMaxCases = 100'000;

/// The values to try for one parameter or transport option.
struct Axis {
  std::string key;
  std::vector<std::string> values;

  [[nodiscard]] bool is_option() const { return key.find('.') != std::string::npos; }
  /// The same for all ways to write a parameter.
  [[nodiscard]] std::string main_key() const;
};

/// Axes whose every combination is a case.
using Grid = std::vector<Axis>;

/// Under any of its names.
bool has_axis(const Grid& grid, const std::string& key);

/// Replaces the axis of the same key, or adds it.
void set_axis(Grid& grid, const Axis& axis);

/// Spells out "all" transports and doubling ranges such as "1..16" or "64KiB..1MiB".
std::vector<std::string> expand(const Axis& axis);

/// Throws UsageError or transport::BadOption if the key or a value could not be valid in any case.
void check_axis(const Axis& axis);

/// The numbers of tasks for a grid that does not give them, which the hosts may suggest.
struct TaskCounts {
  std::uint32_t servers = 1;
  std::uint32_t workers = 1;
  std::uint32_t ranks = 2;  ///< The workers of a collective.
  std::uint32_t hosts = 1;
  bool from_roles = false;  ///< Whether a cluster file gave the first two.
};

/// The cases of all grids, without repeats. Too many are refused before any is made.
/// An option varies only its own transport's cases.
std::vector<CaseSpec> combine(const std::vector<Grid>& grids, const TaskCounts& counts = {},
                              std::size_t most = kMaxCases);

}  // namespace psbench::bench
