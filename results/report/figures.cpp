#include "psbench/results/report/figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "psbench/base/units.h"

namespace psbench::results {
namespace {

// Chooses the largest unit in which the size is at least 1.
std::pair<double, const char*> scaled_size(double bytes) {
  constexpr std::array kDecimal{"B", "kB", "MB", "GB", "TB"};
  constexpr std::array kBinary{"B", "KiB", "MiB", "GiB", "TiB"};
  const bool binary = std::fmod(bytes, 1024) == 0 && std::fmod(bytes, 1000) != 0;
  const double step = binary ? 1024 : 1000;
  std::size_t power = 0;
  double unit = 1;
  for (; power + 1 < kDecimal.size() && bytes >= unit * step; ++power) unit *= step;
  return {bytes / unit, (binary ? kBinary : kDecimal).at(power)};
}

}  // namespace

std::string format_figure(double value) {
  const int magnitude = value == 0 ? 2 : static_cast<int>(std::floor(std::log10(std::abs(value))));
  return fmt::format("{:.{}f}", value, std::clamp(2 - magnitude, 0, 9));
}

std::string format_duration_us(double microseconds) {
  if (microseconds < 1e3) return format_figure(microseconds) + " us";
  if (microseconds < 1e6) return format_figure(microseconds / 1e3) + " ms";
  return format_figure(microseconds / 1e6) + " s";
}

std::string format_percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string format_count(double count) {
  if (count >= 1e6) return format_figure(count / 1e6) + "M";
  return count >= 1e3 ? format_figure(count / 1e3) + "k" : format_figure(count);
}

std::string format_size(double bytes) {
  const auto [count, unit] = scaled_size(std::round(bytes));
  return fmt::format("{} {}", count, unit);
}

std::string format_rough_size(double bytes) {
  const auto [count, unit] = scaled_size(std::round(bytes));
  return count == std::floor(count) ? format_size(bytes) : format_figure(count) + " " + unit;
}

BitUnit BitUnit::suiting(double mb_per_s) {
  constexpr std::array<BitUnit, 3> kUnits{
      {{"Gbit/s", kMbInAGbit}, {"Mbit/s", kMbInAGbit / 1e3}, {"kbit/s", kMbInAGbit / 1e6}}};
  for (const BitUnit& unit : kUnits) {
    if (mb_per_s >= unit.mb_per_s) return unit;
  }
  return {"bit/s", kMbInAGbit / 1e9};
}

std::string format_bit_rate(double mb_per_s) {
  const BitUnit unit = BitUnit::suiting(mb_per_s);
  return unit.figure(mb_per_s) + " " + unit.name;
}

std::string format_byte_rate(double mb_per_s) {
  if (mb_per_s >= 1 || mb_per_s == 0) return format_figure(mb_per_s) + " MB/s";
  return mb_per_s >= 1e-3 ? format_figure(mb_per_s * 1e3) + " kB/s"
                          : format_figure(mb_per_s * 1e6) + " B/s";
}

std::string format_rate(double mb_per_s) {
  return fmt::format("{} ({})", format_byte_rate(mb_per_s), format_bit_rate(mb_per_s));
}

std::string with_readable_sizes(const std::string& text) {
  std::string readable;
  const char* end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    readable += *next;
    if (*next++ != '/') continue;
    // Only the part after the workers is a size. Others may hold the path of a user's file.
    const std::size_t before_count = readable.find_last_not_of("0123456789", readable.size() - 2);
    if (!std::string_view(readable).substr(0, before_count + 1).ends_with("/workers=")) continue;
    double megabytes = 0;
    const char* unit = std::from_chars(next, end, megabytes).ptr;
    // Whole megabytes read well already, and the name can then be pasted.
    if (megabytes != std::floor(megabytes) && megabytes > 0 &&
        std::string_view(unit, end).starts_with("MB")) {
      readable += format_size(megabytes * kBytesPerMb);
      next = unit + 2;
    }
  }
  return readable;
}

}  // namespace psbench::results
