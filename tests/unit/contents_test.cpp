#include "psbench/bench/workload/contents.h"

#include "property.h"

namespace psbench::bench {
namespace {

Workload any_workload() {
  Workload workload{.strategy = static_cast<Strategy>(any_below(3)),
                    .servers = static_cast<std::uint32_t>(1 + any_below(50)),
                    .workers = static_cast<std::uint32_t>(1 + any_below(50)),
                    .iters = 1 + any_below(500)};
  workload.elements = workload.servers + any_below(1ULL << any_below(40));
  return workload;
}

TEST(Shards, CoverTheVectorEvenly) {
  expect_property([] {
    const Workload workload = any_workload();
    std::uint64_t covered = 0;
    for (std::uint32_t i = 0; i < workload.servers; ++i) {
      const Shard shard = workload.shard(i);
      RC_ASSERT(shard.origin == covered);
      RC_ASSERT(workload.shard(0).elements - shard.elements <= 1U);
      covered += shard.elements;
    }
    RC_ASSERT(covered == workload.elements);
  });
}

TEST(Shards, StripesCoverThemBatchByBatch) {
  expect_property([] {
    Workload workload{.streams = static_cast<std::uint32_t>(1 + any_below(5))};
    std::vector<std::uint64_t> ends{workload.streams};
    for (std::uint64_t more = any_below(9); more > 0; --more)
      ends.push_back(ends.back() + 1 + any_below(9));
    workload.batch_ends = {ends};
    std::uint64_t covered = 0;
    for (std::uint32_t stream = 0; stream < workload.streams; ++stream) {
      const Shard stripe = workload.stripe(0, stream);
      stripe.for_each_batch([&](std::uint64_t begin, std::uint64_t end) {
        RC_ASSERT(stripe.origin + begin == covered);
        RC_ASSERT(stripe.origin + end <= *std::upper_bound(ends.begin(), ends.end(), covered));
        covered += end - begin;
      });
    }
    RC_ASSERT(covered == ends.back());
  });
}

TEST(Rounds, AreOddAndIncludeAWarmUp) {
  expect_property([] {
    const Workload workload = any_workload();
    RC_ASSERT(workload.warmup() > 0U);
    RC_ASSERT(workload.rounds() % 2 == 1U);
  });
}

TEST(Expected, MatchesAddingRoundByRound) {
  expect_property([] {
    Workload workload = any_workload();
    workload.strategy = Strategy::Push;
    Contents sum = Expected::first_params();
    for (std::uint32_t worker = 0; worker < workload.workers; ++worker) {
      sum.weight += workload.rounds() * Expected(workload, worker).first_update().weight;
    }
    for (std::uint64_t round = 0; round < workload.rounds(); ++round) {
      RC_ASSERT(Expected::stamp(round) != Expected::stamp(round + 1));
      sum.own_stamp += Expected::stamp(round);
    }
    const Contents expected = Expected(workload, 0).last_params();
    RC_ASSERT(expected.weight == sum.weight);
    RC_ASSERT(expected.own_stamp == sum.own_stamp);
  });
}

TEST(Expected, StampsDifferInOneByteOnly) {
  for (const auto dtype : {kernels::DType::Int32, kernels::DType::Float32}) {
    std::uint32_t changing = 0;
    for (std::uint64_t round = 0; round < 100; ++round) {
      changing |= kernels::encode(dtype, Expected::stamp(round)) ^
                  kernels::encode(dtype, Expected::first_params().own_stamp);
    }
    EXPECT_EQ(changing & ~(dtype == kernels::DType::Int32 ? 0xFFU : 0xFF0000U), 0);
  }
}

TEST(Expected, Float32SumsStayExactUpToTheLimit) {
  expect_property([] {
    Workload workload = any_workload();
    workload.dtype = kernels::DType::Float32;
    if (any_below(2) == 0) workload.iters = max_rounds(workload) - workload.warmup() - 1;
    const std::uint32_t shift = pattern_shift(workload);
    RC_ASSERT(shift <= 30U);
    const Expected expected(workload, 7 % workload.workers);
    for (const Contents& last : {expected.last_params(), expected.last_update()}) {
      RC_ASSERT(std::uint64_t{last.weight} * (UINT32_MAX >> shift) <= 1U << 24);
      RC_ASSERT(std::max(last.own_stamp, last.others_high) <= 1U << 24);
    }
  });
}

}  // namespace
}  // namespace psbench::bench
