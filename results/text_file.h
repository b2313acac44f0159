#pragma once

#include <string>
#include <vector>

namespace psbench::results {

/// A file as an editor shows it: UTF-8 without a byte-order mark, its lines ending in \n, whether
/// it was saved as UTF-8 or UTF-16 and on whatever system. "-" is standard input. Throws FileError.
std::string read_text_file(const std::string& name);

/// The items, without the spaces around them. There is one more than there are separators.
std::vector<std::string> split_trimmed(const std::string& text, char separator);

/// The number of the line that holds this offset, from 1.
std::size_t line_at(const std::string& text, std::size_t offset);

/// The candidate that takes the fewest edits to reach, or "" if there is none.
std::string nearest(const std::string& word, const std::vector<std::string>& candidates);
std::size_t edit_distance(const std::string& from, const std::string& to);

}  // namespace psbench::results
