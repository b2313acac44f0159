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
#include "psbench/bench/system/interrupt.h"
#include "psbench/results/error.h"
#include "psbench/results/file.h"
#include "psbench/results/output_file.h"
#include "psbench/results/report/escape.h"

namespace psbench::bench {
namespace {

namespace status = results::status;

// A scheduler may give other hosts this time. One median must not mix the two sets.
void restart_moved_cases(const results::Document& now, results::Document& earlier) {
  const auto same_host = [](const auto& a, const auto& b) { return a.host == b.host; };
  for (std::size_t i = 0; i < now.cases.size(); ++i) {
    const std::vector<results::Task>& tasks = now.cases[i].tasks;
    results::Case& old = earlier.cases[i];
    if (old.status == status::kPlanned &&
        !std::equal(tasks.begin(), tasks.end(), old.tasks.begin(), old.tasks.end(), same_host)) {
      old = now.cases[i];
    }
  }
  std::vector<results::Host>& known = earlier.context.hosts;
  for (const results::Host& host : now.context.hosts) {
    if (std::none_of(known.begin(), known.end(), [&](auto& old) { return old.name == host.name; }))
      known.push_back(host);
  }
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
  const results::Context& now = document.context;
  const auto has_its_like = [&](const results::Host& host) {
    return std::any_of(earlier.context.hosts.begin(), earlier.context.hosts.end(),
                       [&](const results::Host& old) {
                         return old.cpu == host.cpu && old.cores == host.cores &&
                                old.kernel == host.kernel && old.interface == host.interface;
                       });
  };
  if (earlier.context.psbench != now.psbench || earlier.context.launcher != now.launcher ||
      !std::all_of(now.hosts.begin(), now.hosts.end(), has_its_like)) {
    refuse("it was measured on another machine or network, or by another version");
  }
  if (now.launcher) restart_moved_cases(document, earlier);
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
