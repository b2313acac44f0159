#include "psbench/bench/cli/measuring.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>

#include "psbench/bench/cli/progress.h"
#include "psbench/bench/cluster/interrupt.h"
#include "psbench/bench/error.h"
#include "psbench/bench/host/host.h"
#include "psbench/bench/suite/campaign.h"
#include "psbench/results/error.h"
#include "psbench/results/file.h"
#include "psbench/results/output_file.h"
#include "psbench/results/report/table.h"

namespace psbench::bench {
namespace {

namespace status = results::status;

// The fewest whose range is a 95% interval for the median.
constexpr std::uint64_t kDefaultRepetitions = 6;

CampaignSettings campaign_of(const Arguments& arguments, bool ceilings) {
  if (arguments.has("budget") && !arguments.has("precision")) {
    throw UsageError("--budget limits the repetitions that --precision adds; give both or neither");
  }
  return {.repetitions = arguments.count("repetitions", kDefaultRepetitions, 1, 100'000),
          .seed = arguments.count("seed", 0, 0, UINT32_MAX),
          .min_seconds = arguments.seconds("min-time", 0, 0.001),
          .precision = arguments.share("precision", 0),
          .budget_seconds = arguments.seconds("budget", 600, 0),
          .ceilings = ceilings};
}

// Takes over an earlier attempt's file, if it is one of this very sweep.
void resume(const std::string& file, results::Document& document) {
  if (!std::filesystem::exists(file)) return;
  results::Document earlier = results::read_document(file);
  const auto refuse = [&](const std::string& difference) {
    throw UsageError(
        fmt::format("{} is from another sweep: {}; repeat its command, or choose another --out",
                    file, difference));
  };
  const auto same_name = [](const results::Case& a, const results::Case& b) {
    return a.name == b.name;
  };
  if (!std::equal(earlier.cases.begin(), earlier.cases.end(), document.cases.begin(),
                  document.cases.end(), same_name)) {
    refuse("its cases differ");
  }
  for (const auto& [key, value] : document.context.sweep) {
    if (earlier.context.sweep[key] != value)
      refuse(fmt::format("its {} is {}, not {}", key, earlier.context.sweep[key], value));
  }
  const auto same_machine = [](const results::Host& a, const results::Host& b) {
    return a.cpu == b.cpu && a.cores == b.cores && a.kernel == b.kernel;
  };
  const results::Context& now = document.context;
  if (earlier.context.psbench != now.psbench ||
      !std::equal(earlier.context.hosts.begin(), earlier.context.hosts.end(), now.hosts.begin(),
                  now.hosts.end(), same_machine)) {
    refuse("it was measured on another machine, or by another version");
  }
  if (now.label) earlier.context.label = now.label;
  document = std::move(earlier);
  document.error.reset();
}

bool holds_measurements(const std::string& file) {
  try {
    const auto cases = results::read_document(file).cases;
    return std::any_of(cases.begin(), cases.end(),
                       [](const results::Case& each) { return !each.repetitions.empty(); });
  } catch (const results::FileError&) {
    return false;
  }
}

void show_progress(Progress& progress, const results::Document& document, std::uint64_t repetitions,
                   const std::string& activity) {
  std::uint64_t done = 0;
  std::uint64_t left = 0;
  for (const results::Case& each : document.cases) {
    done += each.repetitions.size();
    if (each.status == status::kPlanned)
      left += std::max<std::uint64_t>(repetitions, each.repetitions.size() + 1) -
              each.repetitions.size();
  }
  progress.update(done, done + left, activity);
}

void run_with_progress(const CampaignSettings& campaign, Runner& runner,
                       results::Document& document, bool verbose,
                       const std::function<void()>& save) {
  Progress progress;
  show_progress(progress, document, campaign.repetitions, "");
  std::string last_line;
  run_campaign(campaign, runner, document, [&](const results::Case& measured) {
    save();
    std::string line;
    if (measured.status == status::kFailed) {
      line = fmt::format("psbench: {} failed: {}", measured.name, measured.reason.value_or(""));
    } else if (verbose && !measured.repetitions.empty()) {
      line = fmt::format("{} #{}: {} MB/s", measured.name, measured.repetitions.size(),
                         results::format_figure(measured.repetitions.back().mb_per_s));
    }
    if (!line.empty() && line != last_line) progress.say(last_line = line);
    show_progress(progress, document, campaign.repetitions, measured.name);
  });
}

int exit_status_of(const results::Document& document, const CaseChoice& choice) {
  if (document.error) return kExitInterrupted;
  std::set<std::string> unavailable;
  bool failed = false;
  for (const results::Case& each : document.cases) {
    failed = failed || each.status == status::kFailed;
    if (each.status == status::kSkipped &&
        !choice.optional_transports.contains(each.params.transport))
      unavailable.insert(each.reason.value_or(""));
  }
  for (const std::string& reason : unavailable) std::cerr << "psbench: " << reason << "\n";
  if (failed) return kExitFailed;
  return unavailable.empty() ? kExitOk : kExitUnavailable;
}

results::Context make_context(const Arguments& arguments) {
  return {.psbench = psbench_version(),
          .date = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
          .label = arguments.text("label"),
          .command = arguments.command_line};
}

}  // namespace

std::vector<Flag> measuring_flags() {
  return {
      {"repetitions", "N", "Launches of fresh processes for each case (6)"},
      {"min-time", "SECONDS", "Choose each case's --iters so that a repetition takes this long"},
      {"precision", "PERCENT", "Repeat until the interval is this close to the median, such as 3%"},
      {"budget", "SECONDS", "Stop repeating for --precision after this long (600)"},
      {"seed", "N", "Of the order in which the cases take turns (0)"},
      {"timeout", "SECONDS", "A dead, frozen or stalled task fails its case within this (30)"},
      {"starting-port", "PORT", "Server i listens on PORT + i (default: any free port)"},
      {"label", "TEXT", "Names this run in reports, such as a commit"},
      {"out", "FILE", "Write the results as JSON; - is standard output"},
      {"resume", "", "Finish the interrupted sweep in --out", Flag::Kind::Switch},
      {"dry-run", "", "Show the plan, and start nothing", Flag::Kind::Switch},
      {"verbose", "", "Report every repetition", Flag::Kind::Switch}};
}

int measure_and_report(const Arguments& arguments, const Measuring& measuring) {
  const CampaignSettings campaign = campaign_of(arguments, measuring.ceilings);
  Runner runner({.timeout_seconds = arguments.seconds("timeout", 30, 1),
                 .starting_port = static_cast<std::uint16_t>(
                     arguments.count("starting-port", 0, 1, UINT16_MAX))});
  std::vector<results::Source> sources{{.document = {.context = make_context(arguments)}}};
  results::Document& document = sources.front().document;
  document.context.hosts = runner.hosts();
  document.context.sweep = {{"repetitions", std::to_string(campaign.repetitions)},
                            {"seed", std::to_string(campaign.seed)},
                            {"min_time", fmt::format("{}", campaign.min_seconds)},
                            {"precision", fmt::format("{}", campaign.precision)}};
  for (const results::Params& params : measuring.choice.cases) {
    runner.plan(document.cases.emplace_back(
        results::Case{.name = results::case_name(params), .params = params, .reason = "not run"}));
  }
  document.cases.insert(document.cases.end(), measuring.guests.begin(), measuring.guests.end());

  std::vector<std::string> inputs = arguments.all("with");
  for (const std::string& file : arguments.all("file")) inputs.push_back(file);
  const std::string out_name =
      arguments.has("out") ? arguments.output_apart_from(inputs) : "/dev/null";
  const results::OutputFile out(out_name);
  if (arguments.has("resume")) {
    if (!out.rewritable())
      throw UsageError("--resume needs --out, with the file of the interrupted sweep");
    resume(out_name, document);
  } else if (arguments.has("dry-run") && out.rewritable() && holds_measurements(out_name)) {
    throw UsageError(fmt::format(
        "a dry run would replace the measurements in {}; choose another --out", out_name));
  }
  const auto save = [&] {
    if (out.rewritable()) out.write(results::to_json_text(document));
  };

  catch_interrupts();
  try {
    save();
    if (!arguments.has("dry-run"))
      run_with_progress(campaign, runner, document, arguments.has("verbose"), save);
  } catch (const Interrupted& stop) {
    document.error = stop.what();
    if (out.rewritable())
      std::cerr << "psbench: interrupted; the same command with --resume finishes it\n";
  }
  (out_name == "-" ? std::cerr : std::cout)
      << measuring.render(results::Report(sources)) << std::flush;
  out.write(results::to_json_text(document));
  return exit_status_of(document, measuring.choice);
}

}  // namespace psbench::bench
