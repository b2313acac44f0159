#include "psbench/bench/spec/traffic_matrix.h"

#include <fmt/format.h>

#include <boost/algorithm/string.hpp>
#include <boost/crc.hpp>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>
#include <regex>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/base/text_file.h"
#include "psbench/base/units.h"
#include "psbench/bench/spec/case_spec.h"

namespace psbench::bench {
namespace {

constexpr double kMostBytesInACell = 1e12;

bool is_unit(const std::string& word) {
  return boost::all(word, boost::is_alpha()) && parse_bytes("1" + word);
}

// A comma separates cells only where nothing else does, so "1,000 2,000" is never four sizes.
std::vector<std::string> cells_of(std::string line) {
  line = line.substr(0, line.find('#'));
  std::ranges::replace_if(line, boost::is_any_of("\t[]\""), ' ');
  boost::replace_all(line, "\u00a0", " ");
  boost::trim_if(line, boost::is_any_of(" ,;"));
  std::vector<std::string> cells;
  if (line.empty()) return cells;
  std::vector<std::string> words;
  boost::split(words, line, boost::is_any_of(" "), boost::token_compress_on);
  for (const std::string& word : words) {
    const bool continues = !cells.empty() && (is_unit(word.substr(0, word.find_first_of(",;"))) ||
                                              boost::is_any_of(",;")(word.front()) ||
                                              boost::is_any_of(",;")(cells.back().back()));
    (continues ? cells.back() : cells.emplace_back()) += word;
  }
  if (cells.size() > 1) return cells;
  return split_trimmed(cells.front(), line.find(';') != std::string::npos ? ';' : ',');
}

// NumPy writes 1.5e+06, and KVBench takes fractions such as 0.3K.
std::optional<double> bytes_in(const std::string& cell) {
  static const std::regex kThousands(R"([1-9]\d{0,2}\.\d{3})");
  double number = 0;
  const auto [unit, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  const std::string suffix(unit, cell.data() + cell.size());
  if (error != std::errc() || !(suffix.empty() || is_unit(suffix))) return std::nullopt;
  // In much of Europe, 4.096 is four thousand and ninety-six.
  if (std::regex_match(cell, kThousands)) return std::nullopt;
  const double bytes =
      std::floor(number * static_cast<double>(parse_bytes("1" + suffix).value_or(1)));
  return bytes >= 0 && bytes <= kMostBytesInACell ? std::optional(bytes) : std::nullopt;
}

UsageError error_at(std::size_t line, std::size_t column, const std::string& problem) {
  return UsageError(fmt::format("line {}, column {}: {}", line, column, problem));
}

void check_square(const TrafficMatrix& matrix, const std::vector<std::size_t>& lines) {
  const std::size_t ranks = matrix.words.size();
  for (std::size_t row = 0; row < ranks; ++row) {
    if (const std::size_t columns = matrix.words[row].size(); columns != ranks) {
      throw error_at(lines[row], std::min(columns, ranks) + 1,
                     fmt::format("the row has {} sizes and the table {} rows; make it square, with "
                                 "0 where a rank sends nothing, and no thousands separators",
                                 columns, ranks));
    }
  }
  if (ranks < 2 || ranks > kMaxTasksPerRole) {
    throw UsageError(fmt::format(
        "it has {} rows; write a row of sizes, such as 0 1M 64K, for each of 2 to {} ranks", ranks,
        kMaxTasksPerRole));
  }
}

}  // namespace

std::uint64_t TrafficMatrix::mean_words() const {
  std::uint64_t sum = 0;
  for (const std::vector<std::uint64_t>& row : words) sum += std::reduce(row.begin(), row.end());
  return (sum + words.size() - 1) / words.size();
}

std::string TrafficMatrix::checksum() const {
  boost::crc_32_type crc;
  for (const auto& row : words) crc.process_block(row.data(), row.data() + row.size());
  return fmt::format("{:08x}", crc.checksum());
}

TrafficMatrix TrafficMatrix::scaled_to(std::uint64_t mean) const {
  const double factor = static_cast<double>(mean) / static_cast<double>(mean_words());
  TrafficMatrix scaled = *this;
  for (std::vector<std::uint64_t>& row : scaled.words) {
    for (std::uint64_t& cell : row)
      cell = cell == 0 ? 0 : std::max(1LL, std::llround(factor * static_cast<double>(cell)));
  }
  return scaled;
}

TrafficMatrix parse_matrix(const std::string& text) {
  TrafficMatrix matrix;
  std::vector<std::size_t> lines;
  for (std::size_t line = 0; const std::string& content : split_trimmed(text, '\n')) {
    ++line;
    std::vector<std::uint64_t> row;
    for (const std::string& cell : cells_of(content)) {
      const std::optional<double> bytes = bytes_in(cell);
      if (!bytes) {
        throw error_at(
            line, row.size() + 1,
            fmt::format("'{:.40}' is not a size from 0 to 1TB; write bytes such as 0, 4096 "
                        "or 1.5M, with no thousands separators and no headings",
                        cell));
      }
      const double words = row.size() == lines.size() ? 0 : *bytes / kernels::kWordBytes;
      matrix.rounded = matrix.rounded || words != std::ceil(words);
      row.push_back(static_cast<std::uint64_t>(std::ceil(words)));
    }
    if (row.empty()) continue;
    matrix.words.push_back(std::move(row));
    lines.push_back(line);
  }
  check_square(matrix, lines);
  if (matrix.mean_words() == 0)
    throw UsageError("no rank sends to another; write a size off the diagonal, which is not sent");
  return matrix;
}

const TrafficMatrix& find_matrix(const std::string& file) {
  static std::map<std::string, TrafficMatrix> files;
  try {
    if (!files.contains(file)) files[file] = parse_matrix(read_text_file(file, kMatrixFile));
  } catch (const FileError& error) {
    throw UsageError(error.what());
  }
  return files[file];
}

}  // namespace psbench::bench
