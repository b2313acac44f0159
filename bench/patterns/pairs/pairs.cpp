// Disjoint pairs: each worker pushes the whole vector to the server of its own number, for the
// workload's seconds. A slow pair then takes no longer than a fast one.
#include "psbench/bench/patterns/factories.h"
#include "psbench/bench/patterns/pairs/pairings.h"

namespace psbench::bench {
namespace {

// Without a rest, the pings would take a core from the traffic whose effect they measure.
constexpr double kSecondsBetweenPings = 0.002;

Workload one_pair_of(Workload workload) {
  workload.servers = workload.workers = 1;
  return workload;
}

Workload pings_of(Workload workload) {
  workload.words = kPingBytes / kernels::kWordBytes;
  workload.streams = workload.in_flight = 1;
  return workload;
}

class Pairs final : public Pattern {
 public:
  Pairs(const Workload& workload, const Strategy& strategy)
      : Pattern(workload),
        one_pair_(one_pair_of(workload)),
        pings_(pings_of(one_pair_)),
        pushing_(make_parameter_server(one_pair_, strategy)),
        pinging_(make_paced_push(pings_, kSecondsBetweenPings)) {
    stripes_ = pushing_->stripes();
  }

  void build(PlanBuilder& plan, const Group& servers, const Group& workers) const override {
    const std::uint32_t pair = std::min(servers.rank(), workers.rank());
    const bool pings = pair >= workers.size() - workload_.pinging_pairs;
    (pings ? pinging_ : pushing_)
        ->build(plan, {{servers[pair]}, plan.task()}, {{workers[pair]}, plan.task()});
  }

  [[nodiscard]] Accounting accounting() const override {
    return {.lockstep = false, .ends_alone = true};
  }
  [[nodiscard]] kernels::TestValues test_data() const override { return pushing_->test_data(); }

 private:
  Workload one_pair_;
  Workload pings_;
  std::unique_ptr<Pattern> pushing_;
  std::unique_ptr<Pattern> pinging_;
};

}  // namespace

std::unique_ptr<Pattern> make_pairs(const Workload& workload, const Strategy& strategy) {
  return std::make_unique<Pairs>(workload, strategy);
}

}  // namespace psbench::bench
