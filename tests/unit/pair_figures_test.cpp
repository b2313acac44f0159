// How the check accounts for a pair's waits for a CPU, and what it concludes from a low rate.
#include "psbench/bench/study/check/pair_figures.h"

#include <gtest/gtest.h>

#include "psbench/bench/study/check/symptoms.h"

namespace psbench::bench {
namespace {

using results::Counters;
using results::PairFigures;

// The pair moves 70 MB in a second, and the sender's socket is busy throughout.
Timing slow_stream(const std::string& host, const Counters& counters) {
  Timing timing{.reports = std::vector<protocol::Report>(2),
                .counters = {{"receiver", {}}, {"sender", {}}}};
  timing.counters.at(host) = counters;
  for (protocol::Report& each : timing.reports) each.measurement.thread_seconds = 1;
  timing.reports[0].record.host = "receiver";
  timing.reports[0].measurement.links = {{.received_bytes = 70'000'000}};
  timing.reports[1].record.host = "sender";
  timing.reports[1].measurement.links = {{.seconds = 1}};
  timing.reports[1].counters = {{"tcp/busy_seconds", 1}, {"tcp/segments_sent", 50'000}};
  return timing;
}

// Returns how many such retests make the pair slow beside others of 100 MB/s, or 0 if none do.
std::size_t retests_to_blame(const Counters& counters, const std::string& host) {
  const Symptom slow = slow_symptom(100, {});
  std::vector<PairFigures> retests;
  while (retests.size() < slow.most_retests) {
    retests.push_back(figures_of_pair(slow_stream(host, counters), 0, Traffic::Bulk));
    if (slow.judge(retests).bad()) return retests.size();
  }
  return 0;
}

class EitherEnd : public testing::TestWithParam<const char*> {};

TEST_P(EitherEnd, IsSlowAtOnceIfItsWaitsAreTooShortToMatter) {
  EXPECT_EQ(retests_to_blame({}, GetParam()), 1);
  for (const char* key : {"cpu/runnable_seconds", "cpu/steal_seconds", "cgroup/throttled_seconds"})
    EXPECT_EQ(retests_to_blame({{key, 0.1}}, GetParam()), 1) << key;
}

TEST_P(EitherEnd, IsSlowOnlyAfterEveryRetestIfItMayHaveStalled) {
  for (const char* key : {"cpu/runnable_seconds", "cpu/lost_seconds", "cpu/steal_seconds"})
    EXPECT_EQ(retests_to_blame({{key, 0.3}}, GetParam()), 5) << key;
}

TEST_P(EitherEnd, IsNeverSlowForTheTimeThatAHypervisorOrAQuotaTook) {
  EXPECT_EQ(retests_to_blame({{"cpu/lost_seconds", 0.3}, {"cpu/steal_seconds", 0.3}}, GetParam()),
            0);
  EXPECT_EQ(retests_to_blame({{"cgroup/throttled_seconds", 0.3}}, GetParam()), 0);
}

INSTANTIATE_TEST_SUITE_P(CheckedPair, EitherEnd, testing::Values("sender", "receiver"));

TEST(CheckedPair, WaitsForTheCpusOfBothEnds) {
  for (const char* key : {"cpu/runnable_seconds", "cpu/lost_seconds", "cgroup/throttled_seconds"}) {
    Timing timing = slow_stream("sender", {{key, 0.25}});
    timing.counters.at("receiver") = {{key, 0.125}};
    timing.reports[1].counters.erase("tcp/busy_seconds");
    for (const Traffic traffic : {Traffic::Bulk, Traffic::Load})
      EXPECT_EQ(figures_of_pair(timing, 0, traffic).cpu_wait, 0.375) << key;
  }
}

TEST(CheckedPair, IsReportedAtItsBestRetest) {
  std::vector<PairFigures> retests(5, {.mb_per_s = 60, .max_cpu_wait = 0.4});
  retests[1].mb_per_s = 75;
  const PairVerdict verdict = slow_symptom(100, {}).judge(retests);
  EXPECT_TRUE(verdict.bad());
  EXPECT_EQ(verdict.evidence.at("mb_per_s"), 75);
}

}  // namespace
}  // namespace psbench::bench
