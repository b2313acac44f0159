#pragma once

#include <string>
#include <vector>

#include "psbench/results/report/escape.h"
#include "psbench/results/report/figures.h"

namespace psbench::results {

constexpr std::size_t kTerminalWidth = 100;

using Lines = std::vector<std::string>;

struct Cell {
  Cell(const char* plain = "") : text(plain) {}
  Cell(std::string plain, std::string trusted = "")
      : text(std::move(plain)), html(std::move(trusted)) {}

  std::string text;
  std::string html;  ///< HTML shows this instead of the text, unescaped, as for a bar.
};

/// Every format aligns columns of numbers to the right, and leaves out the columns after the first
/// that have nothing to show.
struct Table {
  struct Column {
    std::string title;
    /// If this is above 0, a terminal drops the column when room is short, the highest first.
    int dispensable = 0;
  };

  std::string caption;
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows;
  bool heat = false;    ///< HTML colours each figure by its share of the highest.
  std::string drawing;  ///< HTML shows this trusted markup instead of the table.

  /// Makes a table without rows.
  static Table with_columns(const Lines& titles, const std::string& caption = "");
  /// Sets a cell by the first cell of its row and the title of its column, and adds either if it is
  /// new.
  void set(const std::string& row, const std::string& column, const std::string& text);

  /// Aligns the table for a terminal. If it is too wide, the dispensable columns go. Then a last
  /// column of text, and a long first one, get lines of their own. Then it is split into blocks.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string markdown() const;

  /// Says whether each row fits on one line, without the dispensable columns.
  [[nodiscard]] bool fits_terminal() const;
  [[nodiscard]] bool is_numeric(std::size_t column) const;
  /// Drops the columns whose cells have no text. With `keep_html`, a cell's HTML counts too.
  void drop_empty_columns(bool keep_html);
};

/// Breaks text into printable lines that fit the width, unless a single word does not. All lines
/// but the first are indented.
std::string wrap(const std::string& text, std::size_t indent = 2,
                 std::size_t width = kTerminalWidth);

}  // namespace psbench::results
