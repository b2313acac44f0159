// Every finding's advice, for random valid cases: it is followed, as a user would follow it.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <boost/mp11/algorithm.hpp>
#include <map>
#include <random>
#include <regex>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/spec/sweep.h"
#include "psbench/bench/study/case_plan.h"
#include "psbench/bench/study/make_job.h"
#include "psbench/results/report/advice.h"
#include "psbench/results/report/findings.h"

namespace psbench::bench {
namespace {

using CaseFlags = std::map<std::string, std::string>;
using results::Finding;

// A case on one host, as far as the advice looks at it. It throws if the flags are refused.
struct AdvisedCase {
  explicit AdvisedCase(const CaseFlags& given) : flags(given) {
    Grid grid;
    for (const auto& [key, value] : given) grid.push_back({key, {value}});
    spec = combine({grid}).at(0);
    job = make_job(spec);
    planned = case_of(spec);
    const Layout layout{std::vector<TaskLocation>(job.workload.servers),
                        std::vector<TaskLocation>(job.workload.workers)};
    describe_plan(spec, job, layout, {AgentInfo{}}, planned);
    for (results::TaskRecord& task : planned.tasks)
      task.in_force[spec.transport + ".streams"] = std::to_string(job.workload.streams);
  }

  [[nodiscard]] double mean_message_words() const {
    const std::unique_ptr<Pattern> pattern = make_pattern(job.workload);
    double words = 0;
    double messages = 0;
    for (const TaskId task : job.workload.tasks()) {
      const TaskPlan plan = pattern->plan(task, Detail::Programs);
      for (const Program& program : plan.programs) {
        for (const Step& each : program.operation) {
          const auto* send = std::get_if<step::Send>(&each);
          if (send == nullptr) continue;
          plan.tensors[send->tensor].shard.for_each_run(
              send->begin, send->end, 0, [&](const ChunkRun& chunks) {
                words += static_cast<double>(chunks.words * chunks.count);
                messages += static_cast<double>(chunks.count);
              });
        }
      }
    }
    return words / messages;
  }

  [[nodiscard]] std::uint64_t value_of(const std::string& key) const {
    if (key == "size") return spec.bytes;
    if (key.ends_with(".streams")) return job.workload.streams;
    const bool is_option = key.find('.') != std::string::npos;
    return parse_bytes(is_option ? flags.at(key) : parameter_named(key).text(spec)).value_or(0);
  }

  CaseFlags flags;
  CaseSpec spec;
  Job job;
  results::Case planned;
};

AdvisedCase random_valid_case(std::mt19937& random) {
  static const std::map<std::string, std::vector<std::string>> choices{
      {"transport", {"tcp", "shm"}},
      {"strategy",
       {"push", "push", "pull", "both", "allreduce", "reduce-scatter", "allgather", "broadcast",
        "alltoall", "hybrid", "sendrecv"}},
      {"ps", {"", "1", "2", "3"}},
      {"workers", {"", "1", "2", "3"}},
      {"size", {"4", "8", "36", "100", "4k", "64k", "1M"}},
      {"chunk", {"", "", "whole", "64", "4KiB", "1MiB"}},
      {"op", {"", "", "assign"}},
      {"dtype", {"", "", "bfloat16"}},
      {"sync", {"", "", "", "on"}},
      {"in-flight", {"", "", "", "4"}},
      {"block", {"", "", "", "32", "4KiB"}},
      {"model", {"", "", "", "vgg16", "lm1b"}},
      {"placement", {"", "", "", "", "single"}},
      {"tcp.streams", {"", "", "", "", "2"}},
      {"tcp.rcvbuf", {"", "", "", "", "4KiB"}},
      {"tcp.sndbuf", {"", "", "", "", "4KiB"}}};
  while (true) {
    CaseFlags flags;
    for (const auto& [key, values] : choices) {
      if (const std::string& value = values[random() % values.size()]; !value.empty())
        flags[key] = value;
    }
    try {
      return AdvisedCase(flags);
    } catch (const UsageError&) {
      continue;
    }
  }
}

// The flags that each alternative in the advice leads to. A flag without a verb fails the test.
std::vector<CaseFlags> ways_to_follow(const std::string& advice, const AdvisedCase& before,
                                      std::set<std::string>& seen) {
  static const std::regex kStep(
      R"((and )?([Rr]aise|[Ll]ower|[Tt]ry|;|drop) --(?:set )?([a-z-]+(?:\.[a-z]+)?)(?: (?!and)(\w+))?)");
  std::vector<CaseFlags> ways;
  for (std::sregex_iterator each(advice.begin(), advice.end(), kStep), end; each != end; ++each) {
    CaseFlags& flags = (*each)[1].matched ? ways.back() : ways.emplace_back(before.flags);
    const std::string verb = (*each)[2].str().substr(1);
    const std::string key = (*each)[3];
    seen.insert(key);
    if (verb == "ry" || verb.empty()) flags[key] = (*each)[4];
    if (verb == "ower") flags[key] = std::to_string(before.value_of(key) - 1);
    if (verb == "aise") {
      const int factor = key == "size" ? 16 : 2;
      flags[key] = std::to_string(before.value_of(key) * factor);
    }
    if (verb == "rop") flags.erase(key);
  }
  static const std::regex kCommand("`[^`]*`");
  const std::string rest = std::regex_replace(std::regex_replace(advice, kStep, ""), kCommand, "");
  EXPECT_EQ(rest.find("--"), std::string::npos) << advice;
  return ways;
}

std::vector<Finding> every_finding() {
  std::vector<Finding> findings;
  boost::mp11::mp_for_each<Finding>([&](auto found) {
    if constexpr (requires { found.buffer_bytes; }) found.buffer_bytes = 8192;
    findings.emplace_back(found);
  });
  return findings;
}

void expect_a_change(const AdvisedCase& before, const CaseFlags& flags, const Finding& found) {
  const AdvisedCase after(flags);
  EXPECT_NE(after.planned.name + after.planned.verification,
            before.planned.name + before.planned.verification);
  if (after.spec.servers != before.spec.servers) {
    EXPECT_NE(after.job.workload.servers, before.job.workload.servers);
  }
  const bool overlaps = after.job.workload.in_flight > before.job.workload.in_flight;
  const bool is_small = before.mean_message_words() <= 4096;
  if (results::cause_of(found) == results::Cause::Messages && is_small && !overlaps) {
    EXPECT_GT(after.mean_message_words(), before.mean_message_words());
  }
}

TEST(Advice, IsAcceptedAndChangesTheCase) {
  std::mt19937 random(1);
  std::set<std::string> seen;
  for (int trial = 0; trial < 200 && !HasFailure(); ++trial) {
    const AdvisedCase before = random_valid_case(random);
    for (const Finding& found : every_finding()) {
      const std::string advice = results::advice_for(found, before.planned);
      SCOPED_TRACE(fmt::format("{}: {}", before.planned.name, advice));
      // No run over these transports has a window of credits.
      if (std::holds_alternative<results::finding::CreditWindow>(found)) continue;
      for (const CaseFlags& flags : ways_to_follow(advice, before, seen))
        EXPECT_NO_THROW(expect_a_change(before, flags, found));
    }
  }
  for (const char* key : {"block", "chunk", "fuse", "in-flight", "op", "ps", "size", "tcp.rcvbuf",
                          "tcp.sndbuf", "tcp.streams", "verify", "workers"})
    EXPECT_TRUE(seen.contains(key)) << key << " was never advised";
}

TEST(Advice, NeverLowersTheFewestTasks) {
  const auto advice = [](const CaseFlags& flags) {
    return results::advice_for(results::finding::Crowded{}, AdvisedCase(flags).planned);
  };
  EXPECT_EQ(advice({{"strategy", "allreduce"}}), "Give the tasks more CPUs.");
  for (const char* key : {"group-size", "group-stride"})
    EXPECT_EQ(advice({{"strategy", "sendrecv"}, {key, "4"}}), "Give the tasks more CPUs.");
  EXPECT_EQ(advice({{"strategy", "sendrecv"}, {"group-size", "4"}, {"workers", "8"}}),
            "Lower --workers, or give the tasks more CPUs.");
  EXPECT_EQ(advice({{"strategy", "sendrecv"}}), "Give the tasks more CPUs.");
  EXPECT_EQ(advice({{"ps", "1"}, {"workers", "1"}}), "Give the tasks more CPUs.");
  EXPECT_EQ(advice({{"ps", "2"}}), "Lower --ps, or give the tasks more CPUs.");
}

TEST(Advice, DoesNotHideHeavyLossBehindAFullLink) {
  const results::Case measured = AdvisedCase(CaseFlags{{"workers", "1"}}).planned;
  const auto sentence = [&](double lost) {
    return results::limit_of({results::finding::StandingQueue{.lost_share = lost}}, measured)
        .sentence;
  };
  EXPECT_NE(sentence(0.3).find("30% of TCP's segments were lost"), std::string::npos);
  EXPECT_NE(sentence(0.3).find("drops"), std::string::npos);
  EXPECT_EQ(sentence(0.002).find("lost"), std::string::npos);
}

TEST(Advice, NamesAnotherNetworkOrMoreHostsOnlyWhereTheyCanBeUsed) {
  results::Case measured = AdvisedCase(CaseFlags{{"workers", "1"}}).planned;
  const auto mentions = [&](const Finding& found, const char* words) {
    return results::advice_for(found, measured).find(words) != std::string::npos;
  };
  const results::finding::StandingQueue queue;
  const results::finding::Crowded crowded;
  EXPECT_FALSE(mentions(queue, "--interface"));
  EXPECT_FALSE(mentions(crowded, "more hosts")) << "shared memory reaches no other host";
  measured.counters["a"]["tcp/bytes_sent"] = 1;
  EXPECT_TRUE(mentions(crowded, "more hosts"));
  measured.counters["b"] = {};
  measured.tasks[0].host = "a";
  measured.tasks[1].host = "b";
  EXPECT_TRUE(mentions(queue, "--interface"));
  EXPECT_FALSE(mentions(results::finding::FullNic{.host = "a"}, "more hosts"));
  measured.tunnelled = true;
  EXPECT_FALSE(mentions(queue, "--interface")) << "--tunnel refuses it";
}

TEST(Advice, NamesWhatBoundsTheWindow) {
  results::Case measured =
      AdvisedCase(CaseFlags{{"tcp.sndbuf", "64MiB"}, {"chunk", "4KiB"}}).planned;
  EXPECT_EQ(results::advice_for(results::finding::ReceiveWindow{}, measured),
            "Raise `sysctl net.ipv4.tcp_rmem`.");
  EXPECT_EQ(results::advice_for(results::finding::SendBuffer{.buffer_bytes = 425'984}, measured),
            "Raise `sysctl net.core.wmem_max`, which caps tcp.sndbuf.");
  measured.fact_keys = results::FactKeys{.window = {"x.depth"}};
  EXPECT_EQ(results::advice_for(results::finding::CreditWindow{.window_bytes = 8192}, measured),
            "Raise --set x.depth, or try --chunk 1MiB.");
  EXPECT_EQ(results::advice_for(results::finding::CreditWindow{.window_bytes = 1024}, measured),
            "Raise --set x.depth.");
}

}  // namespace
}  // namespace psbench::bench
