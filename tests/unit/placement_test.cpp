#include "psbench/bench/spec/models/placement.h"

#include "property.h"

namespace psbench::bench {
namespace {

Sizes any_model() {
  Sizes model(1 + any_below(60));
  for (std::uint64_t& elements : model) elements = 1 + any_below(2ULL << any_below(34));
  return model;
}

TEST(CpuBinding, LosesNoElementAndPartitionedIsWithinOnePercent) {
  expect_property([] {
    const Sizes model = any_model();
    const auto servers = static_cast<std::uint32_t>(1 + any_below(40));
    const auto policy = static_cast<PlacementPolicy>(any_below(4));
    const std::uint64_t limit = any_below(1ULL << any_below(34));
    const std::uint64_t total = sum_of(model);
    std::uint64_t placed = 0;
    for (const Sizes& shard : place(model, servers, policy)) {
      const std::vector<std::uint64_t> ends = fuse(shard, limit);
      RC_ASSERT(std::adjacent_find(ends.begin(), ends.end(), std::greater_equal()) == ends.end());
      placed += ends.back();
      if (policy == PlacementPolicy::Partitioned)
        RC_ASSERT(ends.back() <= (total + total / 100) / servers + 1);
    }
    RC_ASSERT(placed == total);
  });
}

TEST(CpuBinding, ScalingGivesExactlyTheSizeAndEmptiesNoTensor) {
  expect_property([] {
    const Sizes model = any_model();
    const std::uint64_t wanted = model.size() + any_below(1ULL << any_below(40));
    const Sizes scaled = scaled_to(model, wanted);
    RC_ASSERT(sum_of(scaled) == wanted);
    RC_ASSERT(*std::min_element(scaled.begin(), scaled.end()) > 0U);
  });
}

}  // namespace
}  // namespace psbench::bench
