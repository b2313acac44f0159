// The parameters of a case, as users write them.
#pragma once

#include <string>
#include <vector>

#include "psbench/bench/workload/workload.h"
#include "psbench/results/model.h"

namespace psbench::bench {

constexpr std::uint32_t kMaxTasksPerRole = 1024;
constexpr std::uint64_t kMaxIters = 100'000'000;

// In the order of the enumerations that they name.
inline const std::vector<std::string> kStrategyNames{"push", "pull", "both"};
inline const std::vector<std::string> kOpNames{"add", "assign"};
inline const std::vector<std::string> kDTypeNames{"int32", "float32"};
inline const std::vector<std::string> kPinNames{"auto", "none", "compact", "spread"};
inline const std::vector<std::string> kWaitNames{"auto", "spin", "block"};
inline const std::vector<std::string> kPlacementNames{"single", "round-robin", "balanced",
                                                      "partitioned"};

struct Parameter {
  std::string name;        ///< The flag, without its dashes.
  std::string value_name;  ///< Empty if the flag alone means "on".
  std::string help;
  /// Stores the value in its one spelling. Throws UsageError, saying what would be valid.
  void (*parse)(results::Params& params, const std::string& value);
  bool has_commas = false;  ///< Whether one value may contain commas, and so is never a list.

  /// parse(), with the flag and the value in front of the error.
  void set(results::Params& params, const std::string& value) const;
};

const std::vector<Parameter>& parameters();

/// Throws UsageError for an unknown name.
const Parameter& parameter_named(const std::string& name);

/// Reads "90", "90s", "250ms", "5m" and "1h", from zero to a year.
std::optional<double> parse_seconds(const std::string& text);

/// Reads such as "ps:0@10s", given the '@'.
std::optional<std::pair<TaskId, double>> parse_task_and_time(const std::string& text, char between);

/// Whether the transport carries GPU memory only.
bool needs_gpu(const std::string& transport);

}  // namespace psbench::bench
