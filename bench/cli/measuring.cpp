#include "psbench/bench/cli/measuring.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>

#include "psbench/base/dates.h"
#include "psbench/base/errors.h"
#include "psbench/base/interrupt.h"
#include "psbench/base/output_file.h"
#include "psbench/bench/cli/attempts.h"
#include "psbench/bench/cli/help.h"
#include "psbench/bench/cli/host_flags.h"
#include "psbench/bench/machine/host.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/study/result_store.h"
#include "psbench/bench/study/resume.h"
#include "psbench/bench/system/redact.h"
#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/escape.h"

namespace psbench::bench {
namespace {

namespace status = results::status;

int exit_status_of(const results::Document& document, const CaseChoice& choice) {
  std::set<std::string> unavailable;
  bool failed = false;
  for (const results::Case& each : document.cases) {
    failed = failed || each.status == status::kFailed;
    if (each.status == status::kSkipped &&
        !choice.optional_transports.contains(each.params.transport()))
      unavailable.insert(each.reason.value_or(""));
  }
  for (const std::string& reason : unavailable) std::cerr << "psbench: " << reason << "\n";
  if (failed) return kExitFailed;
  return unavailable.empty() ? kExitOk : kExitUnavailable;
}

void plan_cases(Runner& runner, const Measuring& measuring, results::Document& document) {
  document.context.hosts = runner.hosts();
  document.cases.clear();
  for (const CaseSpec& spec : measuring.choice.cases)
    runner.plan(spec, document.cases.emplace_back(case_of(spec)));
  document.cases.insert(document.cases.end(), measuring.imported.begin(), measuring.imported.end());
}

// Refuses to write any file over one that is read, or over another.
void check_outputs(const Arguments& arguments, const CaseChoice& choice) {
  std::set<std::string> models;
  std::vector<CaseSpec> specs = choice.cases;
  for (const CaseSpec& spec : choice.cases) {
    if (spec.background) specs.push_back(*spec.background);
  }
  for (const CaseSpec& spec : specs) models.insert(spec.model);
  std::vector<std::string> taken(models.begin(), models.end());
  for (const std::string& name : models) {
    if (name.empty()) continue;
    for (const std::string& file : find_model(name).files) taken.push_back(file);
  }
  std::set<std::string> inputs;
  for (const CaseSpec& spec : specs) {
    if (!spec.matrix.empty()) inputs.insert(spec.matrix);
    if (spec.job) inputs.insert(spec.job->files.begin(), spec.job->files.end());
  }
  taken.insert(taken.end(), inputs.begin(), inputs.end());
  for (const char* flag : {"with", "file", "hosts", "cluster", "topology"}) {
    for (const std::string& file : arguments.all(flag)) taken.push_back(file);
  }
  std::set<std::filesystem::path> outputs;
  for (const char* flag : {"out", "trace", "jsonl", "save-schedule"}) {
    if (!arguments.has(flag)) continue;
    const std::string name = arguments.output_apart_from(taken, flag);
    OutputFile(name).claim();
    std::error_code unknown;
    if (!outputs.insert(weakly_canonical(std::filesystem::absolute(name), unknown)).second)
      throw UsageError(
          fmt::format("--{} and another output both name '{}'; change one", flag, name));
  }
}

void check_out_suits(const Arguments& arguments, ResultStore& store) {
  if (arguments.has("resume") && !store.resumable())
    throw UsageError("--resume needs --out, with the file of the interrupted sweep");
  if (!arguments.has("dry-run") || arguments.has("resume")) return;
  if (store.holds_measurements()) {
    throw UsageError(
        fmt::format("a dry run would replace the measurements in {}; choose another --out",
                    arguments.text("out").value_or("")));
  }
  store.allow_replacing();
}

void save_schedule(const Arguments& arguments, const CaseChoice& choice) {
  const auto name = arguments.text("save-schedule");
  if (!name) return;
  const JobSchedule* job = choice.cases.front().job.get();
  if (job == nullptr)
    throw UsageError("--save-schedule needs a job; add --replay, or --strategy train, moe or kv");
  if (std::ranges::any_of(choice.cases,
                          [&](const CaseSpec& spec) { return spec.job.get() != job; }))
    throw UsageError(
        "--save-schedule writes one schedule, and the cases have several; save each alone");
  std::string text;
  for (const std::string& note : job->notes) text += "# " + results::printable(note) + "\n";
  OutputFile(*name).write(text + job->schedule.text());
}

// Returns the exit status, if the run as a whole was stopped.
std::optional<int> conduct(const Arguments& arguments, const Measuring& measuring, Runner& runner,
                           ResultStore& store, results::Document& document) {
  const auto stop = [&](const std::exception& error, int exit_status) {
    document.error = error.what();
    return exit_status;
  };
  const bool dry = arguments.has("dry-run");
  const bool resumes = arguments.has("resume") && store.spares_old_file();
  try {
    store.save(document);  // Saving at once claims a new file.
    if (runner.settings().launcher && !dry) {
      runner.start();
      plan_cases(runner, measuring, document);  // What fits the hosts is known only now.
    }
    if (resumes) {
      resume(arguments.text("out").value_or(""), document);
      store.allow_replacing();
    }
    if (resumes || runner.settings().launcher) store.save(document);
    if (dry) return std::nullopt;
    measuring.conduct(runner, measuring.choice.cases, document,
                      [&](const results::Case& changed) { store.note_change(document, changed); });
  } catch (const Interrupted& error) {
    return stop(error, kExitInterrupted);
  } catch (const LaunchFailure& error) {
    return stop(error, kExitFailed);
  } catch (const WriteError& error) {
    return stop(error, kExitFailed);
  } catch (const std::exception& error) {
    // With nothing measured, it is the command's own error.
    if (store.spares_old_file() || !store.has_changed()) throw;
    return stop(error, kExitFailed);
  }
  return std::nullopt;
}

// Whichever output fails, the other still gets the figures.
void save_and_show(const Arguments& arguments, const Measuring& measuring, ResultStore& store,
                   std::vector<results::Source>& sources) {
  results::Document& document = sources.front().document;
  for (results::Case& each : document.cases) results::add_warnings(each, document.context);
  Attempts attempt;
  // A file comes first, in case nobody is left to read what follows.
  if (store.resumable()) attempt([&] { store.close(document); });
  if (document.error) {
    const bool resumable = store.resumable() && store.has_changed() && !store.spares_old_file() &&
                           measuring.method.contains("repetitions");
    std::cerr << "psbench: " << results::printable(*document.error)
              << (resumable ? "; the same command with --resume finishes it\n" : "\n");
  }
  if (store.spares_old_file()) {
    std::cerr << results::printable(fmt::format("psbench: nothing was measured, so {} is unchanged",
                                                arguments.text("out").value_or("")))
              << "\n";
  }
  const std::string shown = render_text(measuring.page(results::Report(sources)));
  if (arguments.text("out") == "-" || arguments.text("jsonl") == "-" ||
      arguments.text("save-schedule") == "-") {
    std::cerr << shown;
  } else {
    attempt([&] { print(shown); });
  }
  if (!store.resumable() && arguments.has("out")) attempt([&] { store.close(document); });
  attempt.rethrow_first_failure();
}

int measure_and_report(const Arguments& arguments, const Measuring& measuring, Runner& runner) {
  std::vector<results::Source> sources{{.document = {.context = make_context(arguments)}}};
  results::Document& document = sources.front().document;
  document.context.sweep = measuring.method;
  document.context.launcher = runner.settings().launcher;
  plan_cases(runner, measuring, document);
  if (const auto status = serve_if_follower(arguments)) return *status;

  check_outputs(arguments, measuring.choice);
  ResultStore store(arguments.text("out").value_or("/dev/null"));
  check_out_suits(arguments, store);
  save_schedule(arguments, measuring.choice);
  catch_interrupts();
  const std::optional<int> stopped = conduct(arguments, measuring, runner, store, document);
  save_and_show(arguments, measuring, store, sources);
  return stopped ? *stopped : exit_status_of(document, measuring.choice);
}

}  // namespace

results::Context make_context(const Arguments& arguments) {
  return {.psbench = psbench_version(),
          .date = format_date(std::time(nullptr)),
          .label = arguments.text("label"),
          .command = command_line_without_secrets(arguments.command_line)};
}

Command measuring_command(const std::string& name, const std::string& help, std::vector<Flag> flags,
                          const PrepareMeasuring& prepare) {
  flags.insert(flags.end(),
               {{"label", "TEXT", "Names this run in reports, such as a commit"},
                {"out", "FILE", "Write the results as JSON; - is standard output"},
                {"dry-run", "", "Show the plan, and measure nothing", Flag::Kind::Switch},
                {"topology", "FILE", "With --dry-run: plan for the machine in this hwloc XML"}});
  if (std::ranges::count(flags, help_group::kJobs, &Flag::group) > 0) {
    flags.push_back({"save-schedule", "FILE", "Write the job's schedule, which --replay reads",
                     Flag::Kind::Value, help_group::kJobs});
  }
  for (const Flag& flag : in_group(help_group::kHosts, host_flags())) flags.push_back(flag);
  return {name, help, flags, [prepare](Arguments arguments) {
            const Cluster cluster = read_cluster(arguments);
            if (const auto status = serve_before_reading_cases(arguments)) return *status;
            const Measuring measuring = prepare(arguments, default_counts(cluster));
            Runner runner(read_host_flags(arguments, cluster));
            return measure_and_report(arguments, measuring, runner);
          }};
}

}  // namespace psbench::bench
