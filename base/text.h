#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace psbench {

std::string lower_case(std::string_view text);

/// Splits the text and trims each item. There is always one more item than separators.
std::vector<std::string> split_trimmed(const std::string& text, char separator);

/// The candidate that takes the fewest edits to reach, if it is close enough to have been meant.
std::optional<std::string> nearest(const std::string& word,
                                   const std::vector<std::string>& candidates);
/// Returns "did you mean 'x'?" if a candidate is close, and otherwise "use x, y, z".
std::string suggestion_for(const std::string& word, const std::vector<std::string>& candidates);
std::size_t edit_distance(const std::string& from, const std::string& to);

}  // namespace psbench
