#include "psbench/bench/cli/verdict.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/erase.hpp>
#include <iostream>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"

namespace psbench::bench {

Flag format_flag(const std::vector<std::string>& formats, const char* fallback) {
  return {
      "format", "NAME",
      fmt::format("{} (default: by --out's ending, or {})", fmt::join(formats, ", "), fallback)};
}

std::vector<Flag> criteria_flags(const std::vector<std::string>& formats) {
  return {{"metric", "NAME",
           "What to compare: rate (default); mean, p50, p99 or p999 for latency; or cpu for CPU "
           "seconds per GB"},
          {"threshold", "PERCENT", "A smaller change does not count (5%)"},
          format_flag(formats),
          {"out", "FILE", "Write there too; may be repeated. - puts JSON on standard output",
           Flag::Kind::Repeated}};
}

std::vector<Flag> verdict_flags() {
  std::vector<Flag> flags = criteria_flags(results::format_names<results::ComparisonReport>());
  flags.push_back({"strict", "", "Exit 3 for an inconclusive case too", Flag::Kind::Switch});
  return flags;
}

results::Criteria read_criteria(const Arguments& arguments) {
  const std::string name =
      boost::erase_all_copy(lower_case(arguments.text("metric").value_or("rate")), ".");
  for (const results::Metric& metric : results::metrics()) {
    if (metric.name == name)
      return {.metric = metric,
              .threshold = arguments.share("threshold", results::Criteria().threshold)};
  }
  throw UsageError(fmt::format("--metric cannot be '{}': use rate, mean, p50, p99, p999 or cpu",
                               arguments.text("metric").value_or("")));
}

Outputs::Outputs(const Arguments& arguments, const std::vector<std::string>& formats,
                 const std::vector<std::string>& inputs) {
  const std::vector<std::string> names = arguments.all("out");
  for (const std::string& name : names) {
    Arguments one = arguments;
    one.given["out"] = {name};
    if (name == "-") one.given.try_emplace("format", std::vector<std::string>{"json"});
    files_.emplace_back(OutputFile(one.output_apart_from(inputs)), formats[one.format(formats)]);
  }
  if (std::find(names.begin(), names.end(), "-") == names.end()) {
    files_.emplace(files_.begin(), OutputFile("-"),
                   formats[names.empty() ? arguments.format(formats) : 0]);
  }
}

void Outputs::write(const std::function<std::string(const std::string& format)>& render) {
  for (auto& [file, format] : files_) file.write(render(format));
}

int report_verdict(results::ComparisonReport report, const Arguments& arguments, Outputs& outputs) {
  namespace verdict = results::verdict;
  const results::Comparison& comparison = report.comparison;
  report.strict = arguments.has("strict");
  outputs.write([&](const std::string& format) { return results::render(report, format); });
  if (std::any_of(comparison.cases.begin(), comparison.cases.end(),
                  [](const auto& each) { return results::fails_as_regression(each, false); })) {
    return kExitRegression;
  }
  if (std::none_of(comparison.cases.begin(), comparison.cases.end(),
                   [](const auto& each) { return each.change.has_value(); })) {
    std::cerr << "psbench: no case has a figure on both sides, so nothing was compared\n";
    return kExitFailed;
  }
  if (comparison.count(verdict::kFailed) + comparison.count(verdict::kMissing) > 0)
    return kExitFailed;
  return report.strict && comparison.count(verdict::kInconclusive) > 0 ? kExitRegression : kExitOk;
}

}  // namespace psbench::bench
