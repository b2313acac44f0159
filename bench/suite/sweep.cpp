#include "psbench/bench/suite/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <set>

#include "psbench/bench/error.h"
#include "psbench/bench/suite/parameters.h"
#include "psbench/results/text_file.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

using results::Params;

constexpr std::size_t kMaxCases = 100'000;

std::string owner_of(const Axis& option) { return option.key.substr(0, option.key.find('.')); }

void append_range(const Axis& axis, const std::string& range, std::vector<std::string>& values) {
  const std::size_t dots = range.find("..");
  const std::uint64_t unit = axis.key == "data-mb" ? 1'000'000 : 1;
  const std::uint64_t first =
      transport::parse_bytes(boost::trim_copy(range.substr(0, dots)), unit).value_or(0);
  const std::uint64_t last =
      transport::parse_bytes(boost::trim_copy(range.substr(dots + 2)), unit).value_or(0);
  if (first == 0 || first > last) {
    throw UsageError(fmt::format(
        "{} cannot be '{}': a range doubles from small to large, as 1..16 does", axis.key, range));
  }
  for (std::uint64_t value = first; value <= last; value *= 2)
    values.push_back(fmt::format("{}{}", value, unit == 1 ? "" : "B"));
}

void set_value(Params& params, const Axis& axis, const std::string& value) {
  if (!axis.is_option()) return parameter_named(axis.key).set(params, value);
  params.options[axis.key] = value;
  try {
    const auto specs = transport::find_transport(params.transport).describe().options;
    std::vector<std::string> keys;
    for (const transport::OptionSpec& spec : specs) keys.push_back(spec.key);
    if (!keys.empty() && std::find(keys.begin(), keys.end(), axis.key) == keys.end()) {
      throw UsageError(fmt::format("unknown option '{}'; did you mean '{}'?", axis.key,
                                   results::nearest(axis.key, keys)));
    }
    params.options[axis.key] = transport::Options(specs, params.options).text(axis.key);
  } catch (const transport::Unavailable&) {
    return;  // The case will be skipped, with the reason.
  }
}

std::vector<Params> vary(const std::vector<Params>& cases, const Axis& axis) {
  const std::vector<std::string> values = expand(axis);
  std::vector<Params> varied;
  for (const Params& base : cases) {
    if (axis.is_option() && owner_of(axis) != base.transport) {
      varied.push_back(base);
      continue;
    }
    for (const std::string& value : values) set_value(varied.emplace_back(base), axis, value);
    if (varied.size() > kMaxCases) {
      throw UsageError(
          fmt::format("the sweep has more than {} cases; shorten its lists", kMaxCases));
    }
  }
  return varied;
}

// A transport for GPU memory alone has that by default, and no case in host memory.
void imply_memory(const Grid& grid, std::vector<Params>& cases) {
  std::map<std::string, bool> gpu_only;
  for (const Params& params : cases) {
    if (!gpu_only.contains(params.transport))
      gpu_only[params.transport] = needs_gpu(params.transport);
  }
  const auto impossible = [&](const Params& params) {
    return gpu_only[params.transport] && params.memory == "host";
  };
  if (has_axis(grid, "memory")) std::erase_if(cases, impossible);
  if (cases.empty()) throw UsageError("this transport carries GPU memory only; drop --memory host");
  for (Params& params : cases) {
    if (impossible(params)) params.memory = "cuda";
    if (params.memory == "host") params.gpus.clear();
  }
}

// A flat vector is always split evenly, and has nothing to fuse.
void drop_model_settings(Params& params) {
  if (!params.model.empty()) return;
  params.placement = Params().placement;
  params.fuse = Params().fuse;
}

void check_every_axis_applies(const Grid& grid, const std::vector<Params>& cases) {
  for (const Axis& axis : grid) {
    const auto has_option = [&](const Params& params) { return params.options.contains(axis.key); };
    if (axis.is_option() && std::none_of(cases.begin(), cases.end(), has_option)) {
      throw UsageError(fmt::format(
          "option '{}' belongs to no transport of this run; `psbench info` lists the options",
          axis.key));
    }
    const auto has_model = [](const Params& params) { return !params.model.empty(); };
    if ((axis.key == "placement" || axis.key == "fuse") &&
        std::none_of(cases.begin(), cases.end(), has_model)) {
      throw UsageError(fmt::format("--{} has no effect on a flat vector; add --model", axis.key));
    }
    const auto has_gpus = [](const Params& params) { return !params.gpus.empty(); };
    if (axis.key == "gpus" && std::none_of(cases.begin(), cases.end(), has_gpus)) {
      throw UsageError("--gpus has no effect on host memory; add --memory cuda");
    }
  }
}

}  // namespace

bool has_axis(const Grid& grid, const std::string& key) {
  return std::any_of(grid.begin(), grid.end(), [&](const Axis& axis) { return axis.key == key; });
}

void set_axis(Grid& grid, const Axis& axis) {
  const auto same = std::find_if(grid.begin(), grid.end(),
                                 [&](const Axis& known) { return known.key == axis.key; });
  (same != grid.end() ? *same : grid.emplace_back()) = axis;
}

std::vector<std::string> expand(const Axis& axis) {
  std::vector<std::string> values;
  for (const std::string& value : axis.values) {
    if (axis.key == "transport" && transport::lower_case(value) == "all") {
      for (const std::string& name : transport::transport_names()) values.push_back(name);
    } else if (axis.key != "model" && value.find("..") != std::string::npos) {
      append_range(axis, value, values);
    } else {
      values.push_back(value);
    }
  }
  return values;
}

void check_axis(const Axis& axis) {
  vary({axis.is_option() ? Params{.transport = owner_of(axis)} : Params{}}, axis);
}

std::vector<Params> combine(const std::vector<Grid>& grids) {
  std::vector<Params> all;
  std::set<std::string> names;
  for (const Grid& grid : grids) {
    std::vector<Params> cases(1);
    for (const Parameter& parameter : parameters()) {
      for (const Axis& axis : grid) {
        if (axis.key == parameter.name) cases = vary(cases, axis);
      }
    }
    for (const Axis& axis : grid) {
      if (axis.is_option()) cases = vary(cases, axis);
    }
    imply_memory(grid, cases);
    for (Params& params : cases) {
      drop_model_settings(params);
      if (names.insert(results::case_name(params)).second) all.push_back(std::move(params));
    }
  }
  for (const Grid& grid : grids) check_every_axis_applies(grid, all);
  return all;
}

}  // namespace psbench::bench
