#include "psbench/bench/suite/sweep_file.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <set>

#include "psbench/bench/suite/parameters.h"
#include "psbench/results/error.h"
#include "psbench/results/text_file.h"
#include "psbench/transport/options.h"

namespace psbench::bench {
namespace {

const std::vector<std::string> kSweepSettings{"repetitions", "min-time", "precision", "budget",
                                              "seed",        "timeout",  "label"};

struct Pair {
  std::string key;  // In the spelling of flags.
  YAML::Node place;
  YAML::Node value;
};

class SweepReader {
 public:
  explicit SweepReader(std::string name) : name_(std::move(name)) {}

  SweepFile read() {
    const YAML::Node root = load();
    Grid defaults;
    std::vector<Pair> groups;
    for (const Pair& pair : pairs_of(root)) {
      if (pair.key == "groups") {
        groups = pairs_of(pair.value);
      } else if (pair.key == "defaults") {
        for (const Pair& inner : pairs_of(pair.value)) read_pair(inner, defaults, true);
      } else {
        read_pair(pair, defaults, true);
      }
    }
    for (const Pair& group : groups) {
      Grid grid = defaults;
      for (const Pair& pair : pairs_of(group.value)) read_pair(pair, grid, false);
      file_.groups.emplace_back(group.place.Scalar(), grid);
    }
    if (groups.empty()) file_.groups.emplace_back("", defaults);
    return file_;
  }

 private:
  [[noreturn]] void fail(const YAML::Mark& mark, const std::string& problem) const {
    throw results::FileError(fmt::format("{}, line {}: {}", name_, mark.line + 1, problem));
  }

  [[nodiscard]] YAML::Node load() const {
    // A no-break space comes from pasting out of a web page.
    const std::string text =
        boost::replace_all_copy(results::read_text_file(name_), "\xC2\xA0", " ");
    try {
      std::vector<YAML::Node> documents = YAML::LoadAll(text);
      std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
      if (documents.empty()) throw results::FileError(fmt::format("{}: it is empty", name_));
      if (documents.size() > 1)
        fail(documents[1].Mark(), "a second document; put its cases in a group");
      return documents.front();
    } catch (const YAML::Exception& error) {
      fail(error.mark,
           "this is not valid YAML: " + error.msg +
               (text.find('\t') != std::string::npos ? "; indent with spaces, not tabs" : ""));
    }
  }

  [[nodiscard]] std::vector<Pair> pairs_of(const YAML::Node& map) const {
    if (!map.IsMap() && !map.IsNull()) fail(map.Mark(), "expected lines of `key: value`");
    std::vector<Pair> pairs;
    std::set<std::string> seen;
    for (const auto& item : map) {
      std::string key = transport::lower_case(boost::trim_copy(item.first.Scalar()));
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
      return commas_separate ? results::split_trimmed(pair.value.Scalar(), ',')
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
    if (pair.key == "set") {
      for (const Pair& option : pairs_of(pair.value)) read_axis(option, grid);
    } else if (std::find(kSweepSettings.begin(), kSweepSettings.end(), pair.key) ==
               kSweepSettings.end()) {
      read_axis(pair, grid);
    } else if (for_whole_sweep && pair.value.IsScalar()) {
      file_.settings[pair.key] = boost::trim_copy(pair.value.Scalar());
    } else {
      fail(pair.place.Mark(),
           fmt::format("'{}' takes one value for the whole sweep; put it at the top", pair.key));
    }
  }

  void read_axis(const Pair& pair, Grid& grid) const {
    Axis axis{pair.key};
    std::vector<std::string> keys = kSweepSettings;
    keys.insert(keys.end(), {"defaults", "groups", "set"});
    bool known = axis.is_option();
    for (const Parameter& parameter : parameters()) {
      keys.push_back(parameter.name);
      known = known || parameter.name == pair.key;
    }
    if (!known) {
      fail(pair.place.Mark(), fmt::format("unknown key '{}'; did you mean '{}'?",
                                          pair.place.Scalar(), results::nearest(pair.key, keys)));
    }
    axis.values = values_of(pair, !axis.is_option() && !parameter_named(pair.key).has_commas);
    try {
      check_axis(axis);
    } catch (const std::runtime_error& error) {
      fail(pair.place.Mark(), error.what());
    }
    set_axis(grid, axis);
  }

  std::string name_;
  SweepFile file_;
};

}  // namespace

SweepFile read_sweep_file(const std::string& name) { return SweepReader(name).read(); }

}  // namespace psbench::bench
