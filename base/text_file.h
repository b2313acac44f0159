#pragma once

#include <cstdint>
#include <string>

namespace psbench {

/// How large a kind of file may be. PSBENCH_MAX_FILE_MB overrides every limit.
struct FileLimit {
  const char* kind = "";
  std::uint64_t megabytes = 0;
};

constexpr FileLimit kSweepFile{"a sweep file", 4};
constexpr FileLimit kClusterFile{"a cluster file", 16};
constexpr FileLimit kTopologyFile{"a topology", 64};
constexpr FileLimit kSwitchesFile{"a list of switches", 256};
constexpr FileLimit kMatrixFile{"a traffic matrix", 64};
constexpr FileLimit kModelFile{"a list of tensors", 200};
constexpr FileLimit kScheduleFile{"a schedule", 64};
constexpr FileLimit kRequestsFile{"a trace of requests", 64};
constexpr FileLimit kPickleFile{"a flight-recorder pickle", 64};
constexpr FileLimit kTraceFile{"an uncompressed trace", 20'000};
constexpr FileLimit kResultFile{"a result file", 900};
constexpr FileLimit kLaunchersFile{"a launcher's file", 16};

/// Reads a UTF-8 or UTF-16 file with any line endings, and returns UTF-8 with \n endings and no
/// byte-order mark. "-" is standard input. Throws FileError.
std::string read_text_file(const std::string& name, FileLimit limit);

/// Converts a file's bytes as read_text_file() does.
std::string text_of(std::string bytes);

/// Throws FileError if the file, which has at least this many bytes, exceeds the limit.
void check_file_size(const std::string& name, std::uint64_t bytes, FileLimit limit);

/// The number of the line that holds this offset, from 1.
std::size_t line_at(const std::string& text, std::size_t offset);

}  // namespace psbench
