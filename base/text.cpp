#include "psbench/base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <cctype>
#include <numeric>
#include <sstream>

namespace psbench {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::vector<std::string> split_trimmed(const std::string& text, char separator) {
  std::vector<std::string> items;
  std::istringstream rest(text + separator);
  for (std::string item; std::getline(rest, item, separator);)
    items.push_back(boost::trim_copy(item));
  return items;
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

std::optional<std::string> nearest(const std::string& word,
                                   const std::vector<std::string>& candidates) {
  // A swap of two letters is two edits.
  constexpr std::size_t kMostEdits = 2;
  std::optional<std::string> best;
  std::size_t fewest = std::min(kMostEdits, word.size() / 2) + 1;
  for (const std::string& candidate : candidates) {
    if (word.size() > candidate.size() + kMostEdits) continue;
    if (const std::size_t edits = edit_distance(word, candidate); edits < fewest) {
      best = candidate;
      fewest = edits;
    }
  }
  return best;
}

std::string suggestion_for(const std::string& word, const std::vector<std::string>& candidates) {
  const auto close = nearest(word, candidates);
  return close ? fmt::format("did you mean '{}'?", *close)
               : fmt::format("use {}", fmt::join(candidates, ", "));
}

}  // namespace psbench
