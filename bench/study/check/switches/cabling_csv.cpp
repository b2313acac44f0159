// Reads lines of host,switch,port,rack,nic, as people type them and spreadsheets save them. A
// heading may give the columns in another order, and among others.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <utility>

#include "psbench/base/csv.h"
#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/bench/launch/cluster_files/host_ranges.h"
#include "psbench/bench/study/check/switches/cabling.h"

namespace psbench::bench {
namespace {

// These are in the order of a file without a heading.
enum CablingColumn : std::uint8_t {
  kHostColumn,
  kSwitchColumn,
  kPortColumn,
  kRackColumn,
  kNicColumn
};
using CablingColumns = std::array<std::size_t, 5>;

std::optional<CablingColumn> column_titled(std::string title) {
  std::erase_if(title, !boost::is_alnum());
  static const std::map<std::string, CablingColumn> titles{
      {"host", kHostColumn},         {"hosts", kHostColumn},
      {"hostname", kHostColumn},     {"node", kHostColumn},
      {"nodes", kHostColumn},        {"nodename", kHostColumn},
      {"server", kHostColumn},       {"switch", kSwitchColumn},
      {"switchname", kSwitchColumn}, {"leaf", kSwitchColumn},
      {"leafswitch", kSwitchColumn}, {"tor", kSwitchColumn},
      {"port", kPortColumn},         {"switchport", kPortColumn},
      {"rack", kRackColumn},         {"rackname", kRackColumn},
      {"nic", kNicColumn},           {"interface", kNicColumn},
      {"device", kNicColumn},        {"hca", kNicColumn}};
  const auto found = titles.find(lower_case(title));
  return found != titles.end() ? std::optional(found->second) : std::nullopt;
}

// A column that has no title is at SIZE_MAX.
CablingColumns columns_in(const CsvRow& row) {
  CablingColumns columns;
  columns.fill(SIZE_MAX);
  for (std::size_t i = 0; i < row.cells.size(); ++i) {
    const auto column = column_titled(row.cells[i]);
    if (!column) continue;
    // A list of cables may have a port and a rack for each end. The switch's follow its name.
    const bool is_of_switch = (column == kPortColumn || column == kRackColumn) &&
                              columns.at(*column) < columns[kSwitchColumn] &&
                              columns[kSwitchColumn] < i;
    if (is_of_switch || columns.at(*column) == SIZE_MAX) columns.at(*column) = i;
  }
  return columns;
}

bool is_heading_row(const CsvRow& row) {
  const CablingColumns columns = columns_in(row);
  return columns[kHostColumn] != SIZE_MAX && columns[kSwitchColumn] != SIZE_MAX;
}

// A quoted cell may have line breaks. Its row gets the number of its first line.
std::vector<std::string> lines_with_whole_cells(const std::string& text) {
  std::vector<std::string> lines;
  boost::split(lines, text, boost::is_any_of("\n"));
  const auto has_odd_quotes = [](const std::string& line) {
    return std::ranges::count(line, '"') % 2 == 1;
  };
  for (std::size_t first = 0; first < lines.size(); ++first) {
    bool open = !lines[first].starts_with('#') && has_odd_quotes(lines[first]);
    const std::size_t quote = lines[first].rfind('"');
    // A quote within a cell, as in 19" rack, opens nothing.
    if (open && quote > 0 && !boost::is_any_of(",;\t \"")(lines[first][quote - 1])) {
      std::erase(lines[first], '"');
      continue;
    }
    for (std::size_t next = first + 1; open; ++next) {
      if (next == lines.size()) CsvRow{first + 1}.fail("a quote is not closed");
      open = !has_odd_quotes(lines[next]);
      lines[first] += " " + std::exchange(lines[next], "");
    }
  }
  return lines;
}

// Leaves out the titles above a heading. If no row has a separator, spaces separate the cells.
std::vector<CsvRow> cabling_rows(const std::string& text) {
  const std::vector<std::string> lines = lines_with_whole_cells(text);
  std::vector<CsvRow> rows = csv_rows(lines, csv_separator(lines));
  if (std::ranges::all_of(rows, [](const CsvRow& row) { return row.cells.size() == 1; })) {
    for (CsvRow& row : rows)
      boost::split(row.cells, std::string(row.cells.front()), boost::is_space(),
                   boost::token_compress_on);
  }
  if (const auto heading = std::ranges::find_if(rows, is_heading_row); heading != rows.end())
    rows.erase(rows.begin(), heading);
  return rows;
}

std::vector<Cable> cables_in(const CsvRow& row, const CablingColumns& columns) {
  const auto cell = [&](CablingColumn column) {
    const std::size_t i = columns.at(column);
    return i < row.cells.size() && !row.cells[i].empty() ? std::optional(row.cells[i])
                                                         : std::nullopt;
  };
  const auto hosts = cell(kHostColumn);
  const auto name = cell(kSwitchColumn);
  if (!hosts || !name) row.fail("it needs a host and a switch, as in node01,leaf1,17,rack3");
  std::vector<Cable> cables;
  try {
    for (const std::string& host : names_listed(*hosts)) {
      cables.push_back({.host = host,
                        .nic = cell(kNicColumn).value_or(""),
                        .to = {*name, cell(kPortColumn), cell(kRackColumn)}});
    }
  } catch (const UsageError& error) {
    row.fail(error.what());
  }
  return cables;
}

}  // namespace

Cabling parse_cabling_csv(const std::string& text) {
  Cabling cabling;
  CablingColumns columns{0, 1, 2, 3, 4};
  std::map<std::string, std::string> spellings;
  for (const CsvRow& row : cabling_rows(text)) {
    if (is_heading_row(row)) {
      columns = columns_in(row);
      continue;
    }
    if (std::ranges::count(columns_in(row), SIZE_MAX) + 2 <= std::ssize(columns))
      row.fail(
          "the heading must have the titles host and switch; it may also have port, rack and nic");
    for (Cable& cable : cables_in(row, columns)) {
      // Leaf1 and leaf1 are one switch.
      cable.to.switch_ =
          spellings.try_emplace(lower_case(cable.to.switch_), cable.to.switch_).first->second;
      cabling.cables.push_back(std::move(cable));
    }
    check_host_count(cabling.cables.size() / 16);
  }
  return cabling;
}

}  // namespace psbench::bench
