#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/patterns/group.h"
#include "psbench/bench/patterns/plan_builder.h"
#include "psbench/results/format/pattern_traits.h"

namespace psbench::bench {

/// How a pattern's figures follow from its payload, which is the vector for each worker.
struct Accounting {
  Role receiver = Role::Server;                     ///< The role that adds.
  std::optional<double> adds_per_payload_byte = 1;  ///< It is set if one role does all the adding.
  std::optional<double> busbw_per_algbw;            ///< Only a collective has this ratio.
  std::uint32_t segments = 1;  ///< A collective sends the vector in this many separate parts.
  bool lockstep = true;        ///< Whether a slow link holds all the others up.
  /// Whether each pipeline can end by the clock, after a number of rounds of its own. Otherwise the
  /// tasks must agree on the last round.
  bool ends_alone = false;
};

/// A shape of traffic. It only plans, and does no I/O. Its constructor throws UsageError for a
/// workload that it cannot run. The workload must outlive it, and may change its iters and its lap.
class Pattern {
 public:
  explicit Pattern(const Workload& workload) : workload_(workload) {}
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  virtual ~Pattern() = default;

  /// Plans the pattern for all of the workload's tasks, and returns one task's part.
  [[nodiscard]] TaskPlan plan(TaskId task, Detail detail = Detail::Links) const;
  /// Adds the pattern among these tasks to a plan, beside whatever that already has.
  virtual void build(PlanBuilder& plan, const Group& servers, const Group& workers) const = 0;

  /// The vector, as it is cut into chunks.
  [[nodiscard]] const std::vector<Shard>& stripes() const { return stripes_; }
  [[nodiscard]] virtual Accounting accounting() const = 0;
  /// The element type, and how far values are narrowed so that float sums stay exact.
  [[nodiscard]] virtual kernels::TestValues test_data() const = 0;

 protected:
  const Workload& workload_;
  std::vector<Shard> stripes_;
};

/// Where a strategy's schedule comes from, if it runs one.
enum class ScheduleSource : std::uint8_t { None, File, Training, Experts, KvCache };

/// A value of --strategy.
struct Strategy {
  std::string name;
  std::unique_ptr<Pattern> (*make)(const Workload& workload, const Strategy& strategy) = nullptr;
  results::PatternTraits traits;
  std::vector<std::string> algorithms;  ///< The list is empty if there is no collective.
  std::string with_matrix;              ///< The strategy that it becomes with --matrix, if any.
  bool offered = true;                  ///< Whether --strategy takes it.
  bool overlaps = false;                ///< Whether it can have several operations in flight.
  ScheduleSource source = ScheduleSource::None;

  [[nodiscard]] bool has_servers() const { return traits.pushes || traits.reads; }
  /// Whether it is synchronous even without --sync.
  [[nodiscard]] bool synchronous() const { return has_servers() && traits.reduces; }
  [[nodiscard]] bool needs_matrix() const { return with_matrix == name; }
};

/// The first one is the default.
const std::vector<Strategy>& strategies();

/// The strategy of the cluster check: each worker pushes to the server of its own number.
constexpr const char* kPairsStrategy = "pairs";

/// The algorithm that `auto` stands for, for a strategy that has a collective.
std::string choose_algorithm(const Workload& workload, bool one_host);
/// Another algorithm that needs fewer links than the workload's, if there is one.
std::optional<std::string> leaner_algorithm(const Workload& workload);

/// Both functions throw UsageError.
const Strategy& find_strategy(const std::string& name);
std::unique_ptr<Pattern> make_pattern(const Workload& workload);

}  // namespace psbench::bench
