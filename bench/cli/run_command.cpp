// run, sweep and reproduce differ only in how they choose their cases and show them.
#include <fmt/format.h>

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

results::Page details_or_table(const results::Report& report) {
  return report.all().size() == 1 ? details_page(*report.all().front()->result) : page_of(report);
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
  Measuring measuring = read_sampling_flags(
      arguments,
      trace_file ? read_one_case(arguments, counts) : read_case_flags(arguments, false, counts),
      false);
  measuring.page = details_or_table;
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
  return read_sampling_flags(arguments, std::move(choice), !arguments.has("no-ceilings"));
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
  flags.push_back({"trace", "FILE", "Write a Chrome or Perfetto timeline of one more launch"});
  flags.push_back({"trace-steps", "RANGE", "The steps to trace, counted from 0 (0-2)"});
  return measuring_command("run", "Measure one case", flags, prepare_run);
}

Command sweep_command() {
  std::vector<Flag> flags = case_flags(true);
  flags.push_back(
      {"no-ceilings", "", "Skip measuring what each case could reach at best", Flag::Kind::Switch});
  return measuring_command(
      "sweep", "Measure every combination of lists (1,2,4) and ranges (1..16), or a YAML file",
      with_sampling_flags(flags), prepare_sweep);
}

Command reproduce_command() {
  std::vector<Flag> flags = case_flags(false);
  std::erase_if(flags, [](const Flag& flag) {
    return flag.group == help_group::kWorkload || flag.group == help_group::kTraining;
  });
  flags.front().help = "A list of transports (all)";
  flags.push_back({"with", "FILE", "Add another program's results, such as TensorFlow's",
                   Flag::Kind::Repeated});
  return measuring_command("reproduce",
                           "Repeat the original benchmark's experiments, beside its figures",
                           with_sampling_flags(flags), prepare_reproduction);
}

}  // namespace psbench::bench
