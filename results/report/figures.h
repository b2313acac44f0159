// Numbers, as people read them.
#pragma once

#include <string>

namespace psbench::results {

/// Three significant digits at least, and no exponent.
std::string format_figure(double value);
std::string format_percent(double share);
std::string format_duration_us(double microseconds);
/// Such as "950", "12.3k" and "1.50M".
std::string format_count(double count);
/// Exactly, in the unit that suits it: "8 B", "64 KiB", "1.5 GB".
std::string format_size(double bytes);
/// The same, to three digits.
std::string format_rough_size(double bytes);

}  // namespace psbench::results
