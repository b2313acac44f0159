// What the check makes of a fabric whose switches it knows.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <functional>
#include <numeric>

#include "psbench/bench/study/check/rail_nics.h"
#include "psbench/results/analysis/fleet.h"
#include "simulated_fabric.h"

namespace psbench::bench {
namespace {

using Blamed = std::multiset<std::string>;
using LeafSizes = std::vector<std::uint32_t>;
using Planting = std::function<void(SimulatedFabric&)>;

std::vector<results::FleetFinding> findings_of(const results::Document& verdict) {
  return verdict.findings.value_or(std::vector<results::FleetFinding>{});
}

std::vector<std::string> notes_of(const results::Document& verdict) {
  return verdict.check.value_or(results::Check{}).notes;
}

// Gives a line for each finding, and one for the hosts that --bad-hosts would list.
Blamed blamed_in(const results::Document& verdict) {
  Blamed lines;
  if (verdict.check && !verdict.check->unchecked.empty()) lines.insert("unchecked");
  for (const results::FleetFinding& each : findings_of(verdict)) {
    const std::vector<std::string> names =
        each.switch_ ? std::vector{*each.switch_} : each.switches.value_or(each.hosts);
    lines.insert(fmt::format("{} {} {} {}", each.evidence.contains("thin") ? "thin" : each.kind,
                             each.direction, each.switch_part.value_or("host"),
                             fmt::join(names, ",")));
  }
  if (const auto hosts = results::hosts_at_fault(verdict); !hosts.empty())
    lines.insert(fmt::format("bad hosts {}", fmt::join(hosts, ",")));
  return lines;
}

SimulatedFabric under_leaves(const LeafSizes& sizes, std::uint32_t seed = 1) {
  SimulatedFabric fabric(std::accumulate(sizes.begin(), sizes.end(), 0U), seed);
  fabric.plug_into_leaves(sizes);
  return fabric;
}

void expect_blamed(const LeafSizes& sizes, const Planting& plant, const Blamed& expected,
                   const CheckLimits& limits = {}) {
  for (std::uint32_t seed = 0; seed < 4; ++seed) {
    SimulatedFabric fabric = under_leaves(sizes, seed);
    plant(fabric);
    EXPECT_EQ(blamed_in(fabric.check(seed % 2 == 1, limits)), expected)
        << fmt::format("leaves of {}, seed {}", fmt::join(sizes, " "), seed);
  }
}

void limit_uplinks(SimulatedFabric& fabric, double mb_per_s) {
  for (SimulatedSwitch& each : fabric.switches) each.limit_uplink(mb_per_s);
}

void limit_ports(SimulatedFabric& fabric, int leaf, double mb_per_s) {
  for (SimulatedHost& host : fabric.hosts) {
    if (host.switch_number == leaf) host.mb_per_s = mb_per_s;
  }
}

// Puts the first six leaves in twos under the switches s6, s7 and s8.
void add_a_tier(SimulatedFabric& fabric) {
  for (int leaf = 0; leaf < 6; ++leaf) fabric.switches[leaf].parent = 6 + leaf / 2;
  fabric.switches.resize(9);
}

const std::vector<LeafSizes> kLeafShapes{{4, 4, 4}, {6, 4, 3}, {3, 5, 8, 2}, {8, 8, 8, 8}};

TEST(Switches, AreNotBlamedInAHealthyFabric) {
  for (const LeafSizes& sizes : kLeafShapes) expect_blamed(sizes, [](SimulatedFabric&) {}, {});
  for (const LeafSizes& sizes : {LeafSizes{6}, {1, 1, 1, 1}, {1, 5}, {1, 1}})
    expect_blamed(sizes, [](SimulatedFabric&) {}, {});
  expect_blamed({2, 2, 2, 2, 2, 2}, add_a_tier, {});
}

TEST(Switches, AreNotBlamedForStallsThatTcpCountsAsBusyTime) {
  for (std::uint32_t seed = 0; seed < 50; ++seed) {
    SimulatedFabric fabric = under_leaves({3, 3, 3}, seed);
    fabric.hidden_stalls = 0.25;
    EXPECT_EQ(blamed_in(fabric.check()), Blamed{}) << seed;
  }
}

TEST(Switches, AThinUplinkIsOneFinding) {
  for (const LeafSizes& sizes : kLeafShapes) {
    for (const double rate : {10, 60, 100, 150}) {
      SCOPED_TRACE(rate);
      expect_blamed(sizes, [&](auto& fabric) { fabric.switches[1].limit_uplink(rate); },
                    {"thin both uplink s1"});
    }
    expect_blamed(sizes, [](auto& fabric) { fabric.switches[0].egress.mb_per_s = 50; },
                  {"thin out uplink s0"});
    expect_blamed(sizes, [](auto& fabric) { fabric.switches[2].ingress.mb_per_s = 120; },
                  {"thin in uplink s2"});
  }
}

TEST(Switches, AThinUplinkHasItsFiguresAndItsHosts) {
  SimulatedFabric fabric = under_leaves({4, 4, 4});
  fabric.switches[1].limit_uplink(100);
  const results::FleetFinding finding = findings_of(fabric.check()).at(0);
  EXPECT_EQ(finding.hosts, (std::vector<std::string>{"4", "5", "6", "7"}));
  EXPECT_NEAR(finding.evidence.at("uplink_mb_per_s"), 100, 4);
  EXPECT_NEAR(finding.evidence.at("oversubscription"), 4, 0.2);
  EXPECT_TRUE(finding.sentence.starts_with("The uplink of the switch s1")) << finding.sentence;
}

TEST(Switches, ALeafWhosePortsAreAllSlowIsOneFinding) {
  for (const LeafSizes& sizes : {LeafSizes{4, 4, 4}, {6, 4, 3}, {3, 5, 8, 2}, {6, 6}, {5, 2}}) {
    for (const double rate : {10, 70})
      expect_blamed(sizes, [&](auto& fabric) { limit_ports(fabric, 1, rate); },
                    {"slow both ports s1"});
  }
}

TEST(Switches, ALargeLeafIsOneFindingToo) {
  for (const std::uint32_t size : {9, 16}) {
    expect_blamed({size, size, size},
                  [&](auto& fabric) {
                    limit_uplinks(fabric, 100 * size / 3.0);
                    limit_ports(fabric, 1, 70);
                  },
                  {"slow both ports s1"}, {.oversubscription = 3});
  }
}

TEST(Switches, ALeafIsBlamedIfNearlyAllOfItsPortsAreSlow) {
  SimulatedFabric fabric = under_leaves({8, 8, 8});
  limit_ports(fabric, 1, 50);
  fabric.hosts[15].mb_per_s = 100;
  const results::Document verdict = fabric.check();
  EXPECT_EQ(blamed_in(verdict), Blamed{"slow both ports s1"});
  EXPECT_EQ(findings_of(verdict).at(0).hosts.size(), 7);
  EXPECT_TRUE(findings_of(verdict).at(0).sentence.starts_with("Nearly every host of the switch"));
}

TEST(Switches, ADeadUplinkBesideADeadHostBlamesNothingElse) {
  for (std::uint32_t host = 6; host < 18; ++host) {
    for (const int dead : {0, 6}) {
      expect_blamed(
          {3, 3, 3, 3, 3, 3},
          [&](auto& fabric) {
            add_a_tier(fabric);
            fabric.switches[dead].egress.impairment.blocked = true;
            fabric.hosts[host].egress.blocked = true;
          },
          {fmt::format("unreachable both uplink s{}", dead),
           fmt::format("unreachable both host {}", host), fmt::format("bad hosts {}", host)});
    }
  }
}

TEST(Switches, AreNotBlamedForSlowHosts) {
  for (const LeafSizes& sizes : {LeafSizes{4, 4, 4}, {6, 4, 3}, {3, 5, 8, 2}, {6, 6}, {5, 1, 4}}) {
    expect_blamed(sizes, [](auto& fabric) { fabric.hosts[5].mb_per_s = 40; },
                  {"slow both host 5", "bad hosts 5"});
  }
  expect_blamed({4, 4, 4},
                [](auto& fabric) {
                  limit_ports(fabric, 1, 40);
                  fabric.hosts[7].mb_per_s = 100;
                },
                {"slow both host 4", "slow both host 5", "slow both host 6", "bad hosts 4,5,6"});
}

TEST(Switches, AreNotBlamedForTwoHostsThatMayHaveFailedByChance) {
  expect_blamed({4, 2, 4},
                [](auto& fabric) {
                  fabric.hosts[4].egress.rate_share = fabric.hosts[5].ingress.rate_share = 0.4;
                },
                {"slow out host 4", "slow in host 5", "bad hosts 4,5"});
  const auto block_leaf = [](SimulatedFabric& fabric) {
    for (SimulatedHost& host : fabric.hosts)
      host.egress.blocked = host.ingress.blocked = host.switch_number == 1;
  };
  expect_blamed({4, 2, 4}, block_leaf,
                {"unreachable both host 4", "unreachable both host 5", "bad hosts 4,5"});
  expect_blamed({4, 3, 4}, block_leaf, {"unreachable both ports s1"});
}

TEST(Switches, AHostIsBlamedBesideThem) {
  for (const int host : {1, 5}) {
    expect_blamed({4, 4, 4},
                  [&](auto& fabric) {
                    fabric.switches[1].limit_uplink(100);
                    fabric.hosts[host].mb_per_s = 30;
                  },
                  {"thin both uplink s1", fmt::format("slow both host {}", host),
                   fmt::format("bad hosts {}", host)});
    expect_blamed({4, 4, 4},
                  [&](auto& fabric) {
                    limit_ports(fabric, 1, 50);
                    fabric.hosts[host].mb_per_s = 10;
                  },
                  {"slow both ports s1", fmt::format("slow both host {}", host),
                   fmt::format("bad hosts {}", host)});
  }
}

TEST(Switches, AnUplinkIsBlamedForEachKindOfFault) {
  for (const auto& [impairment, line] : std::vector<std::pair<Impairment, std::string>>{
           {{.loss = 0.01}, "lossy out uplink s1"},
           {{.delay_us = 500}, "latency both uplink s1"},
           {{.corruption = 1}, "corrupt out uplink s1"},
           {{.blocked = true}, "unreachable both uplink s1"}}) {
    for (const LeafSizes& sizes : kLeafShapes) {
      expect_blamed(
          sizes,
          [fault = impairment](auto& fabric) { fabric.switches[1].egress.impairment = fault; },
          {line});
    }
  }
}

TEST(Switches, TwoLeavesShareTheBlameForWhatIsBetweenThem) {
  for (const LeafSizes& sizes : {LeafSizes{6, 6}, {3, 7}}) {
    for (const double rate : {30, 150}) {
      expect_blamed(sizes, [&](auto& fabric) { fabric.switches[1].limit_uplink(rate); },
                    {"congested both uplink s0,s1"});
    }
    expect_blamed(sizes, [](auto& fabric) { fabric.switches[1].egress.impairment.blocked = true; },
                  {"unreachable both uplink s0,s1"});
  }
}

TEST(Switches, TheRightTierIsBlamed) {
  for (const int thin : {3, 7}) {
    for (const double rate : {40, 150}) {
      expect_blamed({3, 3, 3, 3, 3, 3},
                    [&](auto& fabric) {
                      add_a_tier(fabric);
                      fabric.switches[thin].limit_uplink(rate);
                    },
                    {fmt::format("thin both uplink s{}", thin)});
    }
    expect_blamed({3, 3, 3, 3, 3, 3},
                  [&](auto& fabric) {
                    add_a_tier(fabric);
                    fabric.switches[thin].ingress.impairment.loss = 0.01;
                  },
                  {fmt::format("lossy in uplink s{}", thin)});
  }
}

TEST(Switches, TheRightTierIsBlamedBesideADeadHostOfASmallLeaf) {
  for (const int host : {3, 4, 5}) {
    expect_blamed({3, 3, 8, 8, 8, 8},
                  [&](auto& fabric) {
                    add_a_tier(fabric);
                    fabric.switches[6].limit_uplink(15);
                    fabric.hosts[host].egress.blocked = true;
                  },
                  {"thin both uplink s6", fmt::format("unreachable both host {}", host),
                   fmt::format("bad hosts {}", host)});
  }
}

TEST(Switches, AnOversubscribedFabricIsReportedOnceWithItsRatio) {
  for (const double ratio : {1.5, 2.0, 4.0, 8.0}) {
    SCOPED_TRACE(ratio);
    const auto plant = [&](SimulatedFabric& fabric) { limit_uplinks(fabric, 400 / ratio); };
    expect_blamed({4, 4, 4}, plant, {"congested both uplink s0,s1,s2"});
    expect_blamed({4, 4, 4}, plant, {"congested both uplink s0,s1,s2"},
                  {.oversubscription = ratio / 1.4});
    SimulatedFabric fabric = under_leaves({4, 4, 4});
    plant(fabric);
    EXPECT_NEAR(findings_of(fabric.check()).at(0).evidence.at("oversubscription"), ratio,
                0.05 * ratio);
  }
}

TEST(Switches, OversubscriptionByDesignIsOnlyANote) {
  for (const double ratio : {2, 4, 8}) {
    for (const LeafSizes& sizes : kLeafShapes) {
      expect_blamed(
          sizes,
          [&](auto& fabric) { limit_uplinks(fabric, 100 * std::ranges::max(sizes) / ratio); }, {},
          {.oversubscription = ratio});
    }
  }
  SimulatedFabric fabric = under_leaves({4, 4, 4});
  limit_uplinks(fabric, 200);
  EXPECT_EQ(
      notes_of(fabric.check(false, {.oversubscription = 2})),
      std::vector<std::string>{
          "the fabric is oversubscribed 2.0:1 at s0, s1, s2, which --oversubscription allows"});
}

TEST(Switches, OversubscriptionByDesignHidesNoFault) {
  const auto expect_beside_it = [](const Planting& plant, const Blamed& expected) {
    expect_blamed({4, 4, 4},
                  [&](SimulatedFabric& fabric) {
                    limit_uplinks(fabric, 200);
                    plant(fabric);
                  },
                  expected, {.oversubscription = 2});
  };
  expect_beside_it([](auto& fabric) { fabric.switches[2].limit_uplink(100); },
                   {"thin both uplink s2"});
  expect_beside_it([](auto& fabric) { limit_ports(fabric, 0, 60); }, {"slow both ports s0"});
  expect_beside_it([](auto& fabric) { fabric.hosts[9].egress.rate_share = 0.7; },
                   {"slow out host 9", "bad hosts 9"});
}

TEST(LinkErrors, BlameACableOnlyIfThereAreEnough) {
  SimulatedFabric fabric = under_leaves({4, 4, 4});
  fabric.hosts[2].link_errors = {{"symbol_error", 40}};
  fabric.hosts[9].link_errors = {{"symbol_error", 3}, {"link_downed", 0}};
  const results::Document verdict = fabric.check();
  EXPECT_EQ(blamed_in(verdict), (Blamed{"unstable both host 2", "bad hosts 2"}));
  EXPECT_NE(findings_of(verdict).at(0).sentence.find("symbol_error rose by 40"), std::string::npos);
  EXPECT_EQ(notes_of(verdict),
            std::vector<std::string>{
                "symbol_error on 9 rose by 3, which is too little to blame its cable"});
}

TEST(LinkErrors, OnAllPortsOfALeafBlameTheSwitch) {
  expect_blamed({4, 4, 4},
                [](auto& fabric) {
                  for (const int host : {4, 5, 6, 7})
                    fabric.hosts[host].link_errors = {{"link_error_recovery", 1}};
                },
                {"unstable both ports s1"});
}

TEST(PortRate, ShowsThatAllHostsAreEquallySlowIfTheirCpusAreIdle) {
  SimulatedFabric fabric(4);
  const results::Document verdict = fabric.check(false, {.port_mb_per_s = 1250});
  EXPECT_EQ(blamed_in(verdict), Blamed{"slow both host 0,1,2,3"});
  EXPECT_NE(findings_of(verdict).at(0).sentence.find("far below its ports' 10"), std::string::npos);
  EXPECT_EQ(blamed_in(fabric.check(false, {.port_mb_per_s = 125})), Blamed{});
  EXPECT_EQ(blamed_in(fabric.check(false, {.min_mb_per_s = 90, .port_mb_per_s = 1250})), Blamed{});
  fabric.busy_share = 0.9;
  const results::Document busy = fabric.check(false, {.port_mb_per_s = 1250});
  EXPECT_EQ(blamed_in(busy), Blamed{});
  EXPECT_TRUE(notes_of(busy).at(0).starts_with("the CPUs held the pairs"));
}

TEST(PortRate, IsUnknownForVirtualInterfacesWhateverTheyReport) {
  const auto host_with = [](bool is_physical) {
    HostDevice interface;
    interface.gbit_per_s = 10;
    interface.has_true_rate = is_physical;
    return std::vector{rail_nic_for({}, 0, {.interface = interface}, {0})};
  };
  EXPECT_EQ(usual_port_rate({host_with(true), host_with(true), host_with(false)}), 1250);
  EXPECT_EQ(usual_port_rate({host_with(true), host_with(false), host_with(false)}), std::nullopt);
}

}  // namespace
}  // namespace psbench::bench
