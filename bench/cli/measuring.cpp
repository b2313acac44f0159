#include "psbench/bench/cli/measuring.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>

#include "psbench/bench/cli/host_flags.h"
#include "psbench/bench/error.h"
#include "psbench/bench/host/host.h"
#include "psbench/bench/suite/resume.h"
#include "psbench/bench/system/interrupt.h"
#include "psbench/results/error.h"
#include "psbench/results/file.h"
#include "psbench/results/output_file.h"
#include "psbench/results/report/escape.h"

namespace psbench::bench {
namespace {

namespace status = results::status;

bool holds_measurements(const std::string& file) {
  try {
    const auto cases = results::read_document(file).cases;
    return std::any_of(cases.begin(), cases.end(),
                       [](const results::Case& each) { return !each.repetitions.empty(); });
  } catch (const results::FileError&) {
    return false;
  }
}

int exit_status_of(const results::Document& document, const CaseChoice& choice) {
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

void plan_cases(const Runner& runner, const Measuring& measuring, results::Document& document) {
  document.context.hosts = runner.hosts();
  document.cases.clear();
  for (const results::Params& params : measuring.choice.cases) {
    runner.plan(document.cases.emplace_back(
        results::Case{.name = results::case_name(params), .params = params, .reason = "not run"}));
  }
  document.cases.insert(document.cases.end(), measuring.guests.begin(), measuring.guests.end());
}

// Refuses to write any file over one that is read, or over another.
void check_outputs(const Arguments& arguments, const CaseChoice& choice) {
  std::set<std::string> models;
  for (const results::Params& params : choice.cases) models.insert(params.model);
  std::vector<std::string> taken(models.begin(), models.end());
  for (const char* flag : {"with", "file", "cluster"}) {
    for (const std::string& file : arguments.all(flag)) taken.push_back(file);
  }
  std::set<std::filesystem::path> outputs;
  for (const char* flag : {"out", "trace", "jsonl"}) {
    if (!arguments.has(flag)) continue;
    const std::string name = arguments.output_apart_from(taken, flag);
    const results::OutputFile writable(name);
    std::error_code unknown;
    if (!outputs.insert(weakly_canonical(std::filesystem::absolute(name), unknown)).second)
      throw UsageError(fmt::format("--{} and --out both name '{}'; change one", flag, name));
  }
}

// What the hosts have, and so what fits them, is known only now.
void start_cluster(Runner& runner, const Measuring& measuring, const std::string& out_name,
                   results::Document& document) {
  try {
    runner.start();
  } catch (const LaunchFailure& failure) {
    document.error = failure.what();
    if (const results::OutputFile out(out_name); out.rewritable() && !holds_measurements(out_name))
      out.write(results::to_json_text(document));
    throw;
  }
  plan_cases(runner, measuring, document);
}

int measure_and_report(const Arguments& arguments, const Measuring& measuring, Runner& runner) {
  std::vector<results::Source> sources{{.document = {.context = make_context(arguments)}}};
  results::Document& document = sources.front().document;
  document.context.sweep = measuring.method;
  document.context.launcher = runner.settings().launcher;
  plan_cases(runner, measuring, document);
  if (const auto status = serve_if_follower(arguments)) return *status;

  check_outputs(arguments, measuring.choice);
  const std::string out_name = arguments.text("out").value_or("/dev/null");
  const results::OutputFile out(out_name);
  const bool dry = arguments.has("dry-run");
  if (arguments.has("resume") && !out.rewritable())
    throw UsageError("--resume needs --out, with the file of the interrupted sweep");
  if (dry && !arguments.has("resume") && out.rewritable() && holds_measurements(out_name)) {
    throw UsageError(fmt::format(
        "a dry run would replace the measurements in {}; choose another --out", out_name));
  }
  catch_interrupts();
  if (runner.settings().launcher && !dry) start_cluster(runner, measuring, out_name, document);
  if (arguments.has("resume")) resume(out_name, document);

  const auto save = [&] {
    if (out.rewritable()) out.write(results::to_json_text(document));
  };
  std::optional<int> stopped;
  try {
    save();
    if (!dry) measuring.conduct(runner, document, save);
  } catch (const Interrupted& stop) {
    document.error = stop.what();
    stopped = kExitInterrupted;
  } catch (const LaunchFailure& failure) {
    document.error = failure.what();
    stopped = kExitFailed;
  } catch (const results::FileError& failure) {
    document.error = failure.what();
    stopped = kExitUsage;
  }
  save();  // First, in case nobody is left to read what follows.
  if (document.error) {
    const bool resumable = out.rewritable() && measuring.method.contains("repetitions");
    std::cerr << "psbench: " << results::printable(*document.error)
              << (resumable ? "; the same command with --resume finishes it\n" : "\n");
  }
  const bool stdout_taken = out_name == "-" || arguments.text("jsonl") == "-";
  (stdout_taken ? std::cerr : std::cout)
      << measuring.render(results::Report(sources)) << std::flush;
  if (!out.rewritable()) out.write(results::to_json_text(document));
  return stopped ? *stopped : exit_status_of(document, measuring.choice);
}

}  // namespace

Command measuring_command(const std::string& name, const std::string& help, std::vector<Flag> flags,
                          const PrepareMeasuring& prepare) {
  flags.insert(flags.end(),
               {{"label", "TEXT", "Names this run in reports, such as a commit"},
                {"out", "FILE", "Write the results as JSON; - is standard output"},
                {"dry-run", "", "Show the plan, and start nothing", Flag::Kind::Switch}});
  for (const Flag& flag : host_flags()) flags.push_back(flag);
  return {name, help, flags, [prepare](Arguments arguments) {
            const Cluster cluster = read_cluster(arguments);
            const Measuring measuring = prepare(arguments, default_counts(cluster));
            Runner runner(read_host_flags(arguments, cluster));
            return measure_and_report(arguments, measuring, runner);
          }};
}

}  // namespace psbench::bench
