#pragma once

#include <string>
#include <vector>

namespace psbench::results {

struct Table {
  struct Column {
    std::string title;
    bool numeric = false;
  };

  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows;

  /// Aligned, for a terminal.
  [[nodiscard]] std::string text() const;
};

/// Three significant digits at least, and no exponent.
std::string format_figure(double value);
std::string format_duration_us(double microseconds);

/// Replaces control characters, with which a name could drive a terminal or break a row.
std::string printable(std::string text);

}  // namespace psbench::results
