// The schedule and the blame, on simulated fleets.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "psbench/bench/study/check/congestion.h"
#include "psbench/bench/study/check/fleet_check.h"
#include "psbench/results/analysis/fleet.h"
#include "psbench/results/format/file.h"
#include "simulated_fabric.h"

namespace psbench::bench {
namespace {

using Lines = std::multiset<std::string>;

Lines lines_of(const results::Document& verdict) {
  Lines lines;
  if (verdict.check && !verdict.check->unchecked.empty()) lines.insert("unchecked");
  for (const auto& finding : verdict.findings.value_or(std::vector<results::FleetFinding>{})) {
    std::string line = finding.kind + " " + finding.direction;
    for (auto group :
         finding.groups.value_or(std::vector<std::vector<std::string>>{finding.hosts})) {
      if (finding.direction == "both" && group.size() == 2) std::sort(group.begin(), group.end());
      for (const std::string& host : group) line += (&host == group.data() ? " " : ",") + host;
    }
    if (finding.evidence.contains("count"))
      line += " x" + std::to_string(std::lround(finding.evidence.at("count")));
    lines.insert(line);
  }
  return lines;
}

Lines findings_on(SimulatedFabric& fabric, bool quick = false, const CheckLimits& limits = {}) {
  return lines_of(fabric.check(quick, limits));
}

results::Rail rail_in(const results::Document& verdict) {
  return verdict.check.value_or(results::Check{}).rails.at(0);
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

TEST(Pairings, AreCountedWithoutBeingListed) {
  for (std::uint32_t hosts = 2; hosts <= 20; ++hosts) {
    for (const bool quick : {false, true}) {
      EXPECT_EQ(schedule_size(hosts, quick).rounds, rounds_for(hosts, quick).size());
      EXPECT_EQ(schedule_size(hosts, quick).pairs, pairs_in(rounds_for(hosts, quick)).size());
    }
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
    fabric.hosts[hosts[0]].egress.rate_share = 0.75;
    fabric.hosts[hosts[1]].ingress.rate_share = 0.4;
    fabric.paths[{hosts[2], hosts[3]}].loss = 0.01;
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
    // Under load they starve too, which leaves congestion unchecked.
    const auto findings = [&] {
      Lines lines = findings_on(fabric);
      lines.erase("unchecked");
      return lines;
    };
    EXPECT_EQ(findings(), Lines{}) << seed;
    fabric.hosts[seed % count].egress.rate_share = 0.75;
    EXPECT_EQ(findings(), Lines{"slow out " + std::to_string(seed % count)}) << seed;
  }
}

TEST(Check, TellsASlowLinkFromStallsThatTcpCountsAsBusyTime) {
  for (std::uint32_t seed = 0; seed < 100; ++seed) {
    SimulatedFabric fabric(6 + seed % 3, seed);
    fabric.hidden_stalls = 0.25;
    EXPECT_EQ(findings_on(fabric), Lines{}) << seed;
    fabric.hosts[1].egress.rate_share = 0.75;
    EXPECT_EQ(findings_on(fabric), Lines{"slow out 1"}) << seed;
  }
}

TEST(Check, LeavesUncheckedWhatALackOfCpuTimeMayHide) {
  SimulatedFabric always_busy(8);
  always_busy.pairs_that_starve = 1;
  EXPECT_EQ(findings_on(always_busy), Lines{"unchecked"});
  EXPECT_EQ(findings_on(always_busy, false, {.min_mb_per_s = 50}), Lines{});
  SimulatedFabric too_many(32);
  too_many.pairs_that_starve = 2;
  EXPECT_EQ(findings_on(too_many), Lines{"unchecked"});
  too_many.hosts[9].egress.rate_share = 0.65;
  EXPECT_EQ(findings_on(too_many), (Lines{"slow out 9", "unchecked"}));
}

TEST(Check, MakesOneFindingOfOneBadHost) {
  for (std::uint32_t count = 3; count <= 9; ++count) {
    for (std::uint32_t bad = 0; bad < count; ++bad) {
      SCOPED_TRACE(testing::Message() << "host " << bad << " of " << count);
      const std::string name = std::to_string(bad);
      std::vector fleets(5, SimulatedFabric(count));
      fleets[0].hosts[bad].mb_per_s = 75;
      EXPECT_EQ(findings_on(fleets[0]), Lines{"slow both " + name});
      fleets[1].hosts[bad].egress.blocked = true;
      EXPECT_EQ(findings_on(fleets[1]), Lines{"unreachable both " + name});
      EXPECT_LE(fleets[1].failures, 4) << "each costs a timeout";
      fleets[2].hosts[bad].egress.corruption = 1;
      EXPECT_EQ(findings_on(fleets[2]), Lines{"corrupt out " + name});
      fleets[3].hosts[bad].egress.delay_us = 500;
      EXPECT_EQ(findings_on(fleets[3]), Lines{"latency both " + name});
      fleets[4].hosts[bad].ingress.loss = 0.01;
      EXPECT_EQ(findings_on(fleets[4]), Lines{"lossy in " + name});
    }
  }
}

TEST(Check, BlamesNeitherEndOfABlockedPairNorThePartnersOfADeadHost) {
  SimulatedFabric fabric(8);
  fabric.paths[{2, 5}].blocked = true;
  EXPECT_EQ(findings_on(fabric), Lines{"unreachable both 2,5"});
  for (int launch = 1; launch < 29; ++launch) {
    SimulatedFabric dying(8);
    dying.hosts[launch % 8] = {.fateful_launch = launch, .loses_agent = true};
    EXPECT_EQ(findings_on(dying), Lines{}) << launch;
  }
}

TEST(Check, BlamesThePairOfTwoHostsAndTheFleetIfAllMissALimit) {
  SimulatedFabric two(2);
  two.hosts[1].ingress.rate_share = 0.5;
  EXPECT_EQ(findings_on(two), Lines{"slow out 0,1"});
  SimulatedFabric five(5);
  EXPECT_EQ(findings_on(five, false, {.min_mb_per_s = 110}), Lines{"slow both 0,1,2,3,4"});
  EXPECT_EQ(findings_on(five, false, {.max_latency_us = 10}), Lines{"latency both 0,1,2,3,4"});
  EXPECT_EQ(findings_on(five, false, {.min_mb_per_s = 90, .max_latency_us = 40}), Lines{});
}

TEST(Check, NamesTheSwitchesOnEitherSideOfAThinTrunk) {
  for (const auto& [switches, groups] : std::map<std::vector<int>, std::string>{
           {{0, 0, 0, 0, 1, 1, 1, 1}, "0,1,2,3 4,5,6,7"},
           {{0, 1, 0, 1, 0, 1, 0, 1}, "0,2,4,6 1,3,5,7"},
           {{0, 1, 1, 0, 0, 0, 1, 0}, "0,3,4,5,7 1,2,6"},
           {{0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2}, "0,1,2,3 4,5,6,7 8,9,10,11"}}) {
    for (const bool quick : {false, true}) {
      SimulatedFabric fabric(switches.size());
      for (std::size_t i = 0; i < switches.size(); ++i) fabric.hosts[i].switch_number = switches[i];
      EXPECT_EQ(findings_on(fabric, quick), Lines{"congested both " + groups}) << quick;
    }
  }
}

TEST(Check, CongestionLeavesOutTheHostsThatStayFast) {
  SimulatedFabric fabric(1000);
  for (int host = 0; host < 8; ++host) fabric.hosts[host].switch_number = 1 + host / 2;
  std::vector<std::string> names;
  while (names.size() < fabric.hosts.size()) names.push_back(std::to_string(names.size()));
  results::Rail rail;
  Ledger ledger(fabric, names, rail);
  const SwitchTree tree;
  FaultFinder finder(ledger, tree);
  const auto same_pairs = [](const Pairing&) {
    return Pairing{{0, 2}, {1, 3}, {4, 6}, {5, 7}, {998, 999}};
  };
  const LoadOutcome outcome = load_fabric(ledger, finder, 100, {}, same_pairs, [] {});
  EXPECT_EQ(outcome.congestion.value_or(Congestion{}).hosts,
            (std::vector<std::uint32_t>{0, 1, 2, 3, 4, 5, 6, 7}));
}

TEST(Check, JudgesAgainstWhatHealthyHostsReach) {
  for (const auto& [count, slow] : {std::pair(4, 2), {6, 2}, {6, 3}, {8, 3}, {8, 4}, {32, 16}}) {
    for (const bool quick : {false, true}) {
      SimulatedFabric fabric(count);
      Lines expected;
      for (int host = 0; host < slow; ++host) {
        fabric.hosts[2 * host].mb_per_s = 25;
        expected.insert("slow both " + std::to_string(2 * host));
      }
      EXPECT_EQ(findings_on(fabric, quick), expected) << slow << " of " << count;
    }
  }
}

TEST(Check, NeitherBlamesNorPassesAMajorityThatIsSlowerThanTheRest) {
  SimulatedFabric fabric(8);
  fabric.hosts[1].mb_per_s = fabric.hosts[6].mb_per_s = 400;
  EXPECT_EQ(findings_on(fabric), Lines{"unchecked"});
  EXPECT_EQ(findings_on(fabric, false, {.min_mb_per_s = 90}), Lines{});
}

TEST(Check, BlamesAHostForThreeBadPairsButNoHostForASlowPathBetweenRacks) {
  SimulatedFabric fabric(8);
  for (const std::uint32_t partner : {1, 4, 6}) fabric.paths[{2, partner}].rate_share = 0.5;
  EXPECT_EQ(findings_on(fabric), Lines{"slow out 2"});
  SimulatedFabric racks(8);
  for (std::uint32_t i = 0; i < 16; ++i) racks.paths[{i / 4, 4 + i % 4}].rate_share = 0.5;
  const results::Document verdict = racks.check();
  EXPECT_EQ(lines_of(verdict).size(), 16);
  EXPECT_TRUE(results::hosts_at_fault(verdict).empty());
}

TEST(Check, NamesAnUnstableHostWithItsCount) {
  for (int launch = 1; launch <= 28; ++launch) {
    SCOPED_TRACE(launch);
    std::vector fleets(3, SimulatedFabric(6));
    fleets[0].hosts[3] = {.fateful_launch = launch % 20 + 1, .crashes = 1, .most_crashes = 3};
    EXPECT_EQ(findings_on(fleets[0]), Lines{"unstable both 3 x3"});
    fleets[1].hosts[3] = {.fateful_launch = launch, .outage_seconds = 1, .loses_carrier = true};
    EXPECT_EQ(findings_on(fleets[1]), Lines{"unstable both 3 x1"});
    fleets[2].hosts[3] = {.fateful_launch = launch, .outage_seconds = 6 + launch % 4 * 1.0};
    const results::Document verdict = fleets[2].check();
    ASSERT_EQ(lines_of(verdict).size(), 1);
    EXPECT_TRUE(lines_of(verdict).begin()->starts_with("unstable both 3 x"))
        << *lines_of(verdict).begin();
    for (const auto& pair : rail_in(verdict).pairs) EXPECT_TRUE(pair.mb_per_s && !pair.failure);
  }
}

TEST(Check, BlamesNoHostForWhatBefallsAll) {
  SimulatedFabric crashing(6);
  SimulatedFabric down(6);
  for (std::uint32_t host = 0; host < 6; ++host) {
    crashing.hosts[host] = {.fateful_launch = 4, .crashes = 0.5, .most_crashes = 100};
    down.hosts[host] = {.fateful_launch = 4, .outage_seconds = 7};
  }
  EXPECT_EQ(findings_on(crashing), Lines{"unchecked"});
  const results::Document verdict = down.check();
  EXPECT_FALSE(lines_of(verdict).empty());
  EXPECT_EQ(results::hosts_at_fault(verdict), std::vector<std::string>{});
}

TEST(Check, PassesNothingWithoutEvidence) {
  SimulatedFabric no_counters(4);
  no_counters.counts_packets = false;
  EXPECT_EQ(findings_on(no_counters), Lines{"unchecked"});
  SimulatedFabric alone(3);
  alone.hosts[0] = alone.hosts[1] = {.fateful_launch = 1, .loses_agent = true};
  EXPECT_EQ(findings_on(alone), Lines{"unchecked"});
}

TEST(Check, KeepsNoFigureOfAPairWhoseDataTookAnotherWay) {
  SimulatedFabric fabric(4);
  fabric.is_bypassed = true;
  const results::Document verdict = fabric.check();
  EXPECT_EQ(lines_of(verdict), Lines{"unchecked"});
  const results::Rail rail = rail_in(verdict);
  ASSERT_EQ(rail.pairs.size(), 12);
  for (const results::PairFigures& pair : rail.pairs)
    EXPECT_FALSE(pair.mb_per_s || pair.latency_us || pair.min_latency_us || pair.loss);
}

TEST(Check, RetestsAPairThatIsSlowUnderLoad) {
  SimulatedFabric fabric(6);
  const std::vector<results::PairFigures> kept = rail_in(fabric.check()).pairs;
  for (const double rate : {20, 70}) {
    fabric.hosts[4].mb_per_s = rate;
    EXPECT_EQ(lines_of(fabric.check(false, {}, kept)), Lines{"slow both 4"}) << rate;
  }
  SimulatedFabric worsening(6);
  worsening.hosts[4] = {.fateful_launch = 21, .later_rate_share = 0.2};
  EXPECT_EQ(findings_on(worsening), Lines{"slow both 4"});
}

// Returns the first pairs of a healthy fleet's check, as its result file holds them.
std::vector<results::PairFigures> first_pairs(std::uint32_t hosts, std::size_t count) {
  const std::string file = results::to_json_text(SimulatedFabric(hosts).check());
  std::vector<results::PairFigures> pairs = rail_in(results::from_json_text(file, "a check")).pairs;
  pairs.resize(count);
  return pairs;
}

TEST(Check, ResumesAHealthyFleetWithoutMeasuringAPairAgain) {
  for (std::uint32_t hosts = 2; hosts <= 6; ++hosts) {
    const std::size_t all = std::size_t{hosts} * (hosts - 1);
    for (std::size_t count = 1; count <= all; ++count) {
      SCOPED_TRACE(std::to_string(count) + " of " + std::to_string(all) + " pairs were kept");
      const std::vector<results::PairFigures> kept = first_pairs(hosts, count);
      const results::Document verdict = SimulatedFabric(hosts, 2).check(false, {}, kept);
      const results::Rail rail = rail_in(verdict);
      EXPECT_EQ(lines_of(verdict), Lines{});
      EXPECT_TRUE(rail.retests.empty());
      ASSERT_EQ(rail.pairs.size(), all);
      for (std::size_t i = 0; i < count; ++i) {
        EXPECT_EQ(rail.pairs[i].mb_per_s, kept[i].mb_per_s);
        EXPECT_EQ(rail.pairs[i].packets, kept[i].packets);
      }
    }
  }
}

TEST(Check, RetestsOnlyTheKeptPairThatWasSlowAndClearsIt) {
  for (std::size_t slow = 0; slow < 4; ++slow) {
    std::vector<results::PairFigures> kept = first_pairs(4, 4);
    kept[slow].mb_per_s = 30;
    const results::Document verdict = SimulatedFabric(4, 2).check(false, {}, kept);
    const results::Rail rail = rail_in(verdict);
    EXPECT_EQ(lines_of(verdict), Lines{});
    ASSERT_EQ(rail.retests.size(), 1);
    for (std::size_t i = 0; i < kept.size(); ++i)
      EXPECT_EQ(rail.pairs[i].mb_per_s, (i == slow ? rail.retests[0] : kept[i]).mb_per_s);
  }
}

TEST(Check, GivesTheMedianThatTheReportPrints) {
  SimulatedFabric fabric(6);
  fabric.pairs_that_starve = 2;
  fabric.hosts[1].mb_per_s = 30;
  const results::Document verdict = fabric.check(false, {.min_mb_per_s = 90});
  EXPECT_EQ(verdict.findings.value_or(std::vector<results::FleetFinding>{})
                .at(0)
                .evidence.at("median_mb_per_s"),
            results::quantile_of(rail_in(verdict).pairs, &results::PairFigures::mb_per_s));
}

TEST(Check, FindsTheFaultsAmongAThousandHostsWithFewRetests) {
  for (const bool quick : {true, false}) {
    SimulatedFabric fabric(1000);
    fabric.hosts[17].egress.rate_share = 0.75;
    fabric.hosts[800].ingress.rate_share = 0.4;
    fabric.hosts[500].egress.blocked = true;
    fabric.paths[{490, 509}].loss = 0.01;  // They meet in the first round.
    EXPECT_EQ(findings_on(fabric, quick),
              (Lines{"slow out 17", "slow in 800", "unreachable both 500", "lossy out 490,509"}));
    EXPECT_LE(fabric.launches, (quick ? 12 : 2 * 1998) + 40);
    RecordProperty(quick ? "quick launches" : "launches", fabric.launches);
    RecordProperty(quick ? "quick seconds" : "seconds", static_cast<int>(fabric.seconds));
  }
}

}  // namespace
}  // namespace psbench::bench
