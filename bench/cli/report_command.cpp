#include <algorithm>
#include <filesystem>

#include "psbench/base/errors.h"
#include "psbench/bench/cli/verdict.h"
#include "psbench/bench/import/import.h"
#include "psbench/bench/system/redact.h"

namespace psbench::bench {
namespace {

template <class Subject>
std::string in_chosen_format(const Subject& subject, const Arguments& arguments) {
  const std::vector<std::string> names = results::format_names<Subject>();
  return results::render(subject, names.at(arguments.format(names)));
}

int write_report(const Arguments& arguments) {
  const std::vector<std::string> files = arguments.all("files");
  if (files.empty()) throw UsageError("name the result files, as in `psbench report results.json`");
  OutputFile out(arguments.output_apart_from(files));
  std::vector<results::Source> sources;
  for (const std::string& file : files) {
    results::Document document = read_results({file});
    // Files up to 0.3.0 hold the command line as it was typed.
    document.context.command = command_line_without_secrets(document.context.command);
    std::string label = document.context.label.value_or(std::filesystem::path(file).stem());
    sources.push_back({std::move(label), std::move(document)});
  }
  const auto is_check = [](const results::Source& each) { return each.document.check.has_value(); };
  if (std::none_of(sources.begin(), sources.end(), is_check)) {
    out.write(in_chosen_format(results::Report(sources), arguments));
  } else if (const results::Document& only = sources.front().document;
             sources.size() == 1 && only.check) {
    out.write(in_chosen_format(results::CheckReport{only, *only.check}, arguments));
  } else {
    throw UsageError("the file of a check cannot be merged with others; name it alone");
  }
  return kExitOk;
}

}  // namespace

Command report_command() {
  return {"report",
          "Show result files as a table, a page or an export",
          {{"files", "FILE", "Result files or other tools' logs, which are merged",
            Flag::Kind::Positional},
           format_flag(results::format_names<results::Report>()),
           {"out", "FILE", "Write to this file instead of standard output"}},
          write_report};
}

}  // namespace psbench::bench
