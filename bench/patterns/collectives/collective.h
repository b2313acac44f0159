// What the collectives have in common. The workers are the ranks, and each stream of each group is
// an operation of its own.
#pragma once

#include "psbench/bench/patterns/collectives/operation.h"
#include "psbench/bench/patterns/collectives/rank_weights.h"
#include "psbench/bench/patterns/pattern.h"

namespace psbench::bench {

class Collective : public Pattern {
 public:
  void build(PlanBuilder& plan, const Group& servers, const Group& workers) const final;
  [[nodiscard]] kernels::TestValues test_data() const final;

 protected:
  Collective(const Workload& workload, const Strategy& strategy);

  virtual void build_stream(PlanBuilder& plan, Operation& operation, const Group& ranks,
                            std::uint32_t stream) const = 0;
  /// Gives the shard test values that depend on the task, so that it passes for no other task's.
  [[nodiscard]] Shard unique_to(TaskId task, Shard shard) const;

  results::PatternTraits traits_;
  std::uint32_t ranks_;  ///< The size of a group.
  RankWeights weights_;
};

}  // namespace psbench::bench
