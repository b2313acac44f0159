#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <iostream>

#include "psbench/base/dates.h"
#include "psbench/base/errors.h"
#include "psbench/base/output_file.h"
#include "psbench/bench/cli/measuring.h"
#include "psbench/bench/import/import.h"
#include "psbench/results/format/file.h"
#include "psbench/results/report/text.h"

namespace psbench::bench {
namespace {

std::optional<std::string> given_date(const Arguments& arguments) {
  const auto text = arguments.text("date");
  if (!text) return std::nullopt;
  if (const auto seconds = parse_date(*text)) return format_date(*seconds);
  throw UsageError(fmt::format(
      "--date cannot be '{}': use 2026-03-01, 2026-03-01T12:00:00+01:00, or seconds since 1970",
      *text));
}

// A pipe is being written now.
std::string last_written(const std::vector<std::string>& files) {
  std::time_t latest = 0;
  for (const std::string& file : files) {
    struct stat status{};
    const bool is_file =
        file != "-" && ::stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode);
    latest = std::max(latest, is_file ? status.st_mtime : std::time(nullptr));
  }
  return format_date(latest);
}

// Standard output may be carrying the result file, so this goes to standard error.
void describe(const results::Document& document, const std::string& dated_by) {
  results::Remarks remarks;
  std::map<std::string, std::size_t> counts;
  for (const results::Case& each : document.cases) {
    ++counts[fmt::format("{} ({})", each.source.value_or("psbench"), results::verified_text(each))];
    if (each.reason) remarks.add(each.name, results::outcome_text(each));
    for (const std::string& note : each.notes) remarks.add("", note);
  }
  std::string tally;
  for (const auto& [kind, count] : counts)
    tally += fmt::format("{}{} case{} of {}", tally.empty() ? "" : ", ", count,
                         count == 1 ? "" : "s", kind);
  std::cerr << results::printable(
                   fmt::format("imported {}, dated {}{}", tally, document.context.date, dated_by))
            << "\n";
  for (const std::string& line : remarks.lines()) std::cerr << results::printable(line) << "\n";
}

int import_logs(const Arguments& arguments) {
  const std::vector<std::string> files = arguments.all("logs");
  if (files.empty())
    throw UsageError("name the logs, as in `psbench import run.log --out run.json`");
  const std::optional<std::string> date = given_date(arguments);
  OutputFile out(arguments.output_apart_from(files));
  results::Document document = read_results(files);
  if (document.error && document.cases.empty())
    throw FileError(fmt::format("{} has no cases: {}", files.front(), *document.error));
  results::Context& context = document.context;
  const bool undated = !date && context.date.empty();
  context.date = undated ? last_written(files) : date.value_or(context.date);
  if (arguments.has("label")) context.label = arguments.text("label");
  if (context.psbench.empty()) context.psbench = make_context(arguments).psbench;
  out.write(results::to_json_text(document));
  describe(document, undated ? " by the log's modification time" : "");
  const auto has = [&](const char* status) {
    return std::ranges::count(document.cases, status, &results::Case::status) > 0;
  };
  return has(results::status::kFailed) || !has(results::status::kOk) ? kExitFailed : kExitOk;
}

}  // namespace

Command import_command() {
  return {
      "import",
      "Make a result file of other benchmarks' logs",
      {{"logs", "LOG",
        fmt::format(
            "The output of {}. The same case in several becomes repetitions; - is standard input",
            kImportedTools),
        Flag::Kind::Positional},
       {"out", "FILE", "Write to this file instead of standard output"},
       {"date", "DATE",
        "When it ran, as in 2026-03-01T12:00Z (default: the log's own date, or its modification "
        "time)"},
       {"label", "TEXT", "A name for the run, such as a commit"}},
      import_logs};
}

}  // namespace psbench::bench
