// Keeps users' text as text in each format.
#pragma once

#include <string>

namespace psbench::results {

/// Replaces control characters, with which a name could drive a terminal or break a row, and
/// drops bytes that are not UTF-8.
std::string printable(const std::string& text);

/// For HTML, SVG and XML, in content and in quoted attributes.
std::string escape_xml(const std::string& text);
std::string escape_markdown(const std::string& text);
/// Quotes the field, and keeps a spreadsheet from taking it for a formula.
std::string escape_csv(const std::string& text);

}  // namespace psbench::results
