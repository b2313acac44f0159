// What the servers' and the workers' tensors must hold, and when.
#pragma once

#include <cstdint>

#include "psbench/bench/patterns/contents.h"
#include "psbench/bench/patterns/workload.h"

namespace psbench::bench {

constexpr std::uint32_t kParamsWeight = kWorkerWeights + 1;

/// The contents of one worker's tensors and of the parameters that it uses. Each worker owns one
/// of the stamps. For a sparse tensor, a round here is a block's pass.
class Expected {
 public:
  /// The workload must outlive it.
  Expected(const Workload& workload, bool pushes, bool reads, std::uint32_t worker,
           bool sparse = false);

  [[nodiscard]] Contents first_params() const;
  [[nodiscard]] Contents first_update() const;
  [[nodiscard]] Contents update_sent_in(std::uint64_t round) const;
  [[nodiscard]] Contents params_after(std::uint64_t round) const;
  [[nodiscard]] Contents update_after(std::uint64_t round) const;

  /// Where each worker runs its own number of rounds, the first function gives this worker's stamps
  /// in the parameters, and the second their weight.
  [[nodiscard]] Contents own_params_after(std::uint64_t round) const;
  [[nodiscard]] std::uint32_t weight_after(
      const std::vector<std::uint64_t>& rounds_by_worker) const;

  /// What the worker reads in this round. Only own_stamp is certain if other workers are adding.
  [[nodiscard]] Contents read_in(std::uint64_t round) const;

  [[nodiscard]] Swing swing() const { return swing_; }
  /// Whether the parameters that a push overwrites are reset after the warm-up.
  [[nodiscard]] bool refills_params() const { return !sparse_ || !reads_; }
  /// Returns the largest magnitude that any tensor's weight reaches.
  [[nodiscard]] std::uint64_t heaviest() const;

 private:
  [[nodiscard]] Contents params_after_adding(std::uint64_t rounds) const;
  [[nodiscard]] std::uint32_t summed_stamps(std::uint64_t rounds) const;

  const Workload& workload_;
  bool pushes_;
  bool reads_;
  bool sparse_;
  Swing swing_;
  std::uint32_t params_weight_ = kParamsWeight;
  std::uint32_t weight_;
  std::uint64_t growth_;  // What one round adds to the sum's weight.
};

/// Throws UsageError if the workers are too many for their sums to be exact.
void check_exactness(const Workload& workload, bool pushes);

}  // namespace psbench::bench
