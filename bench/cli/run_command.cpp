#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "psbench/bench/cli/case_flags.h"
#include "psbench/bench/cluster/interrupt.h"
#include "psbench/bench/error.h"
#include "psbench/bench/host/host.h"
#include "psbench/bench/suite/runner.h"
#include "psbench/results/file.h"
#include "psbench/results/output_file.h"
#include "psbench/results/report/text.h"

namespace psbench::bench {
namespace {

namespace status = results::status;

// The fewest whose range is a 95% interval for the median.
constexpr std::uint64_t kDefaultRepetitions = 6;

std::vector<Flag> run_flags() {
  std::vector<Flag> flags = case_flags();
  flags.insert(
      flags.end(),
      {{"repetitions", "N", "Launches of fresh processes for each case (6)"},
       {"timeout", "SECONDS", "A dead, frozen or stalled task fails its case within this (30)"},
       {"starting-port", "PORT", "Server i listens on PORT + i (default: any free port)"},
       {"out", "FILE", "Write the results as JSON; - is standard output"},
       {"dry-run", "", "Show the plan, and start nothing", Flag::Kind::Switch},
       {"verbose", "", "Report every repetition", Flag::Kind::Switch}});
  return flags;
}

int measure_cases(const Arguments& arguments, bool lists) {
  const CaseChoice choice = read_case_flags(arguments, lists);
  const std::uint64_t repetitions = arguments.count("repetitions", kDefaultRepetitions, 1, 100'000);
  Runner runner({.timeout_seconds = arguments.seconds("timeout", 30, 1),
                 .starting_port = static_cast<std::uint16_t>(
                     arguments.count("starting-port", 0, 1, UINT16_MAX))});
  results::Document document{
      .context = {.psbench = psbench_version(),
                  .date = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
                  .command = arguments.command_line,
                  .hosts = runner.hosts()}};
  for (const results::Params& params : combine(choice.axes)) {
    document.cases.push_back(
        {.name = results::case_name(params), .params = params, .reason = "not run"});
    runner.plan(document.cases.back());
  }
  std::optional<results::OutputFile> out;
  if (const auto name = arguments.text("out")) out.emplace(*name);

  int exit_status = kExitOk;
  catch_interrupts();
  try {
    for (std::uint64_t round = 1; round <= repetitions && !arguments.has("dry-run"); ++round) {
      for (results::Case& next : document.cases) {
        if (next.status != status::kPlanned) continue;
        if (out && out->rewritable()) out->write(results::to_json_text(document));
        runner.measure(next);
        if (next.status == status::kPlanned && round == repetitions) {
          next.status = status::kOk;
          next.verified = true;
          next.reason.reset();
        }
      }
    }
  } catch (const Interrupted&) {
    exit_status = kExitInterrupted;
  }
  for (const results::Case& each : document.cases) {
    if (each.status == status::kFailed) {
      std::cerr << fmt::format("psbench: {}: {}\n", each.name, *each.reason);
      if (exit_status != kExitInterrupted) exit_status = kExitFailed;
    }
    if (each.status == status::kSkipped && !choice.all_transports && exit_status == kExitOk)
      exit_status = kExitUnavailable;
  }
  (arguments.text("out") == "-" ? std::cerr : std::cout)
      << (document.cases.size() == 1 ? results::case_details(document.cases.front())
                                     : results::summary_table(document.cases).text());
  if (out) out->write(results::to_json_text(document));
  return exit_status;
}

}  // namespace

Command run_command() {
  return {"run", "Measure one case", run_flags(),
          [](const Arguments& a) { return measure_cases(a, false); }};
}

Command sweep_command() {
  return {"sweep", "Measure every combination of comma lists", run_flags(),
          [](const Arguments& a) { return measure_cases(a, true); }};
}

}  // namespace psbench::bench
