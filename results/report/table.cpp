#include "psbench/results/report/table.h"

#include <algorithm>
#include <sstream>
#include <utility>

namespace psbench::results {
namespace {

std::size_t code_points(const std::string& text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; });
}

constexpr std::size_t kGap = 2;

std::vector<std::size_t> widths_of(const Table& table) {
  std::vector<std::size_t> widths;
  for (const Table::Column& column : table.columns) widths.push_back(code_points(column.title));
  for (const auto& row : table.rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], code_points(row[i]));
  }
  return widths;
}

std::string aligned(const Table& table, const std::vector<std::size_t>& widths,
                    const std::vector<std::string>& cells) {
  std::string text;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::string padding(widths[i] - code_points(cells[i]), ' ');
    text += (table.columns[i].numeric ? padding + cells[i] : cells[i] + padding).append(kGap, ' ');
  }
  return printable(text.substr(0, text.find_last_not_of(' ') + 1)) + "\n";
}

// Each begins with the first column.
std::vector<Table> blocks_of(const Table& table) {
  if (table.columns.size() < 2) return {table};
  const std::vector<std::size_t> widths = widths_of(table);
  std::vector<Table> blocks;
  const auto append = [&](std::size_t column) {
    blocks.back().columns.push_back(table.columns[column]);
    for (std::size_t i = 0; i < table.rows.size(); ++i)
      blocks.back().rows[i].push_back(table.rows[i][column]);
  };
  for (std::size_t column = 1, used = 0; column < widths.size(); used += kGap + widths[column++]) {
    if (blocks.empty() || used + kGap + widths[column] > kTerminalWidth) {
      blocks.emplace_back().rows.resize(table.rows.size());
      append(0);
      used = widths[0];
    }
    append(column);
  }
  return blocks;
}

}  // namespace

std::size_t Table::width() const {
  std::size_t sum = 0;
  for (const std::size_t each : widths_of(*this)) sum += each + kGap;
  return sum - std::min(sum, kGap);
}

std::vector<std::string> Table::take_column(std::size_t index) {
  const auto at = static_cast<std::ptrdiff_t>(index);
  std::vector<std::string> cells;
  columns.erase(columns.begin() + at);
  for (auto& row : rows) {
    cells.push_back(std::move(row[index]));
    row.erase(row.begin() + at);
  }
  return cells;
}

void Table::drop_empty_columns() {
  for (std::size_t i = columns.size(); i-- > 1;) {
    if (std::all_of(rows.begin(), rows.end(), [&](const auto& row) { return row[i].empty(); }))
      take_column(i);
  }
}

void Table::drop_dispensable_columns() {
  while (width() > kTerminalWidth) {
    const auto next = std::max_element(
        columns.begin(), columns.end(),
        [](const Column& a, const Column& b) { return a.dispensable < b.dispensable; });
    if (next->dispensable == 0) return;
    take_column(next - columns.begin());
  }
}

std::string Table::markdown() const {
  std::string text = "|";
  std::string rule = "|";
  for (const Column& column : columns) {
    text += " " + escape_markdown(column.title) + " |";
    rule += column.numeric ? "--:|" : "---|";
  }
  text += "\n" + rule + "\n";
  for (const auto& row : rows) {
    for (const std::string& cell : row) text += "| " + escape_markdown(cell) + " ";
    text += "|\n";
  }
  return text;
}

std::string Table::text() const {
  Table table = *this;
  table.drop_dispensable_columns();
  const auto too_wide = [&] { return table.columns.size() > 1 && table.width() > kTerminalWidth; };
  std::vector<std::string> above(rows.size());
  std::vector<std::string> below(rows.size());
  if (too_wide() && !table.columns.back().numeric)
    below = table.take_column(table.columns.size() - 1);
  if (too_wide() && widths_of(table).front() > kTerminalWidth / 4) {
    table.columns.front().title.clear();
    for (std::size_t i = 0; i < rows.size(); ++i) above[i] = std::exchange(table.rows[i][0], "");
  }
  std::string text;
  for (const Table& block : blocks_of(table)) {
    const std::vector<std::size_t> widths = widths_of(block);
    std::vector<std::string> titles;
    for (const Column& column : block.columns) titles.push_back(column.title);
    text += (text.empty() ? "" : "\n") + aligned(block, widths, titles);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (!above[i].empty()) text += wrap(above[i]);
      text += aligned(block, widths, block.rows[i]);
      if (!below[i].empty())
        text += "    " + wrap(std::exchange(below[i], ""), 4, kTerminalWidth - 4);
    }
  }
  return text;
}

std::string wrap(const std::string& text, std::size_t indent, std::size_t width) {
  std::string lines;
  std::size_t used = 0;
  std::istringstream words(printable(text));
  for (std::string word; words >> word; used += code_points(word)) {
    if (used > 0 && used + 1 + code_points(word) > width) {
      lines += "\n" + std::string(used = indent, ' ');
    } else if (used > 0) {
      lines += ' ';
      ++used;
    }
    lines += word;
  }
  return lines + "\n";
}

}  // namespace psbench::results
