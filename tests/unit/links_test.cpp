// What the figures of single links say about hosts and ports.
#include <gtest/gtest.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "psbench/results/analysis/ceilings.h"
#include "psbench/results/analysis/summary.h"

namespace psbench::results {
namespace {

using OfPair = std::function<double(std::uint32_t from, std::uint32_t to)>;

// Rank r is on host r / ranks_on_a_host, whose one port has 8 Gbit/s.
Case collective_case(std::uint32_t ranks, std::uint32_t ranks_on_a_host, const OfPair& bytes,
                     const OfPair& blocked) {
  Case made{.fact_keys = FactKeys{.link_rate = "rate"}};
  made.params.set("workers", std::uint64_t{ranks});
  made.params.set("data_mb", 1.0);
  Repetition& repetition = made.repetitions.emplace_back(Repetition{.mb_per_s = 1});
  for (std::uint32_t from = 0; from < ranks; ++from) {
    made.tasks.push_back({.role = "worker",
                          .index = from,
                          .host = fmt::format("h{}", from / ranks_on_a_host),
                          .in_force = {{"rate", "8"}}});
    for (std::uint32_t to = 0; to < ranks; ++to) {
      if (from == to || bytes(from, to) == 0) continue;
      made.links.push_back({fmt::format("worker:{}", from), fmt::format("worker:{}", to),
                            static_cast<std::uint64_t>(bytes(from, to))});
      repetition.link_rates.push_back(1);
      repetition.link_blocked_shares.push_back(blocked(from, to));
    }
  }
  return made;
}

std::string slow_parts_of(Case measured) {
  summarise(measured);
  std::vector<std::string> parts;
  for (const SlowPart& part : measured.slow)
    parts.push_back(fmt::format("{}{}", fmt::join(part.hosts, ">"), part.direction.value_or("")));
  return fmt::format("{}", fmt::join(parts, " "));
}

OfPair ring_of(std::uint32_t ranks, double bytes = 1e6) {
  return [=](std::uint32_t from, std::uint32_t to) { return to == (from + 1) % ranks ? bytes : 0; };
}

double to_every_rank(std::uint32_t /*from*/, std::uint32_t /*to*/) { return 1e6; }

TEST(SlowParts, AHostThatBlocksAllItsPartnersIsNamedWithItsDirection) {
  const auto named = [](const OfPair& blocked) {
    return slow_parts_of(collective_case(5, 1, to_every_rank, blocked));
  };
  EXPECT_EQ(named([](auto, auto to) { return to == 2 ? 0.9 : 0.1; }), "h2in");
  EXPECT_EQ(named([](auto from, auto) { return from == 2 ? 0.9 : 0.1; }), "h2out");
  EXPECT_EQ(named([](auto from, auto to) { return from == 2 || to == 2 ? 0.9 : 0.1; }), "h2");
  EXPECT_EQ(named([](auto from, auto to) { return from == 1 && to == 3 ? 0.9 : 0.1; }), "h1>h3");
  EXPECT_EQ(named([](auto from, auto) { return from == 2 ? 0.95 : 0.7; }), "");
  EXPECT_EQ(named([](auto from, auto) { return from == 2 ? 0.15 : 0.01; }), "");
}

TEST(SlowParts, ARingNamesTheHopUntilTheReverseOrderShowsWhichEndIsSlow) {
  // The ACKs of the next hop wait in the same queue.
  Case ring = collective_case(6, 1, ring_of(6), [](auto from, auto) {
    return std::array{0.05, 0.45, 0.25, 0.04, 0.05, 0.06}.at(from);
  });
  EXPECT_EQ(slow_parts_of(ring), "h1>h2");
  for (const auto& [from, to, named] : {std::tuple("h3", "h2", "h2in"),
                                        {"h1", "h0", "h1out"},
                                        {"h2", "h1", "h1>h2"},
                                        {"h5", "h4", "h1>h2"}}) {
    ring.slow_when_reversed = {{.hosts = {from, to}}};
    EXPECT_EQ(slow_parts_of(ring), named);
  }
  ring.slow_when_reversed = {{.hosts = {"h2"}}};
  EXPECT_EQ(slow_parts_of(ring), "h2in");
}

TEST(SlowParts, AHopOfASmallRingIsNamedThoughItsAcksHoldUpTheOthers) {
  // These were measured in an all-gather, with h2's egress shaped to 40% and a queue of 100 ms.
  const auto blocked = [](auto from, auto) { return std::array{0.35, 0.6, 0.97, 0.5}.at(from); };
  EXPECT_EQ(slow_parts_of(collective_case(4, 1, ring_of(4), blocked)), "h2>h3");
}

TEST(SlowParts, ASlowHostsHopsDoNotCountAgainstItsPartners) {
  // These were measured with h2's egress shaped to a quarter.
  const std::vector<std::vector<double>> shares{
      {0, 0.15, 0.28, 0.18}, {0.39, 0, 0.16, 0.14}, {1, 0.64, 0, 0.37}, {0.11, 0.2, 0.3, 0}};
  const auto named = [](std::uint32_t hosts, const OfPair& blocked) {
    return slow_parts_of(collective_case(hosts, 1, to_every_rank, blocked));
  };
  EXPECT_EQ(named(4, [&](auto from, auto to) { return shares[from][to]; }), "h2out");
  EXPECT_EQ(named(4, [&](auto from, auto to) { return shares[to][from]; }), "h2in");
  EXPECT_EQ(named(8, [](auto from,
                        auto to) { return std::max(from == 2 ? 0.9 : 0.1, to == 5 ? 0.7 : 0.1); }),
            "h2out h5in");
}

TEST(SlowParts, AHopThatTheReverseOrderUsesAgainMustBeSlowAgain) {
  Case direct = collective_case(
      5, 1, to_every_rank, [](auto from, auto to) { return from == 4 && to == 3 ? 0.8 : 0.2; });
  direct.slow_when_reversed.emplace();
  EXPECT_EQ(slow_parts_of(direct), "");
  direct.slow_when_reversed = {{.hosts = {"h0", "h1"}}};
  EXPECT_EQ(slow_parts_of(direct), "");
  direct.slow_when_reversed = {{.hosts = {"h4", "h3"}}};
  EXPECT_EQ(slow_parts_of(direct), "h4>h3");
}

TEST(SlowParts, HopsThatStartedLastInEitherOrderDoNotAddUpToASlowHost) {
  Case direct = collective_case(6, 1, to_every_rank, [](auto from, auto to) {
    return from == to + 1 && from < 3 ? 0.9 : 0.25;
  });
  EXPECT_NE(slow_parts_of(direct), "");
  direct.slow_when_reversed = {{.hosts = {"h2", "h3"}}, {.hosts = {"h0", "h1"}}};
  EXPECT_EQ(slow_parts_of(direct), "");
}

TEST(SlowParts, OneLaunchAloneDoesNotOutweighTheReverseOrder) {
  Case direct =
      collective_case(6, 1, to_every_rank, [](auto, auto to) { return to == 0 ? 0.6 : 0.3; });
  direct.slow_when_reversed = {{.hosts = {"h0"}}};
  EXPECT_EQ(slow_parts_of(direct), "h0in");
  direct.slow_when_reversed.emplace();
  EXPECT_EQ(slow_parts_of(direct), "");
  direct.repetitions.push_back(direct.repetitions.front());
  EXPECT_EQ(slow_parts_of(direct), "h0in");
}

TEST(SlowParts, ALinkThatEndsEarlyDoesNotRaiseItsPortsRate) {
  Case made =
      collective_case(5, 1, to_every_rank, [](auto, auto to) { return to == 1 ? 0.9 : 0.1; });
  made.repetitions[0].link_rates[0] = 3;
  summarise(made);
  EXPECT_DOUBLE_EQ(made.slow.at(0).mb_per_s, 4);
}

// The flows of each host take turns on its egress, in a different order in each launch. The port
// carries 3 MB/s on h2, and 12 MB/s on the other hosts.
Case flows_that_take_turns(std::uint32_t launches) {
  Case made =
      collective_case(4, 1, to_every_rank, [](auto from, auto) { return from == 2 ? 0.9 : 0.1; });
  made.repetitions.resize(launches, made.repetitions.front());
  for (std::uint32_t launch = 0; launch < launches; ++launch) {
    for (std::uint32_t link = 0; link < made.links.size(); ++link) {
      made.repetitions[launch].link_rates[link] =
          (link / 3 == 2 ? 3.0 : 12.0) / (1 + (link + launch) % 3);
    }
  }
  return made;
}

TEST(SlowParts, NoRateExceedsItsPortWhicheverFlowEndsLast) {
  for (std::uint32_t launches = 1; launches <= 7; ++launches) {
    Case made = flows_that_take_turns(launches);
    summarise(made);
    EXPECT_DOUBLE_EQ(made.slow.at(0).mb_per_s, 3) << launches;
    EXPECT_DOUBLE_EQ(made.slow.at(0).usual_mb_per_s, 12) << launches;
  }
}

TEST(SlowParts, InASoakTheRateIsWhatTheLinksCarriedSinceTheLastWorkerJoined) {
  Case made = flows_that_take_turns(1);
  std::ranges::fill(made.repetitions[0].link_rates, 1.8);
  made.soak = Soak{.intervals = {{.timed_seconds = 1, .payload_bytes = 30'000'000, .workers = 3},
                                 {.timed_seconds = 2, .payload_bytes = 12'000'000, .workers = 4},
                                 {.timed_seconds = 2, .payload_bytes = 4'000'000, .workers = 4},
                                 {.seconds = 5, .outage = true}}};
  summarise(made);
  EXPECT_DOUBLE_EQ(made.slow.at(0).mb_per_s, 3);
}

TEST(SlowParts, ASlowRailIsNamedByItsRankAndRate) {
  constexpr std::uint32_t kRails = 3;
  const auto on_rails = [](const OfPair& blocked) {
    const auto same_rail = [](auto from, auto to) {
      return from % kRails == to % kRails ? 1e6 : 0;
    };
    Case rails = collective_case(5 * kRails, kRails, same_rail, blocked);
    rails.params.set("group_stride", std::uint64_t{kRails});
    summarise(rails);
    return rails.slow.at(0);
  };
  const SlowPart rail = on_rails([](auto, auto to) { return to == 7 ? 0.9 : 0.1; });
  EXPECT_EQ(rail.hosts, std::vector<std::string>{"h2"});
  EXPECT_EQ(rail.tasks, std::vector<std::string>{"worker:7"});
  EXPECT_DOUBLE_EQ(rail.mb_per_s, 4);
  EXPECT_DOUBLE_EQ(rail.usual_mb_per_s, 4);
  // One flow is lucky on the port that the host's ranks share.
  const SlowPart host =
      on_rails([](auto from, auto to) { return to / kRails == 2 && from != 0 ? 0.9 : 0.1; });
  EXPECT_EQ(host.tasks, std::nullopt);
  EXPECT_DOUBLE_EQ(host.mb_per_s, 4 * kRails);
}

TEST(SlowParts, AHostWithMoreToCarryIsNotSlow) {
  const auto into_first = [](auto, auto to) { return to == 0 ? 0.95 : 0.1; };
  const auto more_bytes = [](auto, auto to) { return to == 0 ? 3e6 : 1e6; };
  const auto more_senders = [](auto from, auto to) { return to == 0 || to == from + 1 ? 1e6 : 0; };
  EXPECT_EQ(slow_parts_of(collective_case(5, 1, more_bytes, into_first)), "");
  EXPECT_EQ(slow_parts_of(collective_case(5, 1, more_senders, into_first)), "");
}

TEST(SlowParts, TheRootOfATreeIsNotSlow) {
  const auto tree = [](auto from, auto to) {
    return std::min(from, to) == std::array{0U, 0U, 1U, 0U, 3U}.at(std::max(from, to)) ? 1e6 : 0;
  };
  const auto into_root = [](auto, auto to) { return to == 0 ? 0.9 : 0.3; };
  EXPECT_EQ(slow_parts_of(collective_case(5, 1, tree, into_root)), "");
}

TEST(NicCeiling, CountsOnlyTheBytesThatCrossThePort) {
  const auto ceiling = [](std::uint32_t ranks_on_a_host, const OfPair& bytes) {
    const Case made = collective_case(8, ranks_on_a_host, bytes, [](auto, auto) { return 0; });
    return nic_ceiling(made, 1).value_or(Ceiling{}).mb_per_s;
  };
  // A ring enters each host once, however many ranks share the port.
  EXPECT_DOUBLE_EQ(ceiling(1, ring_of(8, 2e6)), 4000);
  EXPECT_DOUBLE_EQ(ceiling(4, ring_of(8, 2e6)), 4000);
  EXPECT_DOUBLE_EQ(ceiling(4, to_every_rank), 500);
  EXPECT_EQ(ceiling(8, to_every_rank), 0);
}

}  // namespace
}  // namespace psbench::results
