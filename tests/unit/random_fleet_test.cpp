// The check on fleets that nobody chose. PSBENCH_FLEETS and PSBENCH_FIRST_SEED choose which.
#include "random_fleet.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

namespace psbench::bench {
namespace {

std::uint32_t fleet_setting(const char* variable, std::uint32_t usual) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoul(text) : usual;
}

FleetScore score_random_fleets(bool quick) {
  const std::uint32_t first = fleet_setting("PSBENCH_FIRST_SEED", 0);
  FleetScore score;
  for (std::uint32_t i = 0; i < fleet_setting("PSBENCH_FLEETS", 300); ++i) {
    RandomFleet fleet(first + i, 4, 64);
    // A quick check does not try most pairs.
    if (quick && fleet.faulty_hosts.empty() && !fleet.bad_pairs.empty()) continue;
    score.add(fleet, fleet.fabric.check(quick));
  }
  std::cout << score.summary() << "\n";
  return score;
}

void expect_no_false_verdict(const FleetScore& score) {
  for (const auto* wrong : {&score.false_passes, &score.false_blames, &score.false_findings}) {
    for (const std::string& each : *wrong) ADD_FAILURE() << each;
  }
  EXPECT_GE(score.named_hosts, 0.98 * score.faulty_hosts);
}

// Every idle one must pass, and most busy ones. Large busy fleets have too many suspects.
void expect_most_healthy_fleets_to_pass(const FleetScore& score) {
  EXPECT_GE(score.healthy_fleets_passed, 0.75 * score.healthy_fleets);
}

TEST(RandomFleets, GetNoFalseVerdict) {
  const FleetScore score = score_random_fleets(false);
  expect_no_false_verdict(score);
  expect_most_healthy_fleets_to_pass(score);
  EXPECT_GE(score.named_pairs, 0.98 * score.bad_pairs);
}

TEST(RandomFleets, GetNoFalseVerdictFromAQuickCheck) {
  const FleetScore score = score_random_fleets(true);
  expect_no_false_verdict(score);
  expect_most_healthy_fleets_to_pass(score);
}

FleetScore expect_right_under_switches(std::uint32_t fleets, std::uint32_t fewest,
                                       std::uint32_t most) {
  const std::uint32_t first = fleet_setting("PSBENCH_FIRST_SEED", 0);
  FleetScore score;
  for (std::uint32_t seed = first; seed < first + fleets; ++seed) {
    RandomFleet fleet = RandomFleet::with_switches(seed, fewest, most);
    score.add(fleet, fleet.fabric.check(seed % 2 == 1, fleet.limits));
  }
  std::cout << score.summary() << "\n";
  expect_no_false_verdict(score);
  EXPECT_LE(score.missed_switches.size(), 0.02 * score.faulty_switches)
      << testing::PrintToString(score.missed_switches);
  return score;
}

TEST(RandomFleets, GetNoFalseVerdictUnderSwitches) {
  expect_most_healthy_fleets_to_pass(
      expect_right_under_switches(fleet_setting("PSBENCH_FLEETS", 200), 9, 48));
}

TEST(RandomFleets, GetNoFalseVerdictUnderLargeLeaves) {
  expect_right_under_switches(fleet_setting("PSBENCH_FLEETS", 200) / 10, 48, 128);
}

// In these, faulty hosts, CPU load or oversubscription by design obscure the evidence on a switch.
TEST(RandomFleets, GetNoFalseVerdictWhereFaultsOverlap) {
  FleetScore score;
  for (const std::uint32_t seed :
       {5842, 700074, 701493, 702138, 702335, 702420, 702742, 703926, 704499, 705040, 717216,
        719421, 720625, 727390, 804815, 807603}) {
    RandomFleet fleet = RandomFleet::with_switches(seed, 9, 48);
    score.add(fleet, fleet.fabric.check(seed % 2 == 1, fleet.limits));
  }
  expect_no_false_verdict(score);
  for (const std::string& each : score.missed_switches) ADD_FAILURE() << each;
}

TEST(RandomFleets, BlameNoHostThatStalledWithOneOutageAfterAnother) {
  FleetScore score;
  for (const std::uint32_t seed : {13312, 21891, 28470, 31340, 37919, 43491, 48118}) {
    RandomFleet fleet(seed, 4, 64);
    score.add(fleet, fleet.fabric.check());
  }
  for (const std::string& each : score.false_blames) ADD_FAILURE() << each;
  EXPECT_GT(score.named_hosts, score.faulty_hosts / 2);
}

TEST(RandomFleets, AreScoredAgainstTheirGroundTruth) {
  RandomFleet fleet(1, 8, 8);
  fleet.faulty_hosts = {2};
  results::Document verdict{.findings = std::vector<results::FleetFinding>{},
                            .check = results::Check{}};
  FleetScore score;
  score.add(fleet, verdict);
  EXPECT_EQ(score.false_passes.size(), 1);
  verdict.findings = {{.kind = "slow", .hosts = {"2"}}, {.kind = "slow", .hosts = {"3"}}};
  score.add(fleet, verdict);
  EXPECT_EQ(score.false_blames.size(), 1);
  EXPECT_EQ(std::pair(score.named_hosts, score.faulty_hosts), std::pair(1, 2));
}

}  // namespace
}  // namespace psbench::bench
