#include "psbench/bench/cli/case_flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/spec/sweep_file.h"
#include "psbench/bench/spec/value_types.h"

namespace psbench::bench {
namespace {

bool is_all_transports(const Axis& axis) {
  return axis.key == "transport" &&
         std::any_of(axis.values.begin(), axis.values.end(),
                     [](const std::string& value) { return lower_case(value) == "all"; });
}

std::set<std::string> optional_transports(const std::vector<Grid>& grids) {
  std::set<std::string> optional;
  std::set<std::string> named;
  for (const Grid& grid : grids) {
    for (const Axis& axis : grid) {
      if (axis.key != "transport") continue;
      for (const std::string& name : axis.values) {
        if (lower_case(name) != "all") named.insert(transport_name().parse(name));
      }
      if (is_all_transports(axis)) {
        for (const std::string& name : transport::transport_names()) optional.insert(name);
      }
    }
  }
  std::erase_if(optional, [&](const std::string& name) { return named.contains(name); });
  return optional;
}

Grid grid_of_flags(const Arguments& arguments, bool lists) {
  Grid grid;
  for (const Parameter& parameter : parameters()) {
    if (const auto value = arguments.text(parameter.name)) {
      if (has_axis(grid, parameter.main_name())) {
        throw UsageError(fmt::format("--{} and --{} say the same; drop one", parameter.alias_of,
                                     parameter.name));
      }
      grid.push_back({parameter.name,
                      parameter.has_commas ? std::vector{*value} : split_trimmed(*value, ',')});
    }
  }
  std::map<std::string, Axis> options;
  for (const std::string& setting : arguments.all("set")) {
    const std::size_t equals = setting.find('=');
    const Axis option{lower_case(setting.substr(0, equals))};
    if (equals == std::string::npos || !option.is_option()) {
      throw UsageError(fmt::format(
          "--set cannot be '{}': use TRANSPORT.OPTION=VALUE, such as tcp.send=copy", setting));
    }
    Axis& axis = options.try_emplace(option.key, option).first->second;
    if (!lists) axis.values.clear();
    axis.values.push_back(setting.substr(equals + 1));
    set_axis(grid, axis);
  }
  for (const Axis& axis : grid) {
    if (!lists && expand(axis).size() > 1 && !is_all_transports(axis)) {
      throw UsageError(
          fmt::format("{} takes one value here; use `psbench sweep` for a list", axis.key));
    }
  }
  return grid;
}

std::vector<Grid> grids_of_file(Arguments& arguments) {
  const std::vector<std::string> files = arguments.all("file");
  if (files.size() > 1)
    throw UsageError(fmt::format("give one sweep file, not '{}'; lists take commas and no spaces",
                                 fmt::join(files, " ")));
  const SweepFile file =
      files.empty() ? SweepFile{.groups = {{"", {}}}} : read_sweep_file(files.front());
  for (const auto& [key, value] : file.settings)
    arguments.given.try_emplace(key, std::vector{value});

  std::vector<Grid> grids;
  std::vector<std::string> names;
  for (const auto& [name, grid] : file.groups) {
    names.push_back(name);
    grids.push_back(grid);
  }
  const auto wanted = arguments.text("group");
  if (!wanted) return grids;
  std::vector<Grid> chosen;
  for (const std::string& name : split_trimmed(*wanted, ',')) {
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end())
      throw UsageError(fmt::format("--group cannot be '{}': the sweep file's groups are [{}]", name,
                                   fmt::join(names, ", ")));
    chosen.push_back(grids[found - names.begin()]);
  }
  return chosen;
}

}  // namespace

std::vector<Flag> case_flags(bool lists) {
  std::vector<Flag> flags;
  if (lists) {
    flags = {{"file", "FILE", "A YAML sweep file; flags override it", Flag::Kind::Positional},
             {"group", "NAMES", "Run only these groups of the sweep file"}};
  }
  for (const Parameter& parameter : parameters())
    flags.push_back({parameter.name, parameter.placeholder, parameter.help,
                     parameter.placeholder.empty() ? Flag::Kind::Switch : Flag::Kind::Value,
                     parameter.group});
  flags.push_back({"set", "KEY=VALUE", "A transport's option; `psbench info` lists them",
                   Flag::Kind::Repeated, help_group::kDataPath});
  return flags;
}

CaseChoice read_case_flags(Arguments& arguments, bool lists, const TaskCounts& counts) {
  std::vector<Grid> grids = grids_of_file(arguments);
  const Grid overrides = grid_of_flags(arguments, lists);
  CaseChoice choice;
  for (Grid& grid : grids) {
    for (const Axis& axis : overrides) set_axis(grid, axis);
    for (const Axis& axis : grid) choice.given_keys.insert(axis.main_key());
    if (arguments.has("min-time") && has_axis(grid, "iters"))
      throw UsageError("--min-time chooses the iterations; drop it or --iters");
  }
  choice.cases = combine(grids, counts);
  choice.optional_transports = optional_transports(grids);
  return choice;
}

CaseChoice read_one_case(Arguments& arguments, const TaskCounts& counts) {
  CaseChoice choice = read_case_flags(arguments, false, counts);
  if (choice.cases.size() != 1) throw UsageError("this takes one transport, not all");
  return choice;
}

}  // namespace psbench::bench
