// The parameters of a case, as users write them.
#pragma once

#include <string>
#include <vector>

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

struct Parameter {
  std::string name;  ///< The flag, without its dashes.
  std::string value_name;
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

/// Whether the transport carries GPU memory only.
bool needs_gpu(const std::string& transport);

}  // namespace psbench::bench
