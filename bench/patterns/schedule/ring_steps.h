#pragma once

#include <cstdint>

#include "psbench/bench/patterns/schedule/rank_program.h"

namespace psbench::bench {

/// Describes the data of this weight, in the operation whose stamps are `factor` times the weight.
inline Arrival arrival_of(std::uint32_t weight, std::uint32_t factor) {
  return {[weight, factor](std::uint64_t /*round*/) { return Contents{weight, weight * factor}; }};
}

/// Generates one rank's steps in one stream of a collective on a ring. A segment makes n - 1 hops
/// to its owner and gains an input at each, or makes n - 1 hops from its owner, or both in turn.
class RingSteps {
 public:
  RingSteps(RingShape shape, const Participant& rank, const RingBuffers& buffers,
            std::uint32_t stamp_factor);

  void stamp_input(const StepSink& take) const;
  void unstamp_input(const StepSink& take) const;
  /// `serial` is higher than that of any earlier operation.
  void take_part(const ScheduledLink& link, std::uint64_t serial, const StepSink& take) const;

 private:
  /// A slice's hop in one phase. `weight` is that of the data which the rank receives in it.
  struct Hop {
    bool reduces = false;
    std::uint32_t number = 0;
    kernels::Range sent;
    kernels::Range received;
    std::uint32_t weight = 0;
  };

  [[nodiscard]] kernels::Range slice_of(std::uint32_t owner, std::uint64_t begin,
                                        std::uint64_t words) const;
  [[nodiscard]] std::uint32_t weight_at(std::uint32_t position) const;
  template <class Visit>
  void for_each_input(Visit visit) const;
  template <class Visit>
  void for_each_hop(Visit visit) const;
  [[nodiscard]] Transfer transfer_in(const Hop& hop, kernels::Range range) const;
  void send(const Hop& hop, const StepSink& take) const;
  void receive(const Hop& hop, const StepSink& take) const;

  RingShape shape_;
  std::span<const std::uint32_t> group_;
  std::uint32_t root_;
  const RingBuffers& buffers_;
  std::uint32_t stamp_factor_;
  std::uint64_t stride_;
};

}  // namespace psbench::bench
