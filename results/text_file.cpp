#include "psbench/results/text_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <sstream>

#include "psbench/results/error.h"

namespace psbench::results {
namespace {

std::string from_utf16(const std::string& bytes, bool big_endian) {
  std::u16string units;
  for (std::size_t i = 2; i + 1 < bytes.size(); i += 2) {
    const auto first = static_cast<unsigned char>(bytes[i]);
    const auto second = static_cast<unsigned char>(bytes[i + 1]);
    units.push_back(static_cast<char16_t>(big_endian ? first << 8 | second : second << 8 | first));
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

}  // namespace

std::string read_text_file(const std::string& name) {
  std::error_code unknown;
  const bool folder = std::filesystem::is_directory(name, unknown);
  const std::ifstream file(name == "-" ? "/dev/stdin" : name, std::ios::binary);
  if (!file || folder) {
    throw FileError(fmt::format("cannot read '{}': {}", name,
                                std::generic_category().message(folder ? EISDIR : errno)));
  }
  std::ostringstream contents;
  contents << file.rdbuf();
  std::string text = std::move(contents).str();
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    text = from_utf16(text, text[0] == '\xFE');
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\r') != std::string::npos) {
    boost::replace_all(text, "\r\n", "\n");
    std::replace(text.begin(), text.end(), '\r', '\n');
  }
  return text;
}

std::vector<std::string> split_trimmed(const std::string& text, char separator) {
  std::vector<std::string> items;
  std::istringstream rest(text + separator);
  for (std::string item; std::getline(rest, item, separator);)
    items.push_back(boost::trim_copy(item));
  return items;
}

std::size_t line_at(const std::string& text, std::size_t offset) {
  return 1 + std::count(text.data(), text.data() + std::min(offset, text.size()), '\n');
}

std::size_t edit_distance(const std::string& from, const std::string& to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::string nearest(const std::string& word, const std::vector<std::string>& candidates) {
  const auto best =
      std::min_element(candidates.begin(), candidates.end(), [&](const auto& a, const auto& b) {
        return edit_distance(word, a) < edit_distance(word, b);
      });
  return best == candidates.end() ? "" : *best;
}

}  // namespace psbench::results
