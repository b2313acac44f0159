// Numbers, as people read them.
#pragma once

#include <string>

namespace psbench::results {

/// Writes at least three significant digits, and no exponent.
std::string format_figure(double value);
std::string format_percent(double share);
std::string format_duration_us(double microseconds);
/// Writes "950", "12.3k" or "1.50M".
std::string format_count(double count);
/// Writes a size exactly, in the unit that suits it: "8 B", "64 KiB" or "1.5 GB".
std::string format_size(double bytes);
/// Rounds format_size() to three digits.
std::string format_rough_size(double bytes);

struct BitUnit {
  const char* name;
  double mb_per_s;

  /// Chooses the largest unit in which the rate is at least 1.
  static BitUnit suiting(double mb_per_s);
  [[nodiscard]] std::string figure(double rate) const { return format_figure(rate / mb_per_s); }
};

/// These write "38.3 Mbit/s"; "4.79 MB/s" or "640 kB/s"; and "4.79 MB/s (38.3 Mbit/s)".
std::string format_bit_rate(double mb_per_s);
std::string format_byte_rate(double mb_per_s);
std::string format_rate(double mb_per_s);

/// Rewrites the size in each case name in the text, so that ".../6.4e-05MB" becomes ".../64 B".
std::string with_readable_sizes(const std::string& text);

}  // namespace psbench::results
