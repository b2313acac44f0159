#include <set>

#include "property.h"
#include "psbench/bench/launch/cluster.h"
#include "psbench/results/analysis/slow_links.h"
#include "psbench/results/analysis/summary.h"

namespace psbench::bench {
namespace {

TEST(Layout, EveryLinkCrossesTheNetworkAndNoHostIdlesWhileAnotherIsShared) {
  expect_property([] {
    const std::size_t hosts = 2 + any_below(20);
    const auto servers = static_cast<std::uint32_t>(1 + any_below(40));
    const auto workers = static_cast<std::uint32_t>(1 + any_below(40));
    std::vector<std::string> host_of_agent;
    for (std::size_t agent = hosts + any_below(20); agent > 0; --agent)
      host_of_agent.push_back(std::to_string(agent % hosts));
    const Cluster cluster{std::vector<ClusterHost>(host_of_agent.size())};
    const Layout layout = lay_out(cluster, host_of_agent, servers, workers, 0);

    std::set<std::string> used;
    for (const TaskLocation& location : layout.servers)
      used.insert(host_of_agent.at(location.agent));
    const std::set<std::string> of_servers = used;
    for (const TaskLocation& location : layout.workers) {
      RC_ASSERT(!of_servers.contains(host_of_agent.at(location.agent)));
      used.insert(host_of_agent.at(location.agent));
    }
    RC_ASSERT(used.size() == std::min<std::size_t>(hosts, servers + workers));
  });
}

// Each task is on a host of its own name.
std::vector<results::SlowPart> slow_parts_of(
    const std::vector<results::RateMatrix>& repetitions,
    const std::optional<std::vector<results::SlowPart>>& when_reversed = std::nullopt,
    bool pulls = false) {
  results::Case measured{.slow_when_reversed = when_reversed};
  for (std::uint32_t i = 0; i < repetitions[0][0].size(); ++i)
    measured.tasks.push_back(
        {.role = "ps", .index = i, .host = "s" + std::to_string(i), .bytes = 8});
  for (std::uint32_t i = 0; i < repetitions[0].size(); ++i) {
    measured.tasks.push_back({.role = "worker", .index = i, .host = "w" + std::to_string(i)});
    for (std::uint32_t server = 0; server < repetitions[0][0].size(); ++server) {
      measured.links.push_back({measured.tasks.back().name(), measured.tasks[server].name(), 8});
      if (pulls) std::swap(measured.links.back().from, measured.links.back().to);
    }
  }
  for (const results::RateMatrix& rates : repetitions)
    measured.repetitions.push_back({.mb_per_s = 1, .link_mb_per_s = rates});
  results::summarise(measured);
  return measured.slow;
}

TEST(SlowParts, AHostIsNamedIfAllItsLinksAreSlowAndOtherwiseTheLink) {
  using Names = std::vector<std::string>;
  const auto host = slow_parts_of({{{100, 90, 95}, {10, 10, 10}}});
  ASSERT_EQ(host.size(), 1);
  EXPECT_EQ(host[0].hosts, Names{"w1"});
  EXPECT_DOUBLE_EQ(host[0].mb_per_s, 30);
  EXPECT_DOUBLE_EQ(host[0].usual_mb_per_s, 270);
  const auto link = slow_parts_of({{{100, 90}, {95, 10}}});
  ASSERT_EQ(link.size(), 1);
  EXPECT_EQ(link[0].hosts, (Names{"w1", "s1"}));
}

TEST(SlowParts, AHostsRateIsItsPortsWhicheverFlowEndsLast) {
  const auto host = slow_parts_of(
      {{{120, 60, 40}, {12, 6, 4}}, {{40, 120, 60}, {4, 12, 6}}, {{60, 40, 120}, {6, 4, 12}}});
  ASSERT_EQ(host.size(), 1);
  EXPECT_DOUBLE_EQ(host[0].mb_per_s, 12);
  EXPECT_DOUBLE_EQ(host[0].usual_mb_per_s, 120);
}

TEST(SlowParts, AFlowThatEndsWhenItsPortHasCarriedAllIsNotNamed) {
  // The server's port carries 120 MB/s in each launch, but the flows' medians suggest more.
  EXPECT_TRUE(slow_parts_of({{{120}, {60}, {40}, {30}, {24}},
                             {{60}, {120}, {30}, {40}, {24}},
                             {{40}, {30}, {120}, {60}, {24}},
                             {{30}, {40}, {60}, {120}, {24}},
                             {{60}, {60}, {40}, {30}, {24}}})
                  .empty());
}

TEST(SlowParts, FlowsThatShareFullPortsUnevenlyAreNotNamed) {
  // Each port carries 120 MB/s, and gives it to one flow after another.
  results::RateMatrix rates{
      {120, 60, 40, 30}, {30, 120, 60, 40}, {40, 30, 120, 60}, {60, 40, 30, 120}};
  EXPECT_TRUE(slow_parts_of({rates}).empty());
  EXPECT_TRUE(slow_parts_of({{{120}, {60}, {40}, {30}}}).empty());
  // No share of one port is as uneven as a 25 Gbit/s worker beside a 10 Gbit/s one.
  EXPECT_EQ(slow_parts_of({{{100}, {40}}}).size(), 1);
  rates[2][1] = 15;
  const auto link = slow_parts_of({rates});
  ASSERT_EQ(link.size(), 1);
  EXPECT_EQ(link[0].hosts, (std::vector<std::string>{"w2", "s1"}));
}

TEST(SlowParts, ALinkMustBeSlowInTheReverseOrderToo) {
  const results::RateMatrix rates{{100, 90}, {95, 10}};
  for (const bool pulls : {false, true}) {
    EXPECT_EQ(slow_parts_of({rates}, {{{.hosts = {"w1", "s1"}}}}, pulls).size(), 1);
    EXPECT_EQ(slow_parts_of({rates}, {{{.hosts = {"w0", "s1"}}}}, pulls).size(), 0);
  }
}

TEST(SlowParts, NoiseIsNotNamed) {
  EXPECT_TRUE(slow_parts_of({{{100, 60}, {70, 90}}}).empty());
  EXPECT_TRUE(slow_parts_of({{{100, 10}}, {{100, 10}}, {{100, 90}}}).empty());
}

}  // namespace
}  // namespace psbench::bench
