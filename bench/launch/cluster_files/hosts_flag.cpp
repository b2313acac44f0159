#include "psbench/bench/launch/cluster_files/hosts_flag.h"

#include <fmt/format.h>

#include <filesystem>
#include <set>
#include <sstream>

#include "psbench/base/errors.h"
#include "psbench/base/units.h"
#include "psbench/bench/launch/cluster_files/host_names.h"
#include "psbench/bench/machine/network.h"

namespace psbench::bench {
namespace {

// Such values cannot be host names, so a missing file is reported as a missing file.
bool is_clearly_a_path(const std::string& value) {
  static const std::set<std::string> endings{".csv", ".json", ".txt", ".yaml", ".yml"};
  return value == "-" || value.find('/') != std::string::npos ||
         endings.contains(std::filesystem::path(lower_case(value)).extension());
}

// An empty file is more likely this run's own output: `psbench --hosts gpu1 >gpu1`.
bool names_a_nonempty_file(const std::string& value) {
  std::error_code absent;
  return !is_loopback(value) && !canonical_address(value) &&
         std::filesystem::is_regular_file(value, absent) &&
         std::filesystem::file_size(value, absent) > 0;
}

// Detects --hosts "$(cat hostfile)" by its attributes, comments, or Grid Engine queue.
bool looks_like_file_contents(const std::string& value) {
  std::string host;
  std::string slots;
  std::string queue;
  std::istringstream(value) >> host >> slots >> queue;
  return value.find_first_of("=#") != std::string::npos ||
         (parse_count(slots) && queue.find('@') != std::string::npos);
}

}  // namespace

ClusterFile read_hosts_flag(const std::string& value) {
  if (names_a_nonempty_file(value) && !is_clearly_a_path(value)) {
    const std::string escape = fmt::format("for a host of that name, write '{},'", value);
    try {
      ClusterFile file = parse_cluster_file(read_text_file(value, kClusterFile), value);
      file.warnings.push_back(fmt::format("the hosts come from the file {}; {}", value, escape));
      return file;
    } catch (const FileError& error) {
      throw FileError(fmt::format("{}; {}", error.what(), escape));
    }
  }
  if (looks_like_file_contents(value) && !names_a_nonempty_file(value))
    return parse_cluster_file(value, "--hosts");
  if (is_clearly_a_path(value))
    return parse_cluster_file(read_text_file(value, kClusterFile), value);
  return {parse_host_list(value)};
}

}  // namespace psbench::bench
