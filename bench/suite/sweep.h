// From lists of values to cases.
#pragma once

#include <string>
#include <vector>

#include "psbench/results/model.h"

namespace psbench::bench {

/// The values to try for one parameter or transport option.
struct Axis {
  std::string key;
  std::vector<std::string> values;

  [[nodiscard]] bool is_option() const { return key.find('.') != std::string::npos; }
};

/// Axes whose every combination is a case.
using Grid = std::vector<Axis>;

bool has_axis(const Grid& grid, const std::string& key);

/// Replaces the axis of the same key, or adds it.
void set_axis(Grid& grid, const Axis& axis);

/// Spells out "all" transports and doubling ranges such as "1..16" or "64KiB..1MiB".
std::vector<std::string> expand(const Axis& axis);

/// Throws UsageError or transport::BadOption if the key or a value could not be valid in any case.
void check_axis(const Axis& axis);

/// The cases of all grids, without repeats. An option varies only its own transport's cases.
std::vector<results::Params> combine(const std::vector<Grid>& grids);

}  // namespace psbench::bench
