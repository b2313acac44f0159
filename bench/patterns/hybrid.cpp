// A model's sparse tensors go through the servers, as `both` moves them, and its dense ones by
// all-reduce. A worker runs the two side by side, and begins a step when both have ended the last.
#include <algorithm>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/factories.h"

namespace psbench::bench {
namespace {

class Hybrid final : public Pattern {
 public:
  Hybrid(const Workload& workload, const Strategy& strategy)
      : Pattern(workload),
        reduced_(make_vector_collective(workload, strategy)),
        served_(make_parameter_server(workload, strategy)) {
    stripes_ = served_->stripes();
    stripes_.insert(stripes_.end(), reduced_->stripes().begin(), reduced_->stripes().end());
  }

  void build(PlanBuilder& plan, const Group& servers, const Group& workers) const override {
    served_->build(plan, servers, workers);
    if (plan.task().role == Role::Worker) reduced_->build(plan, servers, workers);
  }

  [[nodiscard]] Accounting accounting() const override {
    return {.receiver = Role::Worker,
            .adds_per_payload_byte = std::nullopt,
            .segments = reduced_->accounting().segments};
  }
  [[nodiscard]] kernels::TestValues test_data() const override {
    return {.dtype = workload_.dtype,
            .shift = std::max(served_->test_data().shift, reduced_->test_data().shift)};
  }

 private:
  std::unique_ptr<Pattern> reduced_;
  std::unique_ptr<Pattern> served_;
};

}  // namespace

std::unique_ptr<Pattern> make_hybrid(const Workload& workload, const Strategy& strategy) {
  if (workload.op != Op::Add) throw UsageError("hybrid always adds; drop --op assign");
  if (workload.words == 0) return make_parameter_server(workload, strategy);
  if (workload.sparse.empty()) return make_vector_collective(workload, strategy);
  return std::make_unique<Hybrid>(workload, strategy);
}

}  // namespace psbench::bench
