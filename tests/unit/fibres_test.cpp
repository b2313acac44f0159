#include <gtest/gtest.h>

#include <string>
#include <thread>

#include "psbench/bench/engine/counter.h"
#include "psbench/bench/system/subprocess.h"

namespace psbench::bench {
namespace {

// So long that a lost wake-up is a hang rather than a delay.
constexpr std::chrono::hours kForEver{1};

void await_count(Counter& counter, std::uint64_t target, FibreScheduler& scheduler) {
  const Counter::Watch watch(counter, target, scheduler);
  while (!counter.reached(target)) transport::sleep_on({}, kForEver);
}

TEST(Fibres, TakeTurnsAndCanRunAgain) {
  FibreScheduler scheduler(3);
  std::string order;
  for (int run = 0; run < 2; ++run) {
    scheduler.run([&](std::size_t fibre) {
      for (std::size_t turn = 0; turn <= fibre; ++turn) {
        order += std::to_string(fibre);
        transport::let_others_run();
      }
    });
  }
  EXPECT_EQ(order, "012122012122");
}

TEST(Fibres, OnlyOneThatEndedItsTurnCountsAsHavingWork) {
  FibreScheduler scheduler(2);
  std::vector<bool> seen;
  scheduler.run([&](std::size_t fibre) {
    if (fibre == 0) {
      scheduler.end_turn();
      transport::let_others_run();
      return;
    }
    seen.push_back(scheduler.others_have_work());
    transport::let_others_run();
    seen.push_back(scheduler.others_have_work());
  });
  EXPECT_EQ(seen, (std::vector{true, false}));
}

TEST(Fibres, OneThatNeverWaitsLetsASleeperWake) {
  const auto [ours, theirs] = DescriptorPair::sockets();
  const int reading = ours.get();
  const int writing = theirs.get();
  bool woken = false;
  FibreScheduler(2).run([&](std::size_t fibre) {
    if (fibre == 0) {
      woken = transport::poll_one(reading, POLLIN, kForEver);
      return;
    }
    ASSERT_EQ(::write(writing, "x", 1), 1);
    while (!woken) transport::let_others_run();
  });
  EXPECT_TRUE(woken);
}

TEST(Fibres, AWokenFibreRunsBeforeItsWakersNextTurn) {
  FibreScheduler scheduler(2);
  Counter posts;
  std::string order;
  scheduler.run([&](std::size_t fibre) {
    for (std::uint64_t turn = 1; turn <= 3; ++turn) {
      if (fibre == 1) await_count(posts, turn, scheduler);
      order += std::to_string(fibre);
      if (fibre == 1) continue;
      posts.post();
      transport::let_others_run();
    }
  });
  EXPECT_EQ(order, "010101");
}

TEST(Fibres, NoWakeUpIsLostBetweenThreads) {
  constexpr std::uint64_t kRounds = 2000;
  constexpr std::uint64_t kFibres = 1 + 2 + 3;
  Counter arrivals;
  std::vector<std::unique_ptr<FibreScheduler>> schedulers;
  {
    std::vector<std::jthread> threads;
    for (const std::size_t fibres : {1, 2, 3}) {
      FibreScheduler& scheduler =
          *schedulers.emplace_back(std::make_unique<FibreScheduler>(fibres));
      threads.emplace_back([&] {
        scheduler.run([&](std::size_t) {
          for (std::uint64_t round = 1; round <= kRounds; ++round) {
            arrivals.post();
            await_count(arrivals, round * kFibres, scheduler);
            EXPECT_FALSE(arrivals.reached((round + 1) * kFibres));
          }
        });
      });
    }
  }
  EXPECT_TRUE(arrivals.reached(kRounds * kFibres));
}

}  // namespace
}  // namespace psbench::bench
