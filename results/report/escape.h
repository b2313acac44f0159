// Keeps users' text as text in each format.
#pragma once

#include <string>
#include <vector>

namespace psbench::results {

/// Replaces control characters, with which a name could drive a terminal or break a row, and
/// drops bytes that are not UTF-8.
std::string printable(const std::string& text);

/// Escapes content and quoted attributes in HTML, SVG and XML.
std::string escape_xml(const std::string& text);
std::string escape_markdown(const std::string& text);
/// Quotes the field, and keeps a spreadsheet from taking it for a formula.
std::string escape_csv(const std::string& text);
/// Joins words into a command line, and quotes those that a shell would change.
std::string shell_command(const std::vector<std::string>& words);

}  // namespace psbench::results
