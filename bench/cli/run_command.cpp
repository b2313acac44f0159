// run, sweep and reproduce, which differ in how they choose their cases and show them.
#include <fmt/format.h>

#include <set>

#include "psbench/bench/cli/campaign_flags.h"
#include "psbench/bench/error.h"
#include "psbench/results/file.h"
#include "psbench/results/report/text.h"

namespace psbench::bench {
namespace {

std::string details_or_table(const results::Report& report) {
  return report.entries().size() == 1 ? results::case_details(*report.entries().front().result)
                                      : results::render_table(report);
}

Measuring prepare_run(Arguments& arguments, const Grid& defaults) {
  Measuring measuring =
      read_campaign_flags(arguments, read_case_flags(arguments, false, defaults), false);
  measuring.render = details_or_table;
  return measuring;
}

Measuring prepare_sweep(Arguments& arguments, const Grid& defaults) {
  CaseChoice choice = read_case_flags(arguments, true, defaults);
  return read_campaign_flags(arguments, std::move(choice), !arguments.has("no-ceilings"));
}

// The experiments fix the counts, whatever the cluster's roles.
Measuring prepare_reproduction(Arguments& arguments, const Grid& /*defaults*/) {
  Measuring measuring = read_campaign_flags(arguments, {}, false);
  measuring.render = results::render_reproduction;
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
  for (const results::Params& params : measuring.choice.cases)
    names.insert(results::case_name(params));
  for (const std::string& file : arguments.all("with")) {
    for (const results::Case& guest : results::read_document(file).cases) {
      if (guest.status != results::status::kOk) continue;
      if (!names.insert(guest.name).second) {
        throw UsageError(
            fmt::format("{} has {} too; to compare runs, use `psbench report --format original`",
                        file, guest.name));
      }
      measuring.guests.push_back(guest);
    }
  }
  return measuring;
}

}  // namespace

Command run_command() {
  return measuring_command("run", "Measure one case", with_campaign_flags(case_flags(false)),
                           prepare_run);
}

Command sweep_command() {
  std::vector<Flag> flags = case_flags(true);
  flags.push_back(
      {"no-ceilings", "", "Skip measuring what each case could reach at best", Flag::Kind::Switch});
  return measuring_command(
      "sweep", "Measure every combination of lists (1,2,4) and ranges (1..16), or a YAML file",
      with_campaign_flags(flags), prepare_sweep);
}

Command reproduce_command() {
  std::vector<Flag> flags = case_flags(false);
  const std::set<std::string> fixed{"strategy", "ps", "workers", "data-mb", "op"};
  std::erase_if(flags, [&](const Flag& flag) { return fixed.contains(flag.name); });
  flags.front().help = "A list of transports (all)";
  flags.push_back({"with", "FILE", "Add another program's results, such as TensorFlow's",
                   Flag::Kind::Repeated});
  return measuring_command("reproduce",
                           "Repeat the original benchmark's experiments, beside its figures",
                           with_campaign_flags(flags), prepare_reproduction);
}

}  // namespace psbench::bench
