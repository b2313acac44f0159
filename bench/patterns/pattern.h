#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/patterns/plan.h"

namespace psbench::bench {

/// How a pattern's figures follow from its payload, which is the vector for each worker.
struct Accounting {
  Role receiver = Role::Server;                     ///< The role that adds.
  std::optional<double> adds_per_payload_byte = 1;  ///< If one role does all of the adding.
  std::optional<double> busbw_per_algbw;            ///< For collectives.
};

/// A shape of traffic. It only plans, and does no I/O. Its constructor throws UsageError for a
/// workload that it cannot run. The workload must outlive it, and may change its iters and its lap.
class Pattern {
 public:
  Pattern() = default;
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  virtual ~Pattern() = default;

  [[nodiscard]] virtual TaskPlan plan(TaskId task) const = 0;
  /// Apart from the plan, since it may be long and only the task itself needs it.
  [[nodiscard]] virtual Program program(TaskId task, std::uint32_t link) const = 0;

  /// The vector, as it is cut into chunks.
  [[nodiscard]] virtual const std::vector<Shard>& stripes() const = 0;
  [[nodiscard]] virtual Accounting accounting() const = 0;

  /// Whether a slow link holds all others up.
  [[nodiscard]] virtual bool lockstep() const { return true; }

  /// The type and the shift of its test values.
  [[nodiscard]] virtual kernels::TestValues unit() const = 0;
};

/// A value of --strategy.
struct Strategy {
  std::string name;
  std::unique_ptr<Pattern> (*make)(const Workload& workload) = nullptr;
  bool has_servers = false;
  std::vector<std::string> algorithms;  ///< Of its collective, if it has one.
  bool synchronous = false;             ///< With or without --sync.
  bool offered = true;  ///< Or else it belongs to one command, and --strategy does not take it.
};

const std::vector<Strategy>& strategies();

namespace algorithm {
constexpr const char* kRing = "ring";
constexpr const char* kDoubling = "doubling";
constexpr const char* kDirect = "direct";
}  // namespace algorithm

/// What `auto` means, for a strategy that has algorithms.
std::string choose_algorithm(const Workload& workload, bool one_host);

/// These two throw UsageError.
const Strategy& find_strategy(const std::string& name);
std::unique_ptr<Pattern> make_pattern(const Workload& workload);

}  // namespace psbench::bench
