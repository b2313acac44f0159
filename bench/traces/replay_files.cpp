#include "psbench/bench/traces/replay_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <filesystem>
#include <sstream>
#include <variant>

#include "psbench/base/errors.h"
#include "psbench/base/units.h"
#include "psbench/bench/patterns/schedule/schedule_file.h"
#include "psbench/bench/traces/gzip_input.h"
#include "psbench/bench/traces/trace_file.h"
#include "psbench/bench/traces/trace_schedule.h"

namespace psbench::bench {
namespace {

// Returns the file's text if it is no trace.
std::variant<RankTrace, std::string> read_trace_or_text(const std::string& name) {
  constexpr int kPickleMark = 0x80;
  GzipInput input(name);
  if (input.sgetc() == kPickleMark) return read_pickled_trace(input.read_rest(kPickleFile));
  std::istream stream(&input);
  std::istringstream converted;
  std::string text;
  // Only JSON that begins as PyTorch writes it is streamed. Other text may need converting first.
  if (!input.begins_with_json()) {
    text = text_of(input.read_rest(kScheduleFile));
    if (!boost::trim_left_copy(text).starts_with('{')) return text;
    converted.str(text);
    stream.rdbuf(converted.rdbuf());
  }
  if (std::optional<RankTrace> trace = read_json_trace(stream)) return std::move(*trace);
  return "{";
}

// The flight recorder has the rank only in the file's name, which it ends.
std::optional<std::uint32_t> rank_in_name(const std::string& name) {
  constexpr const char* kDigits = "0123456789";
  const std::size_t last = name.find_last_of(kDigits);
  if (last == std::string::npos) return std::nullopt;
  const std::size_t first = name.find_last_not_of(kDigits, last) + 1;
  const auto number = parse_count(name.substr(first, last + 1 - first));
  return number < Schedule::kMostRanks ? number : std::nullopt;
}

RankTrace named(RankTrace trace, const std::filesystem::path& file) {
  trace.file = file.filename();
  if (!trace.rank) trace.rank = rank_in_name(trace.file);
  return trace;
}

std::set<std::filesystem::path> files_in(const std::string& folder) {
  std::set<std::filesystem::path> files;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    if (std::error_code unknown;
        entry.is_regular_file(unknown) && !entry.path().filename().string().starts_with('.'))
      files.insert(entry.path());
  }
  if (unreadable) throw UsageError(unreadable.message());
  return files;
}

JobSchedule read_trace_folder(const std::string& folder, std::uint32_t ranks_if_unknown) {
  std::vector<RankTrace> traces;
  std::vector<std::string> files;
  std::vector<std::string> others;
  for (const std::filesystem::path& file : files_in(folder)) {
    try {
      auto contents = read_trace_or_text(file);
      if (auto* trace = std::get_if<RankTrace>(&contents)) {
        if (!traces.emplace_back(named(std::move(*trace), file)).rank)
          throw UsageError("nothing says whose trace it is; end its name with the rank");
        files.push_back(file);
      } else {
        others.push_back(file.filename());
      }
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("in {}: {}", file.filename().string(), error.what()));
    }
  }
  if (traces.empty())
    throw UsageError("the folder has no trace of PyTorch's flight recorder or profiler");
  JobSchedule job = schedule_of_traces(traces, ranks_if_unknown);
  job.files = files;
  if (!others.empty()) {
    job.notes.push_back(
        fmt::format("these files are no traces, and were ignored: {}", fmt::join(others, ", ")));
  }
  return job;
}

JobSchedule read_replay_file(const std::string& name, std::uint32_t ranks_if_unknown) {
  auto contents = read_trace_or_text(name);
  if (auto* trace = std::get_if<RankTrace>(&contents)) {
    std::vector<RankTrace> only;
    only.push_back(named(std::move(*trace), name));
    return schedule_of_traces(only, ranks_if_unknown);
  }
  const std::string& text = std::get<std::string>(contents);
  if (text.starts_with('{') || text.find('\0') != std::string::npos) {
    throw UsageError(
        "it is neither a schedule nor a trace of PyTorch's flight recorder or profiler; check its "
        "name");
  }
  return {parse_schedule(text), {}};
}

}  // namespace

JobSchedule read_replay(const std::string& path, std::uint32_t ranks_if_unknown) {
  if (std::error_code absent; std::filesystem::is_directory(path, absent))
    return read_trace_folder(path, ranks_if_unknown);
  JobSchedule job = read_replay_file(path, ranks_if_unknown);
  job.files = {path};
  return job;
}

}  // namespace psbench::bench
