#include "psbench/results/report/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace psbench::results {
namespace {

std::size_t code_points(const std::string& text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace

void Table::drop_empty_columns() {
  for (auto i = static_cast<std::ptrdiff_t>(columns.size()) - 1; i > 0; --i) {
    if (std::any_of(rows.begin(), rows.end(), [&](const auto& row) { return !row[i].empty(); }))
      continue;
    columns.erase(columns.begin() + i);
    for (auto& row : rows) row.erase(row.begin() + i);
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

std::string format_percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string Table::text() const {
  std::vector<std::string> titles;
  std::vector<std::size_t> widths;
  for (const Column& column : columns) {
    titles.push_back(column.title);
    widths.push_back(code_points(column.title));
  }
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], code_points(row[i]));
  }

  const auto line = [&](const std::vector<std::string>& cells) {
    std::string text;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(widths[i] - code_points(cells[i]), ' ');
      text += (columns[i].numeric ? padding + cells[i] : cells[i] + padding) + "  ";
    }
    return printable(text.substr(0, text.find_last_not_of(' ') + 1)) + "\n";
  };
  std::string text = line(titles);
  for (const auto& row : rows) text += line(row);
  return text;
}

std::string format_figure(double value) {
  const int magnitude = value == 0 ? 2 : static_cast<int>(std::floor(std::log10(std::abs(value))));
  return fmt::format("{:.{}f}", value, std::clamp(2 - magnitude, 0, 9));
}

std::string format_duration_us(double microseconds) {
  if (microseconds < 1e3) return format_figure(microseconds) + " us";
  if (microseconds < 1e6) return format_figure(microseconds / 1e3) + " ms";
  return format_figure(microseconds / 1e6) + " s";
}

}  // namespace psbench::results
