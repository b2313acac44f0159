#pragma once

#include <string>
#include <vector>

#include "psbench/results/report/escape.h"
#include "psbench/results/report/figures.h"

namespace psbench::results {

constexpr std::size_t kTerminalWidth = 100;

struct Cell {
  Cell(const char* plain = "") : text(plain) {}
  Cell(std::string plain, std::string trusted = "")
      : text(std::move(plain)), html(std::move(trusted)) {}

  std::string text;
  std::string html;  ///< HTML shows this instead of the text, unescaped, as for a bar.
};

/// Every format leaves out the columns after the first that have nothing to show.
struct Table {
  struct Column {
    std::string title;
    bool numeric = false;
    /// If this is above 0, a terminal drops the column when room is short, the highest first.
    int dispensable = 0;
  };

  std::string caption;
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows;

  /// Aligns the table for a terminal. If it is too wide, the dispensable columns go. Then a last
  /// column of text, and a long first one, get lines of their own. Then it is split into blocks.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string markdown() const;

  /// Says whether each row fits on one line, without the dispensable columns.
  [[nodiscard]] bool fits_terminal() const;
  /// Drops the columns whose cells have no text. With `keep_html`, a cell's HTML counts too.
  void drop_empty_columns(bool keep_html);
};

/// Makes a cell whose colour shows the rate's share of the highest.
Cell heat_cell(double rate, double highest);

/// Breaks text into printable lines that fit the width, unless a single word does not. All lines
/// but the first are indented.
std::string wrap(const std::string& text, std::size_t indent = 2,
                 std::size_t width = kTerminalWidth);

}  // namespace psbench::results
