// The schedule and the blame, on simulated fleets.
#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <set>

#include "psbench/bench/study/check/fleet_check.h"
#include "psbench/bench/study/check/rail_check.h"

namespace psbench::bench {
namespace {

using Lines = std::multiset<std::string>;
using results::PairFigures;

// Links of 100 MB/s with 3% of noise. Hosts on different switches share a trunk each way.
class SimulatedFabric final : public Fabric {
 public:
  explicit SimulatedFabric(std::uint32_t hosts, std::uint32_t seed = 1)
      : way_out(hosts, 100), way_in(hosts, 100), switch_of(hosts), random_(seed) {}

  std::vector<PairFigures> measure(const Pairing& pairs, Traffic traffic) override {
    seconds += TrafficTimes().seconds_of(traffic);
    if (++launches == launch_of_death) dead.insert(pairs.front().from);
    std::map<int, double> leaving;
    for (const Pair pair : pairs) leaving[switch_of[pair.from]] += crosses(pair) ? 1 : 0;
    std::vector<PairFigures> all;
    for (const Pair pair : pairs)
      all.push_back(figures_of(pair, traffic, trunk / leaving[switch_of[pair.from]]));
    for (PairFigures& figures : all) {
      if (figures.mb_per_s && pairs.size() >= pairs_that_starve &&
          std::bernoulli_distribution(starved_share)(random_)) {
        figures.mb_per_s = std::min(*figures.mb_per_s, 62.0);
        figures.short_of_cpu = true;
      }
    }
    return all;
  }

  [[nodiscard]] bool has(std::uint32_t host) const override { return !dead.contains(host); }

  std::vector<double> way_out;
  std::vector<double> way_in;
  std::vector<int> switch_of;
  double trunk = 100;
  std::size_t pairs_that_starve = SIZE_MAX;
  double starved_share = 1;
  std::set<Pair> lossy;
  std::set<Pair> blocked;
  std::set<std::uint32_t> cut_off;
  std::set<std::uint32_t> spoilers;
  std::set<std::uint32_t> late;
  std::set<std::uint32_t> dead;
  int launch_of_death = 0;
  int launches = 0;
  int failures = 0;
  double seconds = 0;

 private:
  [[nodiscard]] bool crosses(Pair pair) const { return switch_of[pair.from] != switch_of[pair.to]; }

  PairFigures figures_of(Pair pair, Traffic traffic, double share_of_trunk) {
    const auto either = [&](const auto& hosts) {
      return hosts.contains(pair.from) || hosts.contains(pair.to);
    };
    if (either(dead) || either(cut_off) || blocked.contains(pair) ||
        blocked.contains(pair.reversed())) {
      ++failures;
      return {.failure = "no progress"};
    }
    const bool loses = lossy.contains(pair);
    if (traffic == Traffic::Pings || traffic == Traffic::Trickle) {
      return {.latency_us = either(late) ? 500 : 20,
              .loss = loses ? 0.01 : 0,
              .lost_packets = loses
                                  ? std::optional<std::uint64_t>(traffic == Traffic::Pings ? 1 : 30)
                                  : std::nullopt};
    }
    if (spoilers.contains(pair.from)) return {.failure = "verification failed", .corrupt = true};
    double rate = std::min(way_out[pair.from], way_in[pair.to]) * (loses ? 0.8 : 1);
    if (crosses(pair)) rate = std::min(rate, share_of_trunk);
    // A full link drops packets too.
    return {.mb_per_s = rate * std::uniform_real_distribution(0.97, 1.03)(random_),
            .full_rate_loss = rate < 90 ? 0.02 : 0};
  }

  std::mt19937 random_;
};

Lines findings_on(SimulatedFabric& fabric, bool quick = false, const CheckLimits& limits = {}) {
  std::vector<std::string> hosts;
  std::vector<results::Rail> rails(1);
  while (hosts.size() < fabric.way_in.size()) {
    hosts.push_back(std::to_string(hosts.size()));
    rails[0].nics[hosts.back()] = "eth0";
  }
  Ledger ledger(fabric, hosts, rails[0]);
  const RailOutcome outcome =
      check_rail(ledger, rounds_for(hosts.size(), quick), limits, [](const char*) {});
  Lines lines;
  if (outcome.cpu_may_set_the_median) lines.insert("in doubt");
  for (const results::FleetFinding& finding : findings_in({outcome}, rails, hosts)) {
    std::string line = finding.kind + " " + finding.direction;
    for (auto group :
         finding.groups.value_or(std::vector<std::vector<std::string>>{finding.hosts})) {
      if (finding.direction == "both" && group.size() == 2) std::sort(group.begin(), group.end());
      for (const std::string& host : group) line += (&host == group.data() ? " " : ",") + host;
    }
    lines.insert(line);
  }
  return lines;
}

std::map<Pair, int> pairs_in(const std::vector<Pairing>& rounds) {
  std::map<Pair, int> counts;
  for (const Pairing& round : rounds) {
    std::set<std::uint32_t> busy;
    for (const Pair pair : round) {
      EXPECT_TRUE(busy.insert(pair.from).second && busy.insert(pair.to).second);
      EXPECT_EQ(++counts[pair], 1);
    }
  }
  return counts;
}

TEST(Pairings, CoverEachOrderedPairOnceInTheFewestRounds) {
  for (std::uint32_t hosts = 2; hosts <= 40; ++hosts) {
    EXPECT_EQ(pairs_in(rounds_of_all_pairs(hosts)).size(), hosts * (hosts - 1));
    EXPECT_EQ(rounds_of_all_pairs(hosts).size(), 2 * (hosts - 1 + hosts % 2));
  }
}

TEST(Pairings, GiveEachHostThreePartnersQuickly) {
  for (std::uint32_t hosts = 7; hosts <= 130; ++hosts) {
    std::vector<int> partners(hosts);
    for (const auto& [pair, count] : pairs_in(quick_rounds(hosts))) ++partners[pair.from];
    EXPECT_GE(*std::min_element(partners.begin(), partners.end()), 3) << hosts;
    EXPECT_LE(quick_rounds(hosts).size(), hosts < 10 ? 2 * hosts : 8) << hosts;
  }
}

TEST(Check, NamesExactlyWhatIsPlantedWhereverItIs) {
  for (std::uint32_t seed = 0; seed < 100; ++seed) {
    const std::uint32_t count = 6 + seed % 7;
    SimulatedFabric healthy(count, seed);
    EXPECT_EQ(findings_on(healthy), Lines{});

    std::vector<std::uint32_t> hosts(count);
    std::iota(hosts.begin(), hosts.end(), 0);
    std::shuffle(hosts.begin(), hosts.end(), std::mt19937(seed));
    const auto name = [&](int i) { return std::to_string(hosts[i]); };
    SimulatedFabric fabric(count, seed);
    fabric.way_out[hosts[0]] = 75;
    fabric.way_in[hosts[1]] = 40;
    fabric.lossy = {{hosts[2], hosts[3]}};
    EXPECT_EQ(findings_on(fabric), (Lines{"slow out " + name(0), "slow in " + name(1),
                                          "lossy out " + name(2) + "," + name(3)}))
        << seed;
  }
}

TEST(Check, FindsASlowHostThoughItsRoundsAreShortOfCpu) {
  for (std::uint32_t seed = 0; seed < 100; ++seed) {
    const std::uint32_t count = 5 + seed % 4;
    SimulatedFabric fabric(count, seed);
    fabric.pairs_that_starve = 2;
    fabric.starved_share = 0.01 * (seed + 1);
    EXPECT_EQ(findings_on(fabric), Lines{}) << seed;
    fabric.way_out[seed % count] = 75;
    EXPECT_EQ(findings_on(fabric), Lines{"slow out " + std::to_string(seed % count)}) << seed;
  }
}

TEST(Check, DoubtsAMedianThatRetestsCannotSettle) {
  SimulatedFabric always_busy(8);
  always_busy.pairs_that_starve = 1;
  EXPECT_EQ(findings_on(always_busy), Lines{"in doubt"});
  SimulatedFabric too_many(32);
  too_many.pairs_that_starve = 2;
  EXPECT_EQ(findings_on(too_many), Lines{"in doubt"});
}

TEST(Check, MakesOneFindingOfOneBadHost) {
  for (std::uint32_t count = 3; count <= 9; ++count) {
    for (std::uint32_t bad = 0; bad < count; ++bad) {
      SCOPED_TRACE(testing::Message() << "host " << bad << " of " << count);
      const std::string name = std::to_string(bad);
      std::vector fleets(5, SimulatedFabric(count));
      fleets[0].way_in[bad] = fleets[0].way_out[bad] = 75;
      EXPECT_EQ(findings_on(fleets[0]), Lines{"slow both " + name});
      fleets[1].cut_off = {bad};
      EXPECT_EQ(findings_on(fleets[1]), Lines{"unreachable both " + name});
      EXPECT_LE(fleets[1].failures, 4) << "each costs a timeout";
      fleets[2].spoilers = {bad};
      EXPECT_EQ(findings_on(fleets[2]), Lines{"corrupt out " + name});
      fleets[3].late = {bad};
      EXPECT_EQ(findings_on(fleets[3]), Lines{"latency both " + name});
      for (std::uint32_t other = 0; other < count; ++other) fleets[4].lossy.insert({other, bad});
      EXPECT_EQ(findings_on(fleets[4]), Lines{"lossy in " + name});
    }
  }
}

TEST(Check, BlamesNeitherEndOfABlockedPairNorThePartnersOfADeadHost) {
  SimulatedFabric fabric(8);
  fabric.blocked = {{2, 5}};
  EXPECT_EQ(findings_on(fabric), Lines{"unreachable both 2,5"});
  for (int launch = 1; launch < 33; ++launch) {
    SimulatedFabric dying(8);
    dying.launch_of_death = launch;
    EXPECT_EQ(findings_on(dying), Lines{}) << launch;
  }
}

TEST(Check, BlamesThePairOfTwoHostsAndTheFleetIfAllMissALimit) {
  SimulatedFabric two(2);
  two.way_in[1] = 50;
  EXPECT_EQ(findings_on(two), Lines{"slow out 0,1"});
  SimulatedFabric five(5);
  EXPECT_EQ(findings_on(five, false, {.min_mb_per_s = 110}), Lines{"slow both 0,1,2,3,4"});
  EXPECT_EQ(findings_on(five, false, {.max_latency_us = 10}), Lines{"latency both 0,1,2,3,4"});
  EXPECT_EQ(findings_on(five, false, {.min_mb_per_s = 90, .max_latency_us = 30}), Lines{});
}

TEST(Check, NamesTheSwitchesOnEitherSideOfAThinTrunk) {
  for (const auto& [switches, groups] : std::map<std::vector<int>, std::string>{
           {{0, 0, 0, 0, 1, 1, 1, 1}, "0,1,2,3 4,5,6,7"},
           {{0, 1, 0, 1, 0, 1, 0, 1}, "0,2,4,6 1,3,5,7"},
           {{0, 1, 1, 0, 0, 0, 1, 0}, "0,3,4,5,7 1,2,6"},
           {{0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2}, "0,1,2,3 4,5,6,7 8,9,10,11"}}) {
    for (const bool quick : {false, true}) {
      SimulatedFabric fabric(switches.size());
      fabric.switch_of = switches;
      EXPECT_EQ(findings_on(fabric, quick), Lines{"congested both " + groups}) << quick;
    }
  }
}

TEST(Check, FindsTheFaultsAmongAThousandHostsWithFewRetests) {
  for (const bool quick : {true, false}) {
    SimulatedFabric fabric(1000);
    fabric.way_out[17] = 75;
    fabric.way_in[800] = 40;
    fabric.cut_off = {500};
    fabric.lossy = {{490, 509}};  // They meet in the first round.
    EXPECT_EQ(findings_on(fabric, quick),
              (Lines{"slow out 17", "slow in 800", "unreachable both 500", "lossy out 490,509"}));
    EXPECT_LE(fabric.launches, (quick ? 12 : 2 * 1998) + 40);
    RecordProperty(quick ? "quick launches" : "launches", fabric.launches);
    RecordProperty(quick ? "quick seconds" : "seconds", static_cast<int>(fabric.seconds));
  }
}

}  // namespace
}  // namespace psbench::bench
