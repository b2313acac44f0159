// Disjoint pairs: each worker pushes the whole vector to the server of its own number, for the
// workload's seconds. A slow pair then takes no longer than a fast one.
#include "psbench/bench/patterns/pairs/pairings.h"
#include "psbench/bench/patterns/pattern.h"

namespace psbench::bench {
namespace {

// Without a rest, the pings would take a core from the traffic whose effect they measure.
constexpr double kSecondsBetweenPings = 0.002;

Workload one_pair_of(Workload workload) {
  workload.strategy = "push";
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
  explicit Pairs(const Workload& workload)
      : first_pinging_(workload.workers - workload.pinging_pairs),
        one_pair_(one_pair_of(workload)),
        pings_(pings_of(one_pair_)),
        pushing_(make_pattern(one_pair_)),
        pinging_(make_pattern(pings_)) {}

  [[nodiscard]] TaskPlan plan(TaskId task) const override {
    TaskPlan plan = pattern_of(task).plan({task.role, 0});
    for (LinkPlan& link : plan.links) {
      link.id += 2ULL * one_pair_.streams * task.index;
      link.peer.index = task.index;
    }
    return plan;
  }

  [[nodiscard]] Program program(TaskId task, std::uint32_t link) const override {
    Program program = pattern_of(task).program({task.role, 0}, link);
    Steps& steps = program.operation;
    const auto send = std::find_if(steps.begin(), steps.end(), [](const Step& each) {
      return std::holds_alternative<step::Send>(each);
    });
    if (send == steps.end()) return program;
    steps.insert(send, step::Conclude{});
    if (task.index >= first_pinging_)
      steps.insert(steps.begin(), {step::Pause{kSecondsBetweenPings}, step::Start{}});
    return program;
  }

  [[nodiscard]] const std::vector<Shard>& stripes() const override { return pushing_->stripes(); }
  [[nodiscard]] Accounting accounting() const override { return {}; }
  [[nodiscard]] bool lockstep() const override { return false; }
  [[nodiscard]] kernels::TestValues unit() const override { return pushing_->unit(); }

 private:
  [[nodiscard]] const Pattern& pattern_of(TaskId task) const {
    return task.index >= first_pinging_ ? *pinging_ : *pushing_;
  }

  std::uint32_t first_pinging_;
  Workload one_pair_;
  Workload pings_;
  std::unique_ptr<Pattern> pushing_;
  std::unique_ptr<Pattern> pinging_;
};

}  // namespace

std::unique_ptr<Pattern> make_pairs(const Workload& workload) {
  return std::make_unique<Pairs>(workload);
}

}  // namespace psbench::bench
