// Makes results of other benchmarks' logs. docs/reference/importing.md says what each reader keeps.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "psbench/results/analysis/history.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

/// Makes one document of the files, in which the same case in several becomes repetitions. A
/// result file must be the only one. The date is empty unless a log has one. Throws FileError.
results::Document read_results(const std::vector<std::string>& files);

/// Reads a folder of result files and logs, each of which is one run.
results::History read_history(const std::string& folder, const std::string& except = "");

/// Reads all the logs and result files that a command printed. `origin` is the command. Returns
/// nothing if there is no figure and no failure in them. Throws FileError.
std::optional<results::Document> parse_output(std::string text, const std::string& origin);

/// Finds the last whole result file in a command's output, and ignores the rest. Throws FileError.
std::optional<results::Document> last_result_in(std::string text);

/// Lists the tools whose output can be read, for messages.
extern const char* const kImportedTools;

}  // namespace psbench::bench
