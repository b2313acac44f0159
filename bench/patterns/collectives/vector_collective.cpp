// All-reduce, reduce-scatter, all-gather and broadcast. This file cuts the vector and states the
// right result, and an Algorithm moves the data.
#include "psbench/bench/patterns/collectives/algorithm.h"
#include "psbench/bench/patterns/collectives/collective.h"
#include "psbench/bench/patterns/factories.h"

namespace psbench::bench {
namespace {

// Each transfer comes with a wait or a post, and with the builder's own record of it.
constexpr std::uint64_t kStepsForATransfer = 3;

class VectorCollective final : public Collective {
 public:
  VectorCollective(const Workload& workload, const Strategy& strategy)
      : Collective(workload, strategy),
        algorithm_(find_algorithm(workload.algorithm)),
        owners_(algorithm_.scatters && !traits_.rooted ? ranks_ : 1) {
    for (std::uint32_t stream = 0; stream < workload.streams; ++stream)
      cut_into_slices(workload.stripe(0, stream));
    for (Shard& stripe : stripes_) stripe.bucket_ends = bucket_ends_;
  }

  [[nodiscard]] Accounting accounting() const override {
    const double others = (ranks_ - 1.0) / ranks_;
    const double adds =
        algorithm_.additions != nullptr ? 1.0 * algorithm_.additions(ranks_) / ranks_ : others;
    return {.receiver = Role::Worker,
            .adds_per_payload_byte = traits_.reduces ? std::optional(adds) : std::nullopt,
            .busbw_per_algbw = traits_.rooted ? 1 : others * (traits_.whole_vector ? 2 : 1),
            .segments = owners_};
  }

 private:
  void build_stream(PlanBuilder& plan, Operation& operation, const Group& ranks,
                    std::uint32_t stream) const override {
    const Shard stripe = unique_to(ranks[0], stripes_[stream]);
    const ContentsByRound own = weights_.contents(weights_.of(ranks.rank()));
    const std::span slices = slices_[stream];
    const Operands data{operation.add_input(stripe, own, algorithm_.copies),
                        operation.add_output("result", stripe, algorithm_.copies),
                        slices.first(plan.wants_steps() ? slices.size() : 0), owners_, weights_};
    const bool all_reduce = traits_.reduces && traits_.whole_vector;
    if (traits_.reduces) algorithm_.reduce(operation, ranks, data, all_reduce);
    if ((all_reduce || !traits_.reduces) && algorithm_.gather != nullptr)
      algorithm_.gather(operation, ranks, data, all_reduce);
    plan.expect_steps(kStepsForATransfer * slices.size() *
                      std::max<std::uint64_t>(operation.links(), 4ULL * owners_));
    if (plan.wants_steps()) expect_result(operation, ranks, data);
  }

  void expect_result(Operation& operation, const Group& ranks, const Operands& data) const {
    const auto due_from = [&](std::uint32_t owner) {
      return (traits_.reduces ? data.sum_of(0, ranks_) : data.sum_of(owner)).contents;
    };
    if (traits_.whole_vector)
      return operation.expect(data.result, {{0, data.result.plan.shard.words}}, due_from(0));
    for (std::uint32_t owner = 0; owner < owners_; ++owner) {
      if (traits_.reduces && owner != ranks.rank()) continue;
      Parts owned;
      for (const kernels::Range slice : data.slices) {
        if (const kernels::Range segment = data.segment(slice, owner); segment.count() > 0)
          owned.push_back(segment);
      }
      operation.expect(data.result, owned, due_from(owner));
    }
  }

  void cut_into_slices(Shard stripe) {
    const std::uint64_t chunk = stripe.chunk;
    const std::uint64_t full_slice = owners_ * ((kLeastSegmentWords + chunk - 1) / chunk * chunk);
    std::vector<kernels::Range>& slices = slices_.emplace_back();
    stripe.for_each_bucket([&](std::uint64_t begin, std::uint64_t end) {
      for (; begin < end; begin += full_slice)
        slices.push_back({begin, std::min(begin + full_slice, end)});
    });
    std::uint64_t largest = 0;
    for (const kernels::Range slice : slices)
      largest = std::max(largest, Operands::segment_of(slice, owners_, 0).count());
    stripe.chunk = std::min(chunk, largest);

    // Chunks begin anew with each segment. That moves the stamps only after a short chunk.
    for (const kernels::Range slice : slices) {
      for (std::uint32_t owner = 0; owner < owners_; ++owner) {
        const kernels::Range segment = Operands::segment_of(slice, owners_, owner);
        if (segment.count() == 0) break;
        if (segment.count() % stripe.chunk != 0 || segment.end == stripe.words)
          bucket_ends_.push_back(stripe.offset + segment.end);
      }
    }
    stripes_.push_back(stripe);
  }

  const Algorithm& algorithm_;
  std::uint32_t owners_;
  std::vector<std::vector<kernels::Range>> slices_;  // There is a list for each stripe.
  std::vector<std::uint64_t> bucket_ends_;
};

}  // namespace

std::unique_ptr<Pattern> make_vector_collective(const Workload& workload,
                                                const Strategy& strategy) {
  return std::make_unique<VectorCollective>(workload, strategy);
}

}  // namespace psbench::bench
