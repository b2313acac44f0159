#include "psbench/bench/machine/limits.h"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <vector>

#include <sys/stat.h>
#include "psbench/base/units.h"

namespace psbench::bench {

namespace fs = std::filesystem;

std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    folders.push_back(root / "sys/fs/cgroup" / (unified ? "" : controller));
    for (const fs::path& part : fs::path(group).relative_path())
      folders.push_back(folders.back() / part);
  }
  return folders;
}

std::optional<std::uint64_t> read_number(const fs::path& file) {
  return parse_count(read_first_line(file));
}

namespace {

std::optional<std::uint64_t> headroom(const fs::path& group, const char* limit_file,
                                      const char* usage_file, const std::string& stat_prefix) {
  const auto limit = read_number(group / limit_file);
  if (!limit) return std::nullopt;
  std::uint64_t used = read_number(group / usage_file).value_or(0);
  // The page cache can be reclaimed, so it does not count as used.
  for (const char* cache : {"inactive_file", "active_file"}) {
    used -=
        std::min(used, read_keyed_number(group / "memory.stat", stat_prefix + cache).value_or(0));
  }
  return *limit - std::min(*limit, used);
}

}  // namespace

std::string read_first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

std::optional<std::uint64_t> read_keyed_number(const fs::path& file, const std::string& key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    std::string name;
    std::uint64_t number = 0;
    if (std::istringstream(line) >> name >> number && name == key) {
      return line.ends_with(" kB") ? number * 1024 : number;
    }
  }
  return std::nullopt;
}

std::vector<MemoryPool> memory_pools(const fs::path& root) {
  std::vector<MemoryPool> pools{
      {"machine", read_keyed_number(root / "proc/meminfo", "MemAvailable:").value_or(UINT64_MAX)}};
  for (const fs::path& group : cgroup_folders(root, "memory")) {
    auto room = headroom(group, "memory.max", "memory.current", "");
    if (!room) room = headroom(group, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
    // A cgroup is identified by its inode, since each container may see its own at the same path.
    if (struct stat found{}; room && ::stat(group.c_str(), &found) == 0)
      pools.push_back({"cgroup " + std::to_string(found.st_ino), *room});
  }
  return pools;
}

std::uint64_t available_memory(const fs::path& root) {
  std::uint64_t least = UINT64_MAX;
  for (const MemoryPool& pool : memory_pools(root)) least = std::min(least, pool.available_bytes);
  return least;
}

std::optional<double> cpu_quota(const fs::path& root) {
  std::optional<double> least;
  for (const fs::path& group : cgroup_folders(root, "cpu")) {
    std::istringstream limit(read_first_line(group / "cpu.max") + " " +
                             read_first_line(group / "cpu.cfs_quota_us") + " " +
                             read_first_line(group / "cpu.cfs_period_us"));
    double quota = 0;
    double period = 0;
    if (limit >> quota >> period && quota > 0 && period > 0) {
      least = std::min(least.value_or(quota / period), quota / period);
    }
  }
  return least;
}

void raise_soft_limits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) != 0) continue;
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(resource, &limit);
  }
}

std::optional<std::uint64_t> hard_limit(int resource) {
  rlimit limit{};
  if (::getrlimit(resource, &limit) != 0 || limit.rlim_max == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_max;
}

}  // namespace psbench::bench
