#include <set>

#include "property.h"
#include "psbench/base/errors.h"
#include "psbench/base/units.h"
#include "psbench/bench/machine/pinning.h"

namespace psbench::bench {
namespace {

using Cpus = std::vector<int>;

// Numbered as Linux does on x86: CPUs 0-7 are the cores, and 8-15 their siblings.
std::vector<Cpu> two_sockets(const std::string& allowed = "") {
  return Topology::synthetic(
             "pack:2 numa:1 core:4 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)", allowed)
      .cpus();
}

std::vector<Cpus> cpus_of(const PinPlan& plan) {
  std::vector<Cpus> cpus;
  cpus.reserve(plan.tasks.size());
  for (const CpuBinding& task : plan.tasks) cpus.push_back(task.cpus);
  return cpus;
}

TEST(Planner, AutoTakesWholeCoresOfOneNode) {
  const PinPlan plan = plan_pinning(two_sockets(), {{1}, {1}, {2}}, PinPolicy::Auto);
  EXPECT_EQ(cpus_of(plan), (std::vector<Cpus>{{0}, {1}, {2, 3}}));
  EXPECT_TRUE(plan.core_for_each_thread);
  EXPECT_FALSE(plan.note);
}

TEST(Planner, ThreadsThatMustShareACoreAreTheEndsOfTheSameLinks) {
  for (std::uint32_t servers = 4; servers < 20; ++servers) {
    std::vector<CpuDemand> demands;
    CpuDemand worker{.threads = 4, .links = {{}, {}, {}, {}}};
    for (std::uint64_t link = 0; link < servers; ++link) {
      demands.push_back({.links = {{link}}});
      worker.links[link % 4].push_back(link);
    }
    demands.push_back(worker);
    const PinPlan plan = plan_pinning(two_sockets("0-1,4-5"), demands, PinPolicy::Auto);
    const CpuBinding& sender = plan.tasks.back();
    for (std::uint32_t server = 0; server < servers; ++server) {
      EXPECT_EQ(plan.tasks[server].cpus[0], sender.cpus[server % 4]) << servers;
      EXPECT_EQ(plan.tasks[server].nodes[0], sender.nodes[server % 4]) << servers;
    }
    EXPECT_EQ(plan.crowded, servers > 4);
  }
}

TEST(Planner, AutoMovesATaskThatWouldStraddleNodes) {
  const PinPlan plan = plan_pinning(two_sockets(), {{3}, {3}}, PinPolicy::Auto);
  EXPECT_EQ(cpus_of(plan), (std::vector<Cpus>{{0, 1, 2}, {4, 5, 6}}));
  EXPECT_EQ(plan.tasks[1].nodes, (Cpus{1, 1, 1}));
}

TEST(Planner, AutoUsesSiblingsLastAndSaysSo) {
  const PinPlan plan = plan_pinning(two_sockets(), {{8}, {2}}, PinPolicy::Auto);
  EXPECT_EQ(cpus_of(plan), (std::vector<Cpus>{{0, 1, 2, 3, 4, 5, 6, 7}, {8, 9}}));
  EXPECT_FALSE(plan.core_for_each_thread);
  EXPECT_EQ(plan.note, "more threads than cores: 10 busy threads share 8");
}

TEST(Planner, CompactFillsSiblingsAndSpreadAlternatesNodes) {
  const std::vector<CpuDemand> demands{{1}, {1}, {1}};
  const PinPlan compact = plan_pinning(two_sockets(), demands, PinPolicy::Compact);
  EXPECT_EQ(cpus_of(compact), (std::vector<Cpus>{{0}, {8}, {1}}));
  EXPECT_FALSE(compact.core_for_each_thread);
  EXPECT_EQ(cpus_of(plan_pinning(two_sockets(), demands, PinPolicy::Spread)),
            (std::vector<Cpus>{{0}, {4}, {1}}));
  EXPECT_EQ(cpus_of(plan_pinning(two_sockets(), demands, PinPolicy::None)), std::vector<Cpus>(3));
}

TEST(Planner, KeepsToACpusetWithHoles) {
  const PinPlan plan =
      plan_pinning(two_sockets("1,9,11,14"), {{1}, {1}, {1}, {1}}, PinPolicy::Auto);
  EXPECT_EQ(cpus_of(plan), (std::vector<Cpus>{{1}, {11}, {14}, {9}}));
}

TEST(Planner, ListsChooseFirstAndMustBeAvailable) {
  EXPECT_EQ(cpus_of(plan_pinning(two_sockets(), {{1}, {2, {0, 5}}}, PinPolicy::Auto)),
            (std::vector<Cpus>{{1}, {0, 5}}));
  EXPECT_THROW(plan_pinning(two_sockets("0-3"), {{1, {4}}}, PinPolicy::Auto), UsageError);
}

TEST(Planner, PrefersTheCpusBesideADevice) {
  const CpuDemand beside{.threads = 2, .near = {4, 5, 6, 7, 12, 13, 14, 15}};
  EXPECT_EQ(cpus_of(plan_pinning(two_sockets(), {beside}, PinPolicy::Auto)),
            (std::vector<Cpus>{{4, 5}}));
}

TEST(Planner, AQuotaCountsAsTooFewCores) {
  EXPECT_FALSE(plan_pinning(two_sockets(), {{1}, {1}}, PinPolicy::Auto, 1.5).core_for_each_thread);
}

TEST(Planner, NeverSharesACoreWhileOneIsIdle) {
  const std::vector<Cpu> machine = two_sockets();
  expect_property([&] {
    std::vector<Cpu> cpus;
    std::map<int, Cpu> by_id;
    for (const Cpu& cpu : machine) {
      if (cpus.empty() || any_below(3) > 0) cpus.push_back(by_id[cpu.id] = cpu);
    }
    std::vector<CpuDemand> demands(1 + any_below(5));
    for (CpuDemand& demand : demands) demand.threads = 1 + any_below(4);
    std::multiset<int> cores;
    for (const CpuBinding& task : plan_pinning(cpus, demands, PinPolicy::Auto).tasks) {
      for (std::size_t i = 0; i < task.cpus.size(); ++i) {
        cores.insert(by_id.at(task.cpus[i]).core);
        RC_ASSERT(task.nodes[i] == by_id.at(task.cpus[i]).node);
      }
    }
    RC_ASSERT(std::set<int>(cores.begin(), cores.end()).size() ==
              std::min<std::size_t>(cores.size(), count_cores(cpus)));
  });
}

TEST(CpuList, IsReadStrictly) {
  EXPECT_EQ(parse_cpu_list("8,0-2,010"), (Cpus{0, 1, 2, 8, 10}));
  for (const char* bad : {"", "1-", "-1", "3-1", "1,,2", "1,", "a", "0-99999999"}) {
    EXPECT_FALSE(parse_cpu_list(bad)) << bad;
  }
}

}  // namespace
}  // namespace psbench::bench
