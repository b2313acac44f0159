// Slurm's notation for many hosts: gpu[01-04,07],login. Everything here throws UsageError.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "psbench/base/text.h"

namespace psbench::bench {

constexpr std::size_t kMostHosts = 65'536;

void check_host_count(std::size_t count);

/// Like split_trimmed(), but a separator within brackets does not count.
std::vector<std::string> split_outside_brackets(const std::string& text, char separator);

/// Expands one item to its names, keeping leading zeros. Too many names are refused before any is
/// made. Brackets around an IPv6 address are left alone.
std::vector<std::string> expand_host_ranges(const std::string& item);

}  // namespace psbench::bench
