#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace psbench {

std::string lower_case(std::string_view text);

/// The items, without the spaces around them. There is one more than there are separators.
std::vector<std::string> split_trimmed(const std::string& text, char separator);

/// The candidate that takes the fewest edits to reach, if it is close enough to have been meant.
std::optional<std::string> nearest(const std::string& word,
                                   const std::vector<std::string>& candidates);
/// "did you mean 'x'?" or else "use x, y, z".
std::string suggestion_for(const std::string& word, const std::vector<std::string>& candidates);
std::size_t edit_distance(const std::string& from, const std::string& to);

}  // namespace psbench
