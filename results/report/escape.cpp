#include "psbench/results/report/escape.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <string_view>

namespace psbench::results {

std::string printable(const std::string& text) {
  if (std::ranges::all_of(text, [](char c) { return c >= 0x20 && c < 0x7F; })) return text;
  std::u32string characters = boost::locale::conv::utf_to_utf<char32_t>(text);
  const auto is_control = [](char32_t c) {
    return c < 0x20 || (c >= 0x7F && c < 0xA0) || c == 0xFFFE || c == 0xFFFF;
  };
  std::ranges::replace_if(characters, is_control, U' ');
  return boost::locale::conv::utf_to_utf<char>(characters);
}

std::string escape_xml(const std::string& text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (std::string_view("<>&\"'").find(c) == std::string_view::npos) {
      escaped += c;
    } else {
      escaped += "&#" + std::to_string(c) + ";";
    }
  }
  return escaped;
}

std::string escape_markdown(const std::string& text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (c == '<') {
      escaped += "&lt;";
      continue;
    }
    if (std::string_view("\\`*_[]|&~$@#!>").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string escape_csv(const std::string& text) {
  const std::string plain = printable(text);
  const std::size_t first = plain.find_first_not_of(' ');
  const bool formula = first != std::string::npos &&
                       std::string_view("=+-@").find(plain[first]) != std::string_view::npos;
  std::string escaped = formula ? "\"'" : "\"";
  for (const char c : plain) escaped.append(c == '"' ? 2 : 1, c);
  return escaped + '"';
}

std::string shell_command(const std::vector<std::string>& words) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("-_=.,:/@").find(c) != std::string::npos;
  };
  std::string line;
  for (const std::string& word : words) {
    const bool plain = !word.empty() && std::ranges::all_of(word, is_plain);
    line += line.empty() ? "" : " ";
    line += plain ? word : "'" + boost::replace_all_copy(word, "'", R"('\'')") + "'";
  }
  return line;
}

}  // namespace psbench::results
