#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

#include <algorithm>
#include "psbench/base/errors.h"
#include "psbench/base/output_file.h"
#include "psbench/bench/cli/command.h"
#include "psbench/bench/system/redact.h"
#include "psbench/results/analysis/summary.h"
#include "psbench/results/report/check_formats.h"
#include "psbench/results/report/report.h"

namespace psbench::bench {
namespace {

std::vector<std::string> format_names() {
  std::vector<std::string> names;
  for (const results::Format& format : results::formats()) names.push_back(format.name);
  return names;
}

int write_report(const Arguments& arguments) {
  const std::vector<std::string> files = arguments.all("files");
  if (files.empty()) throw UsageError("name the result files, as in `psbench report results.json`");
  OutputFile out(arguments.output_apart_from(files));
  std::vector<results::Source> sources;
  for (const std::string& file : files) {
    results::Document document = results::read_document(file);
    // Files up to 0.3.0 hold the command line as it was typed.
    document.context.command = command_line_without_secrets(document.context.command);
    std::string label = document.context.label.value_or(std::filesystem::path(file).stem());
    sources.push_back({std::move(label), std::move(document)});
  }
  const auto is_check = [](const results::Source& each) { return each.document.check.has_value(); };
  if (std::none_of(sources.begin(), sources.end(), is_check)) {
    out.write(
        results::formats().at(arguments.format(format_names())).render(results::Report(sources)));
  } else if (sources.size() == 1) {
    out.write(
        results::render_check(sources.front().document,
                              results::kCheckFormats.at(arguments.format(results::kCheckFormats))));
  } else {
    throw UsageError("the file of a check cannot be merged with others; name it alone");
  }
  return kExitOk;
}

}  // namespace

Command report_command() {
  return {
      "report",
      "Show result files as a table, a page or an export",
      {{"files", "FILE", "Result files, which are merged", Flag::Kind::Positional},
       {"format", "NAME",
        fmt::format("{} (default: by --out's ending, or table)", fmt::join(format_names(), ", "))},
       {"out", "FILE", "Write there, and not to standard output"}},
      write_report};
}

}  // namespace psbench::bench
