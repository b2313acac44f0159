#pragma once

#include <string>
#include <vector>

#include "psbench/results/report/escape.h"
#include "psbench/results/report/figures.h"

namespace psbench::results {

constexpr std::size_t kTerminalWidth = 100;

struct Table {
  struct Column {
    std::string title;
    bool numeric = false;
    /// Above 0, a terminal does without it if room is short: the highest first.
    int dispensable = 0;
  };

  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows;

  /// Aligned, for a terminal. If it is too wide, the dispensable columns go; then a last column of
  /// text, and a long first one, get lines of their own; then the columns come in several blocks.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string markdown() const;

  /// As text, with a line for each row.
  [[nodiscard]] std::size_t width() const;
  void drop_empty_columns();
  void drop_dispensable_columns();
  /// Returns its cells.
  std::vector<std::string> take_column(std::size_t index);
};

/// Printable lines that fit the terminal, unless a single word does not. All but the first are
/// indented by `indent`.
std::string wrap(const std::string& text, std::size_t indent = 2,
                 std::size_t width = kTerminalWidth);

}  // namespace psbench::results
