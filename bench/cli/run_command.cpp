// run, sweep and reproduce differ only in how they choose their cases and show them.
#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/base/output_file.h"
#include "psbench/base/text.h"
#include "psbench/base/units.h"
#include "psbench/bench/cli/sampling_flags.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/study/trace.h"
#include "psbench/results/analysis/summary.h"
#include "psbench/results/report/text.h"

namespace psbench::bench {
namespace {

// A run against a server lasts ten seconds, as with iperf3, unless something else sets its length.
void imply_duration(Arguments& arguments) {
  const auto has_any = [&](std::initializer_list<const char*> flags) {
    return std::ranges::any_of(flags, [&](const char* flag) { return arguments.has(flag); });
  };
  if (arguments.has("connect") && !has_any({"duration", "iters", "min-time", "trace"}))
    arguments.given["duration"] = {"10"};
  if (arguments.has("duration")) {
    arguments.given.try_emplace("interval", std::vector<std::string>{"1"});
  } else if (arguments.has("interval")) {
    throw UsageError("--interval needs --duration");
  }
  if (arguments.has("trace") && has_any({"duration", "background"}))
    throw UsageError(
        "--trace adds a launch of fixed length, with no other traffic; drop --duration and "
        "--background");
}

StepRange traced_steps(const Arguments& arguments, std::uint64_t iters) {
  const auto given = arguments.text("trace-steps");
  if (!given) return {0, 3};
  const std::vector<std::string> ends = split_trimmed(*given, '-');
  const auto first = parse_count(ends.front());
  const auto last = parse_count(ends.back());
  if (ends.size() <= 2 && first && last && *first <= *last && *last < iters)
    return {*first, *last - *first + 1};
  throw UsageError(fmt::format("--trace-steps cannot be '{}': use a step or a range within 0-{}",
                               *given, iters - 1));
}

// Tracing gets a launch of its own, so that it never affects the figures.
void trace(Runner& runner, CaseSpec spec, results::Case measured, StepRange steps,
           OutputFile& file) {
  if (measured.status != results::status::kOk) return;
  spec.iters = measured.params.iters();  // They may have been chosen by trials.
  spec.iters_fixed = true;
  runner.deploy(spec, measured, [&](Coordinator& coordinator, Deployment deployment) {
    deployment.job.workload.traced = steps;
    const TraceFile traced =
        make_trace_file(deployment.job.workload, coordinator.run(deployment).reports);
    file.write(traced.text);
    if (traced.dropped > 0) {
      std::cerr << fmt::format(
          "psbench: the trace is full, and lacks its last {} events; trace fewer steps\n",
          traced.dropped);
    }
  });
  if (measured.reason) throw LaunchFailure("the traced launch failed: " + *measured.reason);
}

Measuring prepare_run(Arguments& arguments, const TaskCounts& counts) {
  const auto trace_file = arguments.text("trace");
  if (!trace_file && arguments.has("trace-steps")) throw UsageError("--trace-steps needs --trace");
  if (trace_file == "-") throw UsageError("--trace needs a file; standard output has the results");
  imply_duration(arguments);
  Measuring measuring = read_sampling_flags(
      arguments,
      trace_file ? read_one_case(arguments, counts) : read_case_flags(arguments, false, counts),
      false);
  const auto verbosity =
      arguments.has("verbose") ? results::Verbosity::Full : results::Verbosity::Brief;
  measuring.page = [verbosity](const results::Report& report) {
    return report.all().size() == 1 ? details_page(*report.all().front()->result, verbosity)
                                    : page_of(report);
  };
  if (!trace_file) return measuring;
  measuring.conduct = [sampling = measuring.conduct, name = *trace_file,
                       steps = traced_steps(arguments, measuring.choice.cases.front().iters)](
                          Runner& runner, const auto& specs, results::Document& document,
                          const auto& changed) {
    OutputFile file(name);
    file.claim();
    sampling(runner, specs, document, changed);
    trace(runner, specs.front(), document.cases.front(), steps, file);
  };
  return measuring;
}

Measuring prepare_sweep(Arguments& arguments, const TaskCounts& counts) {
  CaseChoice choice = read_case_flags(arguments, true, counts);
  Measuring measuring =
      read_sampling_flags(arguments, std::move(choice), !arguments.has("no-ceilings"));
  const std::optional<double> bound = arguments.latency("max-latency");
  if (!bound) return measuring;
  if (std::ranges::none_of(measuring.choice.cases,
                           [](const CaseSpec& spec) { return spec.rate.has_value(); }))
    throw UsageError("--max-latency chooses among rates; add such as --rate 1k..64k");
  measuring.method[results::kMaxLatencyKey] = fmt::format("{}", *bound);
  return measuring;
}

// The experiments fix the counts, whatever the cluster's roles.
Measuring prepare_reproduction(Arguments& arguments, const TaskCounts& /*counts*/) {
  Measuring measuring = read_sampling_flags(arguments, {}, false);
  measuring.page = results::reproduction_page;
  Arguments experiment = arguments;
  experiment.given.try_emplace("transport", std::vector<std::string>{"all"});
  for (const auto& [ps, megabytes] : {std::pair("1..16", "128"), {"1", "1024"}}) {
    experiment.given["ps"] = {ps};
    experiment.given["data-mb"] = {megabytes};
    const CaseChoice choice = read_case_flags(experiment, true);
    measuring.choice.optional_transports = choice.optional_transports;
    measuring.choice.cases.insert(measuring.choice.cases.end(), choice.cases.begin(),
                                  choice.cases.end());
  }
  std::set<std::string> names;
  for (const CaseSpec& spec : measuring.choice.cases) names.insert(case_of(spec).name);
  for (const std::string& file : arguments.all("with")) {
    for (const results::Case& imported_case : results::read_document(file).cases) {
      if (imported_case.status != results::status::kOk) continue;
      if (!names.insert(imported_case.name).second) {
        throw UsageError(
            fmt::format("{} has {} too; to compare runs, use `psbench report --format original`",
                        file, imported_case.name));
      }
      measuring.imported.push_back(imported_case);
    }
  }
  return measuring;
}

}  // namespace

Command run_command() {
  std::vector<Flag> flags = with_sampling_flags(case_flags(false));
  flags.push_back({"interval", "TIME", "With --duration: how often to print the rate (1 s)"});
  flags.push_back({"trace", "FILE", "Write a Chrome or Perfetto timeline of one more launch"});
  flags.push_back({"trace-steps", "RANGE", "The operations to trace, counted from 0 (0-2)"});
  return measuring_command("run", "Measure one case", flags, prepare_run);
}

Command sweep_command() {
  std::vector<Flag> flags = case_flags(true);
  flags.push_back({"no-ceilings", "",
                   "Skip the extra runs that measure an upper bound on each case's rate",
                   Flag::Kind::Switch});
  flags.push_back({"max-latency", "TIME", "Name the highest --rate whose p99 stays under this",
                   Flag::Kind::Value, help_group::kLoad});
  return measuring_command(
      "sweep", "Measure every combination of lists (1,2,4) and ranges (1..16), or a YAML file",
      with_sampling_flags(flags), prepare_sweep);
}

Command reproduce_command() {
  std::vector<Flag> flags = case_flags(false);
  std::erase_if(flags, [](const Flag& flag) {
    return flag.group == help_group::kWorkload || flag.group == help_group::kTraining ||
           flag.group == help_group::kLoad || flag.group == help_group::kJobs;
  });
  flags.front().help = "A list of transports (all)";
  flags.push_back({"with", "FILE", "Add another program's results, such as TensorFlow's",
                   Flag::Kind::Repeated});
  flags = with_sampling_flags(flags);
  std::erase_if(flags, [](const Flag& flag) { return flag.name == "duration"; });
  return measuring_command("reproduce",
                           "Repeat the original benchmark's experiments, beside its figures", flags,
                           prepare_reproduction);
}

}  // namespace psbench::bench
