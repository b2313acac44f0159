#include "psbench/bench/patterns/parameter_server/expected.h"
#include "psbench/bench/patterns/pattern.h"

#include <array>
#include <map>
#include <set>

#include "property.h"

namespace psbench::bench {
namespace {

results::PatternTraits traits_of(const Workload& workload) {
  return find_strategy(workload.strategy).traits;
}

Workload any_workload() {
  Workload workload{.strategy = std::array{"push", "pull", "both"}.at(any_below(3)),
                    .servers = static_cast<std::uint32_t>(1 + any_below(50)),
                    .workers = static_cast<std::uint32_t>(1 + any_below(50)),
                    .iters = 1 + any_below(500)};
  workload.words = workload.servers + any_below(1ULL << any_below(40));
  return workload;
}

TEST(Shards, CoverTheVectorEvenly) {
  expect_property([] {
    const Workload workload = any_workload();
    std::uint64_t covered = 0;
    for (std::uint32_t i = 0; i < workload.servers; ++i) {
      const Shard shard = workload.shard(i);
      RC_ASSERT(shard.origin == covered);
      RC_ASSERT(workload.shard(0).words - shard.words <= 1U);
      covered += shard.words;
    }
    RC_ASSERT(covered == workload.words);
  });
}

TEST(Shards, StripesCoverThemBatchByBatch) {
  expect_property([] {
    Workload workload{.streams = static_cast<std::uint32_t>(1 + any_below(5))};
    std::vector<std::uint64_t> ends{workload.streams};
    for (std::uint64_t more = any_below(9); more > 0; --more)
      ends.push_back(ends.back() + 1 + any_below(9));
    workload.bucket_ends = {ends};
    std::uint64_t covered = 0;
    for (std::uint32_t stream = 0; stream < workload.streams; ++stream) {
      const Shard stripe = workload.stripe(0, stream);
      stripe.for_each_bucket([&](std::uint64_t begin, std::uint64_t end) {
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
    workload.strategy = "push";
    Contents sum =
        Expected(workload, traits_of(workload).pushes, traits_of(workload).reads, 0).first_params();
    for (std::uint32_t worker = 0; worker < workload.workers; ++worker) {
      sum.weight += workload.rounds() * Expected(workload, traits_of(workload).pushes,
                                                 traits_of(workload).reads, worker)
                                            .first_update()
                                            .weight;
    }
    for (std::uint64_t round = 0; round < workload.rounds(); ++round) {
      RC_ASSERT(stamp_in(round) != stamp_in(round + 1));
      sum.own_stamp += stamp_in(round);
    }
    const Contents expected =
        Expected(workload, traits_of(workload).pushes, traits_of(workload).reads, 0)
            .params_after(workload.rounds() - 1);
    RC_ASSERT(expected.weight == sum.weight);
    RC_ASSERT(expected.own_stamp == sum.own_stamp);
  });
}

TEST(Expected, StampsDifferInOneByteOnly) {
  for (const auto dtype :
       {kernels::DType::Int32, kernels::DType::Float32, kernels::DType::BFloat16}) {
    std::uint32_t changing = 0;
    for (std::uint64_t round = 0; round < 100; ++round) {
      changing |= kernels::encode(dtype, stamp_in(round)) ^ kernels::encode(dtype, kBlankStamp);
    }
    EXPECT_EQ(changing & ~(dtype == kernels::DType::Float32 ? 0xFF0000U : 0xFFU), 0);
  }
}

TEST(Expected, FloatingPointSumsStayExactForAnyNumberOfRounds) {
  expect_property([] {
    Workload workload = any_workload();
    const bool sparse = any_below(2) == 0;
    const bool narrow = any_below(2) == 0;
    workload.dtype = narrow ? kernels::DType::BFloat16 : kernels::DType::Float32;
    workload.workers = 1 + any_below(narrow ? (sparse ? 127 : 255) : 1024);
    workload.iters = 1 + any_below(1ULL << any_below(28));
    const Expected expected(workload, traits_of(workload).pushes, traits_of(workload).reads,
                            7 % workload.workers, sparse);
    const std::uint32_t shift = hash_shift_for(workload.dtype, expected.heaviest());
    RC_ASSERT(shift <= (narrow ? 31U : 30U));
    const std::int64_t largest = narrow ? 256 : 1 << 24;
    const auto size = [](std::uint32_t number) {
      return std::abs(std::int64_t{static_cast<std::int32_t>(number)});
    };
    const std::uint64_t round = any_below(workload.rounds());
    const Contents sum =
        traits_of(workload).pushes ? expected.params_after(round) : expected.update_after(round);
    RC_ASSERT(size(sum.weight) > 0 && size(sum.weight) * (UINT32_MAX >> shift) <= largest);
    RC_ASSERT(size(sum.own_stamp) <= largest);
  });
}

TEST(Scatter, MovesOtherBlocksInEachRoundAndKnowsWhenEachMovedLast) {
  expect_property([] {
    const std::uint64_t blocks = 1 + any_below(200);
    const Scatter scatter(3, blocks, static_cast<double>(1 + any_below(100)) / 100);
    const std::uint64_t rounds = any_below(40);
    std::map<std::uint64_t, Scatter::Move> latest;
    std::set<std::uint64_t> before;
    for (std::uint64_t round = 0; round < rounds; ++round) {
      std::set<std::uint64_t> moved;
      scatter.for_each_run(round, [&](const Scatter::Run& run) {
        for (std::uint64_t number = 0; number < run.count; ++number) {
          const std::uint64_t word = scatter.column(run, 0).at(number);
          RC_ASSERT(word % 3 == 0U && word < 3 * blocks && moved.insert(word).second);
          RC_ASSERT(run.pass == (latest.contains(word) ? latest[word].pass + 1 : 0));
          latest[word] = {run.pass, round};
        }
      });
      RC_ASSERT(moved.size() == scatter.touched());
      RC_ASSERT(moved != before || moved.size() == blocks);
      before = moved;
    }
    for (std::uint64_t position = 0; position < blocks; ++position) {
      const std::uint64_t word = scatter.column({scatter.pass_after(rounds), position, 1}, 0).at(0);
      const auto move = scatter.latest_move(rounds, position);
      RC_ASSERT(move.has_value() == latest.contains(word));
      if (move) RC_ASSERT(move->pass == latest[word].pass && move->round == latest[word].round);
    }
  });
}

}  // namespace
}  // namespace psbench::bench
