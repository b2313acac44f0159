// Reads sizes, counts, times and lists of CPUs as people write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace psbench {

constexpr double kBytesPerMb = 1e6;
constexpr double kMbInAGbit = 125;

/// Reads "4096", "64k", "256KiB" or "1.5 MB"; kB, MB and GB are powers of 1000, and k, M and G of
/// 1024. A bare number counts `bare_unit` bytes. Gives nothing unless the size is a whole number of
/// bytes below 2^53.
std::optional<std::uint64_t> parse_bytes(std::string_view text, std::uint64_t bare_unit = 1);

/// Gives the shortest exact spelling that parse_bytes() reads back.
std::string format_bytes(std::uint64_t bytes);

/// Reads decimal digits, and nothing else.
std::optional<std::uint64_t> parse_count(std::string_view text);

/// Reads "90", "90s", "250ms", "5m" and "1h", from zero to a year.
std::optional<double> parse_seconds(const std::string& text);

/// Reads "90Gbit", "90 Gb/s", "500Mbps" and "11GB/s", as MB/s. It must say bits or bytes.
std::optional<double> parse_rate(const std::string& text);

/// Reads "2.5" and "2.5%", above 0 and up to 100.
std::optional<double> parse_percent(std::string_view text);

/// Both functions use Linux's notation, "0-3,8". The CPUs are in ascending order.
std::optional<std::vector<int>> parse_cpu_list(const std::string& text);
std::string format_list(const std::vector<int>& ascending);

}  // namespace psbench
