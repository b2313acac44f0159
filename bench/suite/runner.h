#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "psbench/bench/cluster/coordinator.h"
#include "psbench/bench/suite/case_plan.h"

namespace psbench::bench {

struct RunnerSettings {
  double timeout_seconds = 30;
  std::uint16_t starting_port = 0;
};

/// Measures cases one repetition at a time, keeping the agents up in between.
class Runner {
 public:
  explicit Runner(const RunnerSettings& settings);

  [[nodiscard]] std::vector<results::Host> hosts() const { return {host_}; }

  /// Starts nothing. Throws UsageError for a case that is impossible here, and marks it
  /// skipped if its transport's module does not load.
  void plan(results::Case& planned) const;

  /// Tries the case's transport with its options. Asks only once for each combination.
  const protocol::Probed& probe(const results::Params& params);

  /// Adds a repetition to a planned case, or marks it skipped or failed. Throws Interrupted.
  void measure(results::Case& measured);

 private:
  Coordinator& coordinator();

  RunnerSettings settings_;
  Topology topology_ = Topology::here();
  results::Host host_;
  std::unique_ptr<Coordinator> coordinator_;
  std::map<std::string, protocol::Probed> probes_;
};

}  // namespace psbench::bench
