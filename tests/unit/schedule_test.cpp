#include <fmt/format.h>

#include <fmt/ranges.h>

#include <array>

#include "plan_model.h"
#include "property.h"
#include "psbench/base/errors.h"
#include "psbench/bench/patterns/schedule/schedule_file.h"
#include "psbench/bench/patterns/schedule/simulation.h"
#include "random_schedule.h"

namespace psbench::bench {
namespace {

ModelLinks any_model_links() {
  return {.capacity = std::array{0U, 1U, 16U}.at(any_below(3)),
          .eager = any_below(2) == 0,
          .needs_calls = any_below(2) == 0};
}

std::string refusal_of(const std::string& text) {
  try {
    check_for_deadlock(parse_schedule(text));
  } catch (const UsageError& error) {
    return error.what();
  }
  return "";
}

TEST(Schedules, RandomOnesVerifyOnTheModelOfLinks) {
  expect_property([] {
    const std::uint64_t seed = any_below(1'000'000);
    RandomSchedule random(seed);
    const Schedule schedule = random.finish();
    check_for_deadlock(schedule);
    const Reduction reduction = any_below(3) > 0
                                    ? Reduction{}
                                    : Reduction{1.0 / static_cast<double>(1 + any_below(5)),
                                                static_cast<std::uint32_t>(1 + any_below(3))};
    Workload workload = workload_of(schedule, reduction);
    workload.streams = 1 + any_below(3);
    workload.chunk_words = any_below(4) == 0 ? 0 : (seed % 16 == 0 ? 20'000 : 40) + any_below(3000);
    const auto pattern = make_pattern(workload);
    PlanModel model(workload, *pattern, any_model_links(), seed);
    model.run();
    if (reduction.scale == 1 && reduction.job_ranks_per_host == 1)
      RC_ASSERT(model.payload_bytes() == workload.iters * random.bytes());
    RC_ASSERT(model.payload_bytes() == workload.iters * workload.bytes_of_all_workers());
    for (const auto& [tasks, bytes] : model.bytes_by_pair()) {
      RC_ASSERT(tasks.first.index / reduction.job_ranks_per_host !=
                tasks.second.index / reduction.job_ranks_per_host);
    }
  });
}

// Buffers are reused, so an earlier payload has the right test values, and only stale stamps.
TEST(Schedules, AnyDamagedOrStalePayloadIsCaught) {
  const Workload workload = workload_of(parse_schedule(R"(ranks 3
      repeat 2
        allreduce 15k
        reduce-scatter 100
        allgather 30k
        broadcast 5k root=1
        reduce 12 root=2
        alltoall 13k
        gather 600 root=1
        barrier
      end
      on 0
      send 9k to=1
      send 9k to=1 page=4100
      on 1
      recv 9k from=0
      recv 9k from=0 page=4100)"));
  const auto pattern = make_pattern(workload);
  // Returns the number of payloads that repeat an earlier one's place.
  const auto run = [&](std::size_t victim, std::size_t stale_words) {
    std::map<std::array<std::uint64_t, 3>, std::vector<std::byte>> earlier;
    std::size_t repeats = 0;
    PlanModel model(workload, *pattern, {}, 1);
    model.tamper_with([&](const PlanModel::Delivery& delivery, std::span<std::byte> payload) {
      std::vector<std::byte>& before =
          earlier[{delivery.link, delivery.chunk.begin, payload.size()}];
      if (!before.empty() && repeats++ == victim) {
        const std::size_t stale = std::min(4 * stale_words, payload.size());
        std::ranges::copy(std::span(before).last(stale), payload.last(stale).begin());
        if (stale == 0) payload[payload.size() / 2] ^= std::byte{0x10};
      }
      before.assign(payload.begin(), payload.end());
    });
    model.run();
    return repeats;
  };
  const std::size_t payloads = run(SIZE_MAX, 0);
  ASSERT_GT(payloads, 200U);
  for (std::size_t victim = 0; victim < payloads; ++victim)
    EXPECT_THROW(run(victim, std::array{0, 3, 1 << 20}.at(victim % 3)), VerificationError)
        << victim;
}

TEST(Schedules, PagesLandAtOtherOffsets) {
  const Workload workload = workload_of(
      parse_schedule("ranks 2\non 0\nsend 70k to=1 page=1k\non 1\nrecv 70k from=0 page=1k"));
  const auto pattern = make_pattern(workload);
  PlanModel model(workload, *pattern, {}, 1);
  model.run();
  const PlanModel::Words sent = model.tensors({Role::Worker, 0}, "input").at(0);
  const PlanModel::Words received = model.tensors({Role::Worker, 1}, "result").at(0);
  for (std::size_t word = 1; word < sent.size(); word += 256) {
    EXPECT_NE(sent[word], received[word]);
    EXPECT_EQ(std::ranges::count(received, sent[word]), 1);
  }
}

TEST(Schedules, LinksAndMemoryDoNotGrowWithTheLength) {
  const auto plan_of = [](int repeats) {
    std::string text = "ranks 4\nallreduce 1M\nalltoall 1M\n";
    for (int i = 0; i < repeats; ++i)
      text += fmt::format("allgather {0}\nalltoall {0}\n", 16 + 4 * i);
    const Workload workload = workload_of(parse_schedule(text));
    const TaskPlan plan = make_pattern(workload)->plan({Role::Worker, 1}, Detail::Programs);
    std::size_t steps = 0;
    for (const Program& program : plan.programs) steps += program.operation.size();
    return std::tuple(plan.links.size(), plan.buffer_sizes(), plan.counters, steps);
  };
  EXPECT_EQ(plan_of(1), plan_of(2000));
}

TEST(Schedules, TheTextReadsBackAsTheSame) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const Schedule schedule = RandomSchedule(seed).finish();
    const Schedule again = parse_schedule(format_schedule(schedule));
    for (std::uint32_t rank = 0; rank < schedule.ranks; ++rank) {
      ASSERT_TRUE(std::ranges::equal(schedule.sequence_of(rank).operations,
                                     again.sequence_of(rank).operations,
                                     [&](auto one, auto other) {
                                       return schedule.operations[one] == again.operations[other];
                                     }))
          << seed;
    }
  }
}

TEST(Schedules, NestedRepeatsAndLooseSpacingMeanTheSame) {
  const auto tidy = [](const char* text) { return format_schedule(parse_schedule(text)); };
  EXPECT_EQ(
      tidy("Ranks 4 # four\ngroup g 0, 2  1 ,3\non all:\nrepeat 2\n repeat 2\n\tAll_Reduce 2 KiB "
           "group = g\n end\n compute 1.5 ms\nend\nbroadcast 3 * int64"),
      tidy("ranks 4\ngroup g 0,2 1,3\nallreduce 2048 group=g\nallreduce 1024*bf16 group=g\n"
           "compute 1500us\nallreduce 2k group=g\nallreduce 2k group=g\ncompute 0.0015s\n"
           "broadcast 24 root=0"));
}

TEST(Schedules, ADeadlockIsRefusedWithItsRanksAndOperations) {
  EXPECT_EQ(
      refusal_of("ranks 2\non 0\nrecv 4 from=1\nsend 4 to=1\non 1\nrecv 4 from=0\nsend 4 to=0"),
      "it would deadlock: operation 1 of rank 0 (recv 4B from=1) waits for rank 1, and "
      "operation 1 of rank 1 (recv 4B from=0) waits for rank 0; reorder the operations of "
      "ranks 0-1");
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"group a 0-1\ngroup b 0-1\non 0\nbarrier group=a\nbarrier group=b\non 1\nbarrier "
            "group=b\nbarrier group=a",
            "operation 1 of rank 1 (barrier group=b) waits for rank 0"},
           {"barrier\non 1-2\nbarrier",
            "operation 2 of rank 1 (barrier) waits for rank 0, which has no more"},
           {"on 0\nallreduce 8\non 1-2\nallreduce 4",
            "rank 0 (allreduce 8B) meets operation 1 of rank 2 (allreduce 4B)"},
           {"on 2\nsend 8 to=0", "operation 1 of rank 2 (send 8B to=0) is not received"},
           {"on 2\nsend 8 to=0\non 0\nrecv 4 from=2", "give both the same size"},
           {"send 8 to=0", "has the rank itself as its peer"},
           {"barrier\nrequest 0\nbarrier", "belongs to no request"},
           {"request 2s\nbarrier\nrequest 1s\nbarrier", "ascending order"}}) {
    EXPECT_NE(refusal_of("ranks 3\n" + text).find(cause), std::string::npos)
        << text << ": " << refusal_of("ranks 3\n" + text);
  }
  EXPECT_EQ(
      refusal_of("ranks 2\non 0\nsend 4 to=1\nrecv 4 from=1\non 1\nsend 4 to=0\nrecv 4 from=0"),
      "");
}

// The check must pass exactly those schedules that run to their end.
TEST(Schedules, TheCheckForDeadlockAgreesWithTheModelOfLinks) {
  std::array<int, 2> outcomes{};
  std::mt19937 random(1);
  for (int trial = 0; trial < 150; ++trial) {
    std::array<std::vector<std::string>, 3> lines{
        {{"allreduce 64 group=a", "send 8 to=2", "recv 12 from=1", "alltoall 64"},
         {"allreduce 64 group=a", "allgather 64 group=b", "send 12 to=0", "alltoall 64"},
         {"recv 8 from=0", "allgather 64 group=b", "alltoall 64"}}};
    std::ranges::shuffle(lines.at(trial % 3), random);
    std::string text = "ranks 3\ngroup a 0,1\ngroup b 1,2\n";
    for (int rank = 0; rank < 3; ++rank)
      text += fmt::format("on {}\n{}\n", rank, fmt::join(lines.at(rank), "\n"));
    const Workload workload = workload_of(parse_schedule(text));
    const auto pattern = make_pattern(workload);
    bool runs = true;
    try {
      PlanModel(workload, *pattern, {}, trial).run();
    } catch (const std::exception&) {
      runs = false;
    }
    EXPECT_EQ(runs, refusal_of(text).empty()) << text;
    ++outcomes.at(runs ? 1 : 0);
  }
  EXPECT_GT(std::ranges::min(outcomes), 15);
}

TEST(Schedules, ComputeGapsAddUpAlongTheLongestChainOfWaits) {
  const auto seconds = [](const std::string& text, std::uint64_t steps = 1'000'000'000'000) {
    return simulate_delays(parse_schedule("ranks 2\n" + text), steps).seconds;
  };
  EXPECT_NEAR(seconds("compute 1s\nbarrier\non 1\ncompute 2s"), 3, 1e-9);
  EXPECT_NEAR(seconds("on 0\ncompute 1s\nsend 4 to=1\nrecv 4 from=1\n"
                      "on 1\nrecv 4 from=0\ncompute 2s\nsend 4 to=0"),
              3, 1e-9);
  const std::string pipeline = "on 0\ncompute 1s\nsend 4 to=1\non 1\nrecv 4 from=0\ncompute 2s";
  EXPECT_NEAR(seconds(pipeline), 2, 1e-9);
  EXPECT_NEAR(seconds(pipeline, 1), 3, 1e-9);
  EXPECT_NEAR(seconds(pipeline, 4), 2.25, 1e-9);
}

TEST(Schedules, AStragglerCostsOnlyWhatNoComputeGapHides) {
  const auto times = [](const std::string& text, Straggler late) {
    return simulate_delays(parse_schedule("ranks 2\n" + text), 1000, {.straggler = late});
  };
  const std::string uneven = "on 0\ncompute 3s\non all\nbarrier";
  EXPECT_NEAR(times(uneven, {1, 1}).seconds, 3, 1e-9);
  EXPECT_NEAR(times(uneven, {1, 5}).seconds, 5, 1e-9);
  EXPECT_NEAR(times(uneven, {0, 1}).seconds, 4, 1e-9);
  EXPECT_NEAR(times("request 0\nbarrier\nrequest 1s\nbarrier", {1, 2}).seconds, 2, 1e-9);

  const DelayTimes hidden = times(uneven, {1, 1});
  EXPECT_TRUE(hidden.waits[0].empty());
  ASSERT_EQ(hidden.waits[1].size(), 1U);
  EXPECT_NEAR(hidden.waits[1].begin()->second, 2, 1e-9);
}

}  // namespace
}  // namespace psbench::bench
