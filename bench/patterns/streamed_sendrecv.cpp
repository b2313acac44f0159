// sendrecv with operations in flight. Each rank pushes its vector to the next as a worker does to a
// server that overwrites. No direction then waits for another, so each keeps its link full.
#include "psbench/bench/patterns/factories.h"

namespace psbench::bench {
namespace {

Workload one_direction_of(Workload workload) {
  workload.servers = workload.workers = 1;
  workload.algorithm.clear();
  workload.op = Op::Assign;
  workload.dtype = kernels::DType::Int32;  // Data that is only copied can use every bit.
  return workload;
}

class StreamedSendrecv final : public Pattern {
 public:
  StreamedSendrecv(const Workload& workload, const Strategy& strategy)
      : Pattern(workload),
        one_direction_(one_direction_of(workload)),
        pushing_(make_parameter_server(one_direction_, {.traits = {.pushes = true}})) {
    Workload in_lockstep = workload;
    in_lockstep.in_flight = 1;
    // This also refuses a number of ranks that does not divide into the groups.
    accounting_ = make_sendrecv(in_lockstep, strategy)->accounting();
    accounting_.lockstep = false;
    accounting_.ends_alone = true;
    stripes_ = pushing_->stripes();
  }

  void build(PlanBuilder& plan, const Group& /*servers*/, const Group& workers) const override {
    const Group ranks = workers.split(workload_.ranks_in_group(), workload_.group_stride);
    const auto only = [&](std::uint32_t rank) { return Group({ranks[rank]}, plan.task()); };
    pushing_->build(plan, only(ranks.after(1)), only(ranks.rank()));
    pushing_->build(plan, only(ranks.rank()), only(ranks.before(1)));
  }

  [[nodiscard]] Accounting accounting() const override { return accounting_; }
  [[nodiscard]] kernels::TestValues test_data() const override { return {}; }

 private:
  Workload one_direction_;
  std::unique_ptr<Pattern> pushing_;
  Accounting accounting_;
};

}  // namespace

std::unique_ptr<Pattern> make_streamed_sendrecv(const Workload& workload,
                                                const Strategy& strategy) {
  return std::make_unique<StreamedSendrecv>(workload, strategy);
}

}  // namespace psbench::bench
