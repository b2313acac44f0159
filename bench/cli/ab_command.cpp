#include <fmt/format.h>

#include "psbench/base/errors.h"
#include "psbench/base/interrupt.h"
#include "psbench/bench/cli/ab_test.h"
#include "psbench/bench/cli/verdict.h"
#include "psbench/bench/launch/rank.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

void refuse_case_flags(const Arguments& arguments) {
  std::vector<Flag> flags = case_flags(true);
  flags.push_back({"min-time"});
  for (const Flag& flag : flags) {
    if (!arguments.has(flag.name)) continue;
    throw UsageError(fmt::format(
        "--raw runs the commands exactly as given, and so takes no {}; drop it, or put it in them",
        flag.kind == Flag::Kind::Positional ? "sweep file" : "--" + flag.name));
  }
}

int run_ab_test(Arguments arguments) {
  if (const auto rank = find_rank()) {
    throw UsageError(fmt::format(
        "under {0}, every process would run its own ab; put {0} in --baseline and --candidate",
        rank->launcher));
  }
  const bool raw = arguments.has("raw");
  if (raw) refuse_case_flags(arguments);
  transport::accept_unknown_transports();  // Each side refuses those that it lacks.
  const CaseChoice choice = raw ? CaseChoice{} : read_case_flags(arguments, true);
  Outputs outputs(arguments, results::format_names<results::ComparisonReport>(),
                  arguments.all("file"));
  results::ComparisonReport report;
  bool interrupted = false;
  {
    const std::unique_ptr<AbTest> test =
        raw ? make_raw_ab_test(arguments) : make_ab_test(arguments, choice);
    catch_interrupts();
    try {
      test->run();
    } catch (const Interrupted&) {
      interrupted = true;
    }
    report = test->report();
  }
  if (interrupted) report.comparison.warnings.emplace_back("interrupted");
  const int exit_status = report_verdict(report, arguments, outputs);
  if (interrupted) return kExitInterrupted;
  bool named_but_skipped = false;
  for (std::size_t i = 0; i < choice.cases.size(); ++i) {
    named_but_skipped |= report.comparison.cases[i].verdict == results::verdict::kSkipped &&
                         !choice.optional_transports.contains(choice.cases[i].transport);
  }
  return named_but_skipped && exit_status != kExitRegression ? kExitUnavailable : exit_status;
}

}  // namespace

Command ab_command() {
  std::vector<Flag> flags{
      {"baseline", "CMD", "The psbench command line to compare against; a shell runs it"},
      {"candidate", "CMD", "The psbench command line to test"},
      {"raw", "",
       "Run both commands exactly as given, and import what they print, as from nccl-tests or "
       "iperf3",
       Flag::Kind::Switch},
      {"budget", "SECONDS",
       "The time in which to decide the cases; one that looks 30% slower gets three times as long "
       "(60)"},
      {"repetitions", "N", "The least number of pairs of launches for each case (1)"},
      {"min-time", "SECONDS", "Choose each case's --iters so that a launch takes this long"},
      {"seed", "N", "Seeds the order of the two sides in each pair (default: random)"},
      {"timeout", "SECONDS",
       "The --timeout that both sides get. With --raw, the time after which a command is ended "
       "(10m)"},
      {"verbose", "", "Report every launch", Flag::Kind::Switch}};
  for (const auto& more : {verdict_flags(), case_flags(true)})
    flags.insert(flags.end(), more.begin(), more.end());
  return {"ab", "Alternate two command lines, and say whether the second regressed", flags,
          run_ab_test};
}

}  // namespace psbench::bench
