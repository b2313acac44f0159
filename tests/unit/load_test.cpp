// The parts of a run by the clock that need no clock.
#include <gtest/gtest.h>

#include <cmath>
#include <thread>

#include "psbench/bench/engine/arrival_schedule.h"
#include "psbench/bench/engine/progress_curve.h"
#include "psbench/bench/engine/time_limit.h"
#include "psbench/bench/study/vector_size.h"

namespace psbench::bench {
namespace {

// The Pollaczek-Khinchine formula holds only if the arrivals are those of a Poisson process.
TEST(ArrivalSchedule, MakesAServerWaitAsInAnMD1Queue) {
  constexpr std::uint64_t kCount = 300'000;
  for (const double load : {0.5, 0.8}) {
    ArrivalSchedule schedule({load}, kCount, 7);
    double due = 0;
    double free_at = 0;
    double waited = 0;
    for (std::uint64_t i = 0; i < kCount; ++i) {
      due = schedule.next();
      waited += std::max(free_at - due, 0.0);
      free_at = std::max(free_at, due) + 1;
    }
    const double formula = load / 2 / (1 - load);
    EXPECT_NEAR(waited / kCount, formula, 0.05 * formula);
    EXPECT_NEAR(due, kCount / load, 20);
  }
}

TEST(ArrivalSchedule, IsSharedOnlyByLinksWithTheSameSeedAndNumber) {
  const auto first = [](std::uint64_t seed, std::uint32_t number) {
    return ArrivalSchedule({.operations_per_s = 10, .seed = seed}, kEndlessIters, number).next();
  };
  EXPECT_EQ(first(1, 2), first(1, 2));
  EXPECT_NE(first(1, 2), first(1, 3));
  EXPECT_NE(first(1, 2), first(2, 2));
  EXPECT_LT(first(1, 2), 2);
}

TEST(ProgressCurve, StaysSmallAndFollowsAChangeOfRate) {
  const auto time_of = [](double round) {
    return round <= 5000 ? round : 5000 + 3 * (round - 5000);
  };
  ProgressCurve curve;
  for (std::uint64_t round = 1; round <= 9999; ++round) {
    if (round == curve.next_due()) curve.add(time_of(static_cast<double>(round)), 64);
  }
  EXPECT_LT(curve.seconds.size(), 64);
  for (const double round : {0, 10, 3000, 7000, 9990, 9999})
    EXPECT_NEAR(curve.rounds_at(time_of(round), 9999, time_of(9999)), round, 1e-6);
}

TEST(TimeLimit, NoRoundBeginsBeyondAProposal) {
  for (int trial = 0; trial < 200; ++trial) {
    TimeLimit limit;
    std::uint64_t round = 1;
    std::thread link([&] {
      while (limit.may_begin(round)) ++round;
    });
    while (limit.latest_round_begun() == 0) std::this_thread::yield();
    const std::uint64_t proposed = limit.propose(1);
    link.join();
    ASSERT_EQ(round, proposed + 1);
    limit.agree(proposed + 1);
    EXPECT_TRUE(limit.may_begin(round));
    EXPECT_FALSE(limit.may_begin(round + 1));
  }
}

// A path that takes a round trip for each window of operations.
struct ModelPath {
  double bytes_per_s;
  double round_trip;

  [[nodiscard]] double operation_seconds(const CaseSpec& spec) const {
    return round_trip + static_cast<double>(spec.bytes) / bytes_per_s;
  }
  [[nodiscard]] double rate(const CaseSpec& spec) const {
    return std::min(bytes_per_s,
                    static_cast<double>(spec.in_flight * spec.bytes) / operation_seconds(spec));
  }
};

TEST(VectorSize, FillsAnyLinkAndStillEndsOnTime) {
  for (const ModelPath path : {ModelPath{10e6 / 8, 1e-4},
                               {10e6 / 8, 0.05},
                               {1e9 / 8, 1e-4},
                               {1e9 / 8, 0.1},
                               {25e9 / 8, 0.01},
                               {400e9 / 8, 5e-6}}) {
    for (const char* strategy : {"push", "both"}) {
      SCOPED_TRACE(testing::Message()
                   << strategy << " " << path.bytes_per_s << " " << path.round_trip);
      int trials = 0;
      const auto measure = [&](const CaseSpec& trial, results::Case& outcome) {
        ++trials;
        outcome.repetitions.push_back(
            {.worker_mb_per_s = {path.rate(trial) / 1e6},
             .latency_us = results::Latency{.min = 1e6 * path.operation_seconds(trial)}});
      };
      results::Case planned{.status = results::status::kPlanned};
      const CaseSpec sized = VectorSizes()
                                 .choose({.strategy = strategy, .seconds = 10}, planned, measure)
                                 .value_or(CaseSpec{});
      EXPECT_LE(trials, path.round_trip < 0.01 ? 4 : 8);
      EXPECT_LT(static_cast<double>(sized.in_flight * sized.bytes) / path.bytes_per_s, 0.6);
      // Without operations in flight, each one loses a round trip.
      EXPECT_GT(path.rate(sized) / path.bytes_per_s,
                sized.in_flight > 1 || path.round_trip < 0.01 ? 0.99 : 0.6);
    }
  }
}

}  // namespace
}  // namespace psbench::bench
