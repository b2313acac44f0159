#include "psbench/bench/system/redact.h"

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <optional>
#include <string_view>

namespace psbench::bench {
namespace {

constexpr const char* kRedacted = "***";

bool is_variable_name(std::string_view word) {
  return !word.empty() && boost::all(word, boost::is_alnum() || boost::is_any_of("_"));
}

bool is_program_path(std::string_view word) {
  return !word.starts_with('-') &&
         boost::all(word, boost::is_alnum() || boost::is_any_of("_-./+~"));
}

// Returns nothing if only a shell could tell where the word ends.
std::optional<std::string_view> first_shell_word(std::string_view text) {
  char quote = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote != '\'' && std::string_view("\\`({<").find(c) != std::string_view::npos) return {};
    if (quote == 0 && boost::is_space()(c)) return text.substr(0, i);
    if (c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '\'' || c == '"')) {
      quote = c;
    }
  }
  return text;
}

std::string submit_line_without_secrets(const std::string& line) {
  const std::size_t equals = line.find('=');
  const std::string key = boost::trim_copy(line.substr(0, equals));
  return equals != std::string::npos && is_program_path(key) ? key + " = " + kRedacted : kRedacted;
}

std::string flag_value_without_secrets(std::string flag, const std::string& value) {
  std::replace(flag.begin(), flag.end(), '_', '-');
  if (flag == "--condor-line") return submit_line_without_secrets(value);
  const bool is_command = flag == "--ssh-command" || flag == "--baseline" || flag == "--candidate";
  return is_command ? without_secrets(value) : value;
}

}  // namespace

std::string without_secrets(const std::string& command) {
  std::string kept;
  for (std::string rest = boost::trim_copy(command); !rest.empty();) {
    const std::string word(first_shell_word(rest).value_or(""));
    const std::string name = word.substr(0, word.find('='));
    rest = boost::trim_left_copy(rest.substr(word.size()));
    if (name != word && is_variable_name(name)) {
      kept += name + "=" + kRedacted + " ";
    } else if (word == "env") {
      kept += "env ";
    } else if (word.empty() || !is_program_path(word)) {
      return kept + kRedacted;
    } else {
      return kept + word + (rest.empty() ? "" : std::string(" ") + kRedacted);
    }
  }
  return boost::trim_right_copy(kept);
}

std::vector<std::string> command_line_without_secrets(std::vector<std::string> words) {
  std::string previous;
  for (std::string& word : words) {
    const std::string given = word;
    word = flag_value_without_secrets(previous, given);
    const std::size_t equals = given.find('=');
    if (word == given && equals != std::string::npos) {
      word = given.substr(0, equals + 1) +
             flag_value_without_secrets(given.substr(0, equals), given.substr(equals + 1));
    }
    previous = given;
  }
  return words;
}

}  // namespace psbench::bench
