#include "psbench/bench/spec/sweep_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/base/text_file.h"
#include "psbench/base/yaml.h"
#include "psbench/bench/spec/parameters.h"

namespace psbench::bench {
namespace {

const std::vector<std::string> kSweepSettings{"repetitions", "min-time", "precision",
                                              "budget",      "seed",     "timeout",
                                              "label",       "duration", "max-latency"};

// This is several times the number of known keys, as a missing module's options cannot be checked.
constexpr std::size_t kMostKeys = 200;

struct Pair {
  std::string key;  // It is spelt as a flag's name is.
  YAML::Node place;
  YAML::Node value;
};

class SweepReader {
 public:
  explicit SweepReader(std::string name) : name_(std::move(name)) {}

  SweepFile read(const std::string& text) {
    try {
      // A no-break space comes from pasting out of a web page.
      const std::vector<YAML::Node> documents =
          load_yaml(boost::replace_all_copy(text, "\xC2\xA0", " "));
      if (documents.empty()) throw FileError(fmt::format("{}: it is empty", name_));
      if (documents.size() > 1)
        fail(documents[1].Mark(), "a second YAML document begins here; put its cases in a group");
      return read_root(documents.front());
    } catch (const YAML::Exception& error) {
      fail(error.mark, explain_yaml_error(error, text));
    }
  }

 private:
  SweepFile read_root(const YAML::Node& root) {
    Grid defaults;
    std::vector<Pair> groups;
    for (const Pair& pair : pairs_of(root)) {
      if (pair.key == "groups") {
        groups = pairs_of(pair.value);
      } else if (pair.key == "defaults") {
        for (const Pair& inner : pairs_of(pair.value)) read_pair(inner, defaults, true);
      } else if (!pair.key.starts_with("x-") &&
                 !pair.key.starts_with('.')) {  // Such keys hold anchors.
        read_pair(pair, defaults, true);
      }
    }
    for (const Pair& group : groups) {
      Grid grid = defaults;
      for (const Pair& pair : pairs_of(group.value)) read_pair(pair, grid, false);
      count_values(grid, group.place);
      file_.groups.emplace_back(group.place.Scalar(), grid);
    }
    if (groups.empty()) file_.groups.emplace_back("", defaults);
    return file_;
  }

  [[noreturn]] void fail(const YAML::Mark& mark, const std::string& problem) const {
    throw FileError(fmt::format("{}, line {}: {}", name_, mark.line + 1, problem));
  }

  // Limits the total size, because every group gets a copy of the defaults.
  void count_values(const Grid& grid, const YAML::Node& place) {
    constexpr std::size_t kMostBytes = 64'000'000;
    for (const Axis& axis : grid) {
      for (const std::string& value : axis.values)
        bytes_in_groups_ += sizeof(std::string) + value.size();
    }
    if (bytes_in_groups_ > kMostBytes)
      fail(place.Mark(), "the groups and their defaults make too many cases; shorten the lists");
  }

  [[nodiscard]] std::vector<Pair> pairs_of(const YAML::Node& map) const {
    if (!map.IsMap() && !map.IsNull()) fail(map.Mark(), "expected lines of `key: value`");
    std::vector<Pair> pairs;
    std::set<std::string> seen;
    for (const auto& item : yaml_entries(map)) {
      std::string key = lower_case(boost::trim_copy(item.first.Scalar()));
      if (key.find('.') == std::string::npos) std::replace(key.begin(), key.end(), '_', '-');
      if (!seen.insert(key).second)
        fail(item.first.Mark(), fmt::format("'{}' is given twice; use a list", key));
      pairs.push_back({key, item.first, item.second});
    }
    return pairs;
  }

  [[nodiscard]] std::vector<std::string> values_of(const Pair& pair, bool commas_separate) const {
    std::vector<std::string> values;
    if (pair.value.IsScalar()) {
      return commas_separate ? split_trimmed(pair.value.Scalar(), ',')
                             : std::vector{boost::trim_copy(pair.value.Scalar())};
    }
    for (std::size_t i = 0; pair.value.IsSequence() && i < pair.value.size(); ++i) {
      if (!pair.value[i].IsScalar())
        fail(pair.place.Mark(), fmt::format("the list of '{}' must hold plain values", pair.key));
      values.push_back(boost::trim_copy(pair.value[i].Scalar()));
    }
    if (values.empty())
      fail(pair.place.Mark(), fmt::format("'{}' needs a value, or a list of values", pair.key));
    return values;
  }

  void read_pair(const Pair& pair, Grid& grid, bool for_whole_sweep) {
    // A group that merges the defaults repeats the sweep's settings.
    const auto setting = file_.settings.find(pair.key);
    if (setting != file_.settings.end() && setting->second == pair.value.Scalar()) return;
    if (pair.key == "set") {
      for (const Pair& option : pairs_of(pair.value)) read_axis(option, grid);
    } else if (std::find(kSweepSettings.begin(), kSweepSettings.end(), pair.key) ==
               kSweepSettings.end()) {
      read_axis(pair, grid);
    } else if (for_whole_sweep && pair.value.IsScalar()) {
      file_.settings[pair.key] = boost::trim_copy(pair.value.Scalar());
    } else if (pair.value.IsNull()) {
      fail(pair.place.Mark(), fmt::format("'{}' needs a value", pair.key));
    } else {
      fail(pair.place.Mark(),
           fmt::format("'{}' takes one value for the whole sweep; put it at the top", pair.key));
    }
  }

  void read_axis(const Pair& pair, Grid& grid) {
    Axis axis{pair.key};
    std::vector<std::string> keys = kSweepSettings;
    keys.insert(keys.end(), {"defaults", "groups", "set"});
    bool known = axis.is_option();
    for (const Parameter& parameter : parameters()) {
      keys.push_back(parameter.name);
      known = known || parameter.name == pair.key;
    }
    if (!known) {
      fail(pair.place.Mark(), fmt::format("unknown key '{}'; {}", pair.place.Scalar(),
                                          suggestion_for(pair.key, keys)));
    }
    axis.values = values_of(pair, !axis.is_option() && !parameter_named(pair.key).has_commas);
    try {
      for (const std::string& value : axis.values) {
        if (checked_.emplace(axis.key, value).second) check_axis({axis.key, {value}});
      }
    } catch (const std::runtime_error& error) {
      fail(pair.place.Mark(), error.what());
    }
    set_axis(grid, axis);
    if (grid.size() > kMostKeys)
      fail(pair.place.Mark(), fmt::format("a group may have at most {} keys", kMostKeys));
  }

  std::string name_;
  SweepFile file_;
  std::set<std::pair<std::string, std::string>> checked_;
  std::size_t bytes_in_groups_ = 0;
};

}  // namespace

SweepFile read_sweep_file(const std::string& name) {
  return parse_sweep_file(read_text_file(name, kSweepFile), name);
}

SweepFile parse_sweep_file(const std::string& text, const std::string& name) {
  return SweepReader(name).read(text);
}

}  // namespace psbench::bench
