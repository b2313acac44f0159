#pragma once

#include <string>
#include <vector>

#include "psbench/results/report/escape.h"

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
  [[nodiscard]] std::string markdown() const;

  void drop_empty_columns();
};

/// Three significant digits at least, and no exponent.
std::string format_figure(double value);
std::string format_percent(double share);
std::string format_duration_us(double microseconds);

}  // namespace psbench::results
