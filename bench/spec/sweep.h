// Expands lists of parameter values into cases.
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
  /// Returns the canonical key, which is the same for all aliases of a parameter.
  [[nodiscard]] std::string main_key() const;
};

/// Axes whose every combination is a case.
using Grid = std::vector<Axis>;

/// Whether the grid has an axis for this canonical key, under any alias.
bool has_axis(const Grid& grid, const std::string& key);

/// Replaces the axis of the same key, or adds it.
void set_axis(Grid& grid, const Axis& axis);

/// Spells out "all" transports and doubling ranges such as "1..16" or "64KiB..1MiB".
std::vector<std::string> expand(const Axis& axis);

/// Throws UsageError or transport::BadOption if the key or a value could not be valid in any case.
void check_axis(const Axis& axis);

/// The default numbers of tasks, for a grid that does not give them. They may depend on the hosts.
struct TaskCounts {
  std::uint32_t servers = 1;
  std::uint32_t workers = 1;
  std::uint32_t ranks = 2;  ///< The workers of a collective.
  std::uint32_t hosts = 1;
  bool from_roles = false;  ///< Whether a cluster file gave `servers` and `workers`.
};

/// Returns the cases of all grids, without duplicates. It refuses more than `most` before it makes
/// any. A transport's option varies only that transport's cases.
std::vector<CaseSpec> combine(const std::vector<Grid>& grids, const TaskCounts& counts = {},
                              std::size_t most = kMaxCases);

}  // namespace psbench::bench
