#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "psbench/bench/cli/case_flags.h"
#include "psbench/bench/cluster/interrupt.h"
#include "psbench/bench/error.h"
#include "psbench/bench/host/host.h"
#include "psbench/bench/suite/campaign.h"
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

void report_progress(const results::Case& measured, bool verbose) {
  if (measured.status == status::kFailed) {
    std::cerr << fmt::format("psbench: {} failed: {}\n", measured.name,
                             measured.reason.value_or(""));
  } else if (verbose && !measured.repetitions.empty()) {
    std::cerr << fmt::format("{} #{}: {} MB/s\n", measured.name, measured.repetitions.size(),
                             results::format_figure(measured.repetitions.back().mb_per_s));
  }
}

int exit_status_of(const std::vector<results::Case>& cases, bool may_skip) {
  std::set<std::string> unavailable;
  bool failed = false;
  for (const results::Case& each : cases) {
    failed = failed || each.status == status::kFailed;
    if (each.status == status::kSkipped && !may_skip) unavailable.insert(each.reason.value_or(""));
  }
  for (const std::string& reason : unavailable) std::cerr << "psbench: " << reason << "\n";
  if (failed) return kExitFailed;
  return unavailable.empty() ? kExitOk : kExitUnavailable;
}

int measure_cases(const Arguments& arguments, bool lists) {
  const CaseChoice choice = read_case_flags(arguments, lists);
  const CampaignSettings campaign{
      .repetitions = arguments.count("repetitions", kDefaultRepetitions, 1, 100'000)};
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
  const auto save = [&] {
    if (out && out->rewritable()) out->write(results::to_json_text(document));
  };

  catch_interrupts();
  try {
    save();
    if (!arguments.has("dry-run")) {
      run_campaign(campaign, runner, document, [&](const results::Case& measured) {
        report_progress(measured, arguments.has("verbose"));
        save();
      });
    }
  } catch (const Interrupted& stop) {
    document.error = stop.what();
  }
  (arguments.text("out") == "-" ? std::cerr : std::cout)
      << (document.cases.size() == 1 ? results::case_details(document.cases.front())
                                     : results::summary_table(document.cases).text());
  if (out) out->write(results::to_json_text(document));
  return document.error ? kExitInterrupted : exit_status_of(document.cases, choice.all_transports);
}

// Whoever reads JSON from standard output gets it on every path.
int measure_or_explain(const Arguments& arguments, bool lists) {
  try {
    return measure_cases(arguments, lists);
  } catch (const std::exception& error) {
    if (arguments.text("out") == "-") std::cout << results::to_json_text({.error = error.what()});
    throw;
  }
}

}  // namespace

Command run_command() {
  return {"run", "Measure one case", run_flags(),
          [](const Arguments& a) { return measure_or_explain(a, false); }};
}

Command sweep_command() {
  return {"sweep", "Measure every combination of comma lists", run_flags(),
          [](const Arguments& a) { return measure_or_explain(a, true); }};
}

}  // namespace psbench::bench
