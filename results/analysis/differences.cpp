#include <fmt/format.h>

#include <set>

#include "psbench/results/analysis/comparison.h"
#include "psbench/results/analysis/warnings.h"
#include "psbench/results/format/released.h"

namespace psbench::results {
namespace {

Facts traits_of(const std::vector<Host>& hosts) {
  Facts traits{{"the number of hosts", std::to_string(hosts.size())}};
  for (const Host& host : hosts) {
    Facts own{{"host name", host.name},
              {"CPU", host.cpu},
              {"kernel", host.kernel},
              {"cores", std::to_string(host.cores)}};
    own.insert(host.settings.begin(), host.settings.end());
    own.insert(host.libraries.begin(), host.libraries.end());
    for (const auto& [key, value] : own) traits[key] += (traits[key].empty() ? "" : ", ") + value;
  }
  return traits;
}

Facts traits_of(const Case& measured, const Case& other, bool sized) {
  // Another tool's parameters are all in the case's name.
  if (measured.source || other.source) {
    Facts traits = measured.source_facts.value_or(Facts{});
    traits["the tool"] = measured.source.value_or("psbench");
    traits["verified"] = measured.verified ? "yes" : "no";
    return traits;
  }
  Facts traits{{"emulated", measured.emulated.value_or("no")},
               {"tunnelled", measured.tunnelled.value_or(false) ? "yes" : "no"},
               {"chunk_bytes", std::to_string(measured.chunk_bytes)}};
  for (const auto& [key, value] : measured.params.texts()) {
    // The other file may come from a release that lacks this parameter, which is not a difference.
    if (other.params.has(key)) traits["--" + key] = value;
  }
  traits["the MB in an operation"] = fmt::format("{}", operation_mb(measured));
  if (measured.algorithm && other.algorithm) traits["the algorithm"] = *measured.algorithm;
  if (measured.matrix_checksum) traits["the checksum of --matrix"] = *measured.matrix_checksum;
  if (measured.step) traits["the checksum of the schedule"] = measured.step->checksum;
  if (sized) traits.erase("--iters");
  for (const char* only_for_the_report : {"--link_rate", "--step_time"})
    traits.erase(only_for_the_report);
  traits.erase("--verify");  // method_differences() warns about this flag.
  for (const TaskRecord& task : measured.tasks)
    traits.insert(task.in_force.begin(), task.in_force.end());
  for (const std::string& key : fact_keys_of(measured).varying) traits.erase(key);
  return traits;
}

// A case's `timing` has two parts, as in "auto+barrier".
struct TimingMethod {
  explicit TimingMethod(const CaseInRun& run) {
    const std::string timing = effective_timing(*run.measured, *run.context);
    length = timing.substr(0, timing.find('+'));
    start = timing.substr(length.size());
    const auto seconds = run.context->sweep.find("min_time");
    if (length == "min-time" && seconds != run.context->sweep.end())
      length += "=" + seconds->second;
  }

  // Whether psbench chose the number of iterations, which then differs from run to run.
  [[nodiscard]] bool chooses_iterations() const { return length != "iters"; }

  std::string length;
  std::string start;
};

}  // namespace

std::vector<Warning> method_differences(const CaseInRun& before, const CaseInRun& after) {
  std::vector<Warning> warnings;
  if (before.measured->source || after.measured->source) return warnings;
  const auto warn = [&](const char* kind, const char* what, const std::string& from,
                        const std::string& to) {
    warnings.push_back({kind, fmt::format("The runs were {} differently: '{}' became '{}'. That "
                                          "alone can change the figure.",
                                          what, from, to)});
  };
  if (before.measured->verification != after.measured->verification) {
    warn(warning::kVerificationDiffers, "verified", "--verify " + before.measured->verification,
         "--verify " + after.measured->verification);
  }
  const TimingMethod from(before);
  const TimingMethod to(after);
  // Two methods that arrived at the same number of iterations timed the same thing.
  const bool same_length =
      from.length == to.length || before.measured->params.iters() == after.measured->params.iters();
  if (!same_length || from.start != to.start)
    warn(warning::kTimingDiffers, "timed", from.length + from.start, to.length + to.start);
  return warnings;
}

std::vector<std::string> differences_between(const Document& baseline, const Document& candidate) {
  std::vector<std::string> warnings;
  std::set<std::string> mentioned;
  const auto note = [&](Facts before, Facts after) {
    for (const auto& [key, value] : after) before.try_emplace(key);
    for (const auto& [key, value] : before) {
      if (after[key] != value && mentioned.insert(key).second) {
        warnings.push_back(fmt::format("{} differs: '{}' became '{}'", key, value, after[key]));
      }
    }
  };
  if (!baseline.context.hosts.empty() && !candidate.context.hosts.empty()) {
    note(traits_of(baseline.context.hosts), traits_of(candidate.context.hosts));
  }
  const auto old_cases = index_cases(baseline);
  for (const Case& next : candidate.cases) {
    const auto base = old_cases.find(next.name);
    if (base == old_cases.end() || base->second->status != status::kOk ||
        next.status != status::kOk)
      continue;
    const bool sized = TimingMethod({base->second, &baseline.context}).chooses_iterations() ||
                       TimingMethod({&next, &candidate.context}).chooses_iterations();
    note(traits_of(*base->second, next, sized), traits_of(next, *base->second, sized));
    if (next.emulated && mentioned.insert(*next.emulated).second)
      warnings.push_back("EMULATED: " + *next.emulated);
  }
  for (const std::string& each : library_differences(baseline, candidate)) warnings.push_back(each);
  return warnings;
}

}  // namespace psbench::results
