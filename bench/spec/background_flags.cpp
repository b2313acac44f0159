#include "psbench/bench/spec/background_flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/tokenizer.hpp>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/bench/spec/parameters.h"

namespace psbench::bench {
namespace {

std::vector<std::string> words_of(const std::string& flags) {
  using Separator = boost::escaped_list_separator<char>;
  std::vector<std::string> words;
  try {
    for (const std::string& word :
         boost::tokenizer<Separator>(flags, Separator("\\", " \t\n", "\"'"))) {
      if (!word.empty()) words.push_back(word);
    }
  } catch (const boost::escaped_list_error&) {
    throw UsageError("a backslash may only come before a space, a quote or another backslash");
  }
  return words;
}

const Parameter& background_parameter(const std::string& name) {
  if (name == "iters" || name == "duration" || name == "min-time")
    throw UsageError(
        fmt::format("it runs for as long as the foreground does; drop its --{}", name));
  if (name == "background") throw UsageError("it cannot have a background of its own");
  std::vector<std::string> known{"--set"};
  for (const Parameter& parameter : parameters()) {
    if (parameter.name == name) return parameter;
    known.push_back("--" + parameter.name);
  }
  const auto close = nearest("--" + name, known);
  throw UsageError(fmt::format("--{} does not describe a case; {}", name,
                               close ? fmt::format("did you mean {}?", *close)
                                     : "flags for hosts and output go outside of the quotes"));
}

Axis option_axis(const std::string& setting) {
  const std::size_t equals = setting.find('=');
  if (equals != std::string::npos) {
    const Axis option{lower_case(setting.substr(0, equals)), {setting.substr(equals + 1)}};
    if (option.is_option()) return option;
  }
  throw UsageError("its --set needs TRANSPORT.OPTION=VALUE, such as tcp.tos=32");
}

}  // namespace

Grid grid_of_background(const std::string& flags) {
  const std::vector<std::string> words = words_of(flags);
  if (words.empty())
    throw UsageError("give the flags of a case in quotes, such as '--strategy push'");
  Grid grid;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (!word->starts_with("--"))
      throw UsageError(fmt::format("'{}' is no flag; use such as '--strategy alltoall'", *word));
    const std::size_t equals = word->find('=');
    const std::string name = boost::replace_all_copy(word->substr(2, equals - 2), "_", "-");
    const bool is_switch = name != "set" && background_parameter(name).placeholder.empty();
    std::string value = "on";
    if (equals != std::string::npos) {
      value = word->substr(equals + 1);
    } else if (!is_switch && word + 1 == words.end()) {
      throw UsageError(fmt::format("its --{} needs a value, inside the same quotes", name));
    } else if (!is_switch) {
      value = *++word;
    }
    const Axis axis = name == "set" ? option_axis(value) : Axis{name, {value}};
    if (expand(axis).size() > 1)
      throw UsageError(fmt::format("it is one case, so its {} takes one value", axis.key));
    check_axis(axis);
    set_axis(grid, axis);
  }
  return grid;
}

std::string tidy_flags(const std::string& flags) {
  std::string tidy;
  for (const Axis& axis : grid_of_background(flags)) {
    const bool is_switch = !axis.is_option() && parameter_named(axis.key).placeholder.empty();
    tidy += fmt::format("{}--{}{}{}", tidy.empty() ? "" : " ", axis.is_option() ? "set " : "",
                        axis.key, axis.is_option() || is_switch ? '=' : ' ');
    for (const char c : axis.values.front()) {
      if (std::string_view(" \t\n\"'\\").find(c) != std::string_view::npos) tidy += '\\';
      tidy += c;
    }
  }
  return tidy;
}

}  // namespace psbench::bench
