#pragma once

#include <vector>

#include "psbench/bench/control/coordinator.h"
#include "psbench/bench/spec/case_spec.h"
#include "psbench/bench/study/check/fabric.h"

namespace psbench::bench {

/// How long each kind of traffic is timed.
struct TrafficTimes {
  double bulk_seconds = 0.3;

  [[nodiscard]] double seconds_of(Traffic traffic) const;
};

/// A rail of real hosts, on which the agents run the `pairs` pattern.
class LiveFabric final : public Fabric {
 public:
  /// The probes have only the devices that this rail's tasks are to use. A host that is not on the
  /// rail has no agent. Both records must outlive it: it notes any emulation in `check`, and unless
  /// `rail` has a vector's size it chooses one.
  LiveFabric(Coordinator& coordinator, CaseSpec spec, TrafficTimes times,
             std::vector<std::optional<std::size_t>> agent_of_host,
             std::vector<protocol::Probed> probe_by_agent, results::Check& check,
             results::Rail& rail);

  std::vector<results::PairFigures> measure(const Pairing& pairs, Traffic traffic) override;
  [[nodiscard]] bool has(std::uint32_t host) const override;

 private:
  /// Those that have not failed. It first enters the loss of a host as its pairs' failure.
  Pairing pairs_left(const Pairing& pairs, std::vector<results::PairFigures>& all) const;
  void enter_failure(const RunFailure& failure, const Pairing& pairs, Traffic traffic,
                     std::vector<results::PairFigures>& all) const;
  std::vector<results::PairFigures> run_those_that_work(const Pairing& pairs, Traffic traffic,
                                                        double seconds, std::uint64_t bytes);
  [[nodiscard]] Deployment deploy(const Pairing& pairs, Traffic traffic, double seconds,
                                  std::uint64_t bytes) const;
  [[nodiscard]] std::size_t agent_of(std::uint32_t host) const {
    return agent_of_host_[host].value_or(0);
  }

  Coordinator& coordinator_;
  CaseSpec spec_;
  TrafficTimes times_;
  std::vector<std::optional<std::size_t>> agent_of_host_;
  std::vector<protocol::Probed> probe_by_agent_;
  results::Check& check_;
  results::Rail& rail_;
  std::uint32_t port_streams_ = 1;
};

}  // namespace psbench::bench
