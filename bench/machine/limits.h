// What the kernel and the cgroup allow this process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>
#include "psbench/base/fields.h"

namespace psbench::bench {

// `root` is where /proc and /sys are.

/// This process's group and its ancestors, whose limits apply too, in cgroup v1 and v2.
std::vector<std::filesystem::path> cgroup_folders(const std::filesystem::path& root,
                                                  const std::string& controller);

/// The machine's memory, or what a cgroup's limit leaves. Processes that see the same id share it.
struct MemoryPool {
  std::string id;
  std::uint64_t available_bytes = 0;
  PSBENCH_FIELDS(id, available_bytes)
};

std::vector<MemoryPool> memory_pools(const std::filesystem::path& root = "/");

/// The memory that can be allocated without swapping or reaching a cgroup's limit.
std::uint64_t available_memory(const std::filesystem::path& root = "/");

/// The cgroup's limit on CPU time, in CPUs.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

/// Raises the soft limits on descriptors and locked memory to the hard ones.
void raise_soft_limits();

/// The hard limit for an RLIMIT_ resource; nothing if it is unlimited.
std::optional<std::uint64_t> hard_limit(int resource);

/// The number after `key` in a file like /proc/meminfo. A value in "kB" is converted to bytes.
std::optional<std::uint64_t> read_keyed_number(const std::filesystem::path& file,
                                               const std::string& key);

/// Reads a file that holds only a number.
std::optional<std::uint64_t> read_number(const std::filesystem::path& file);

/// Returns "" if the file cannot be read.
std::string read_first_line(const std::filesystem::path& file);

}  // namespace psbench::bench
