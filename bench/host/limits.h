// What the kernel and the cgroup allow this process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace psbench::bench {

// `root` is where /proc and /sys are.

/// Memory that can be had without swapping or meeting a cgroup's limit.
std::uint64_t available_memory(const std::filesystem::path& root = "/");

/// The cgroup's limit on CPU time, in CPUs.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

/// Raises the soft limits on descriptors and locked memory to the hard ones.
void raise_soft_limits();

/// The hard limit for an RLIMIT_ resource; nothing if it is unlimited.
std::optional<std::uint64_t> hard_limit(int resource);

/// The number after `key` in a file of such lines, as /proc/meminfo is. "kB" is applied.
std::optional<std::uint64_t> read_keyed_number(const std::filesystem::path& file,
                                               const std::string& key);

/// Empty if the file cannot be read.
std::string read_first_line(const std::filesystem::path& file);

}  // namespace psbench::bench
