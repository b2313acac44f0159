#include "psbench/bench/spec/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/base/units.h"
#include "psbench/bench/spec/background_flags.h"
#include "psbench/bench/spec/jobs/case_schedule.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/spec/traffic_matrix.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

std::string owner_of(const Axis& option) { return option.key.substr(0, option.key.find('.')); }

std::uint64_t range_unit_of(const Axis& axis) {
  return axis.is_option() ? 1 : parameter_named(axis.key).range_unit;
}

void append_range(const Axis& axis, const std::string& range, std::vector<std::string>& values) {
  const auto refuse = [&](const std::string& why) {
    return UsageError(fmt::format("{} cannot be '{}': {}", axis.key, range, why));
  };
  const std::uint64_t unit = range_unit_of(axis);
  const auto read_end = [&](const std::string& text) {
    if (const auto number = parse_bytes(boost::trim_copy(text), unit); number > 0)
      return number.value_or(0);
    throw refuse(
        fmt::format("its end '{}' is not a number or a size above zero", boost::trim_copy(text)));
  };
  const std::size_t dots = range.find("..");
  if (!axis.is_option() && parameter_named(axis.key).expand_range) {
    try {
      const auto all = parameter_named(axis.key).expand_range(
          boost::trim_copy(range.substr(0, dots)), boost::trim_copy(range.substr(dots + 2)));
      values.insert(values.end(), all.begin(), all.end());
      return;
    } catch (const UsageError& error) {
      throw refuse(error.what());
    }
  }
  const std::uint64_t first = read_end(range.substr(0, dots));
  const std::uint64_t last = read_end(range.substr(dots + 2));
  if (first > last) throw refuse("a range doubles from small to large, as 1..16 does");
  for (std::uint64_t value = first; value <= last; value *= 2)
    values.push_back(fmt::format("{}{}", value, unit == 1 ? "" : "B"));
}

void set_value(CaseSpec& spec, const Axis& axis, const std::string& value) {
  if (!axis.is_option()) return parameter_named(axis.key).set(spec, value);
  spec.options[axis.key] = value;
  try {
    const auto known = transport::find_transport(spec.transport).describe().options;
    std::vector<std::string> keys;
    for (const transport::OptionSpec& option : known) keys.push_back(option.key);
    if (!keys.empty() && std::find(keys.begin(), keys.end(), axis.key) == keys.end()) {
      throw UsageError(
          fmt::format("unknown option '{}'; {}", axis.key, suggestion_for(axis.key, keys)));
    }
    spec.options[axis.key] = transport::Options(known, spec.options).text(axis.key);
  } catch (const transport::Unavailable&) {
    return;  // The case will be skipped, with the reason.
  }
}

std::vector<CaseSpec> vary(const std::vector<CaseSpec>& cases, const Axis& axis) {
  const std::vector<std::string> values = expand(axis);
  std::vector<CaseSpec> varied;
  for (const CaseSpec& base : cases) {
    if (axis.is_option() && owner_of(axis) != base.transport) {
      varied.push_back(base);
      continue;
    }
    for (const std::string& value : values) set_value(varied.emplace_back(base), axis, value);
  }
  return varied;
}

// The count includes duplicates. It is a double so that no product overflows.
double count_cases(const Grid& grid) {
  double cases = 1;
  std::vector<std::string> transports{CaseSpec().transport};
  std::map<std::string, double> option_cases;
  for (const Axis& axis : grid) {
    const std::vector<std::string> values = expand(axis);
    if (axis.key == "transport") {
      transports = values;
    } else {
      (axis.is_option() ? option_cases.try_emplace(owner_of(axis), 1).first->second : cases) *=
          static_cast<double>(values.size());
    }
  }
  double transport_cases = 0;
  for (const std::string& name : transports)
    transport_cases += option_cases.try_emplace(lower_case(name), 1).first->second;
  return cases * transport_cases;
}

void check_case_count(double cases, std::size_t most = kMaxCases) {
  if (cases > static_cast<double>(most))
    throw UsageError(fmt::format("the sweep has more than {} cases; shorten its lists", most));
}

// A GPU-only transport defaults to GPU memory, and its cases in host memory are dropped.
void imply_memory(const Grid& grid, std::vector<CaseSpec>& cases) {
  std::map<std::string, bool> gpu_only;
  for (const CaseSpec& spec : cases) {
    if (!gpu_only.contains(spec.transport)) gpu_only[spec.transport] = needs_gpu(spec.transport);
  }
  const auto impossible = [&](const CaseSpec& spec) {
    return gpu_only[spec.transport] && !spec.on_gpu();
  };
  if (has_axis(grid, "memory")) std::erase_if(cases, impossible);
  if (cases.empty()) throw UsageError("this transport carries GPU memory only; drop --memory host");
  for (CaseSpec& spec : cases) {
    if (impossible(spec)) spec.memory = transport::MemoryKind::Cuda;
  }
}

// Whether the grid compares several synchronous strategies, which need equal numbers of workers.
bool compares_steps(const Grid& grid) {
  bool synchronous = has_axis(grid, "sync");
  bool collective = false;
  bool several = false;
  for (const Axis& axis : grid) {
    if (axis.key != "strategy") continue;
    several = axis.values.size() > 1;
    for (const std::string& name : axis.values) {
      CaseSpec spec;
      parameter_named(axis.key).set(spec, name);
      collective = collective || spec.has_collective();
      synchronous = synchronous || find_strategy(spec.strategy).synchronous();
    }
  }
  return several && collective && synchronous;
}

// A matrix implies the strategy that takes one, unless the list of strategies has that already.
void imply_matrix_strategy(const Grid& grid, std::vector<CaseSpec>& cases) {
  const auto takes_matrix = [](const CaseSpec& spec) {
    return find_strategy(spec.strategy).needs_matrix();
  };
  if (!has_axis(grid, "matrix") || std::ranges::any_of(cases, takes_matrix)) return;
  const std::string& uneven = std::ranges::find_if(strategies(), &Strategy::needs_matrix)->name;
  for (CaseSpec& spec : cases) {
    if (!has_axis(grid, "strategy") || find_strategy(spec.strategy).with_matrix == uneven)
      spec.strategy = uneven;
  }
}

// A file to replay implies the strategy that reads one.
void imply_replay_strategy(const Grid& grid, std::vector<CaseSpec>& cases) {
  const bool has_file = has_axis(grid, "replay");  // This is the flag, not the strategy.
  if (!has_file || has_axis(grid, "strategy")) return;
  for (CaseSpec& spec : cases)
    spec.strategy = std::ranges::find(strategies(), ScheduleSource::File, &Strategy::source)->name;
}

// Each host gets a rank for each offset within the stride, and each group is whole.
std::uint32_t default_ranks(const CaseSpec& spec, std::uint32_t suggested) {
  const std::uint32_t in_group =
      spec.matrix.empty() ? spec.group_size.value_or(2) : find_matrix(spec.matrix).words.size();
  const bool is_fixed = !spec.matrix.empty() && !spec.group_size;
  return (is_fixed ? in_group : std::max(suggested, in_group)) * spec.group_stride;
}

// A tail needs many more samples than a rate does, and an open loop is about small operations.
void complete_load(const Grid& grid, CaseSpec& spec) {
  constexpr double kSecondsOfALaunch = 1;
  spec.size_given = has_axis(grid, "data-mb") || !spec.model.empty() || !spec.matrix.empty() ||
                    spec.block_bytes > 0 || spec.has_schedule();
  spec.in_flight_given = has_axis(grid, "in-flight");
  if (spec.rate || !spec.background_flags.empty()) spec.seconds = kSecondsOfALaunch;
  if (spec.rate && !spec.size_given) spec.bytes = spec.rate->in_bits ? 64 << 10 : 4 << 10;
}

void complete_size(const Grid& grid, CaseSpec& spec) {
  if (!spec.model.empty()) require_known_tensors(spec.model);
  const std::uint64_t element = kernels::element_bytes(spec.dtype);
  if (!spec.model.empty() && !has_axis(grid, "data-mb"))
    spec.bytes = find_model(spec.model).in_elements(element).elements() * element;
  if (!spec.matrix.empty() && !has_axis(grid, "data-mb"))
    spec.bytes = find_matrix(spec.matrix).mean_words() * kernels::kWordBytes;
  spec.bytes = (spec.bytes + element / 2) / element * element;
}

// Fills in what follows from other parameters, and clears what has no effect.
void complete(const Grid& grid, const TaskCounts& counts, CaseSpec& spec) {
  for (const Parameter& parameter : parameters()) {
    if (!parameter.applies_to(spec)) parameter.reset(spec);
  }
  const bool on_every_host = spec.colocate && !counts.from_roles;
  const std::uint32_t workers = on_every_host ? counts.hosts : counts.workers;
  if (!has_axis(grid, "ps")) spec.servers = on_every_host ? counts.hosts : counts.servers;
  if (!has_axis(grid, "workers")) {
    spec.workers = spec.has_servers() && !compares_steps(grid)
                       ? std::max(workers, spec.has_collective() ? 2U : 1U)
                       : default_ranks(spec, counts.ranks);
  }
  if (spec.workers > kMaxTasksPerRole && (spec.group_size || spec.group_stride > 1))
    throw UsageError("the groups need more than 1024 ranks; lower --group-size or --group-stride");
  spec.iters_fixed = has_axis(grid, "iters");
  complete_load(grid, spec);
  spec.sync = spec.sync || find_strategy(spec.strategy).synchronous();
  if (!spec.has_servers()) spec.servers = 0;
  if (spec.has_schedule()) {
    if (!has_axis(grid, "dtype") && spec.replay.empty()) spec.dtype = kernels::DType::BFloat16;
    return add_schedule(spec, has_axis(grid, "workers"));
  }
  complete_size(grid, spec);
}

void check_axis_applies(const Axis& axis, const std::vector<CaseSpec>& cases) {
  const auto applies = [&](const CaseSpec& spec) {
    return axis.is_option() ? spec.options.contains(axis.key)
                            : parameter_named(axis.key).applies_to(spec);
  };
  if (std::ranges::any_of(cases, applies)) return;
  if (!axis.is_option())
    throw UsageError(fmt::format("--{} {}", axis.key, parameter_named(axis.key).scope.complaint));
  throw UsageError(fmt::format(
      "option '{}' belongs to no transport of this run; `psbench info` lists the options",
      axis.key));
}

std::vector<CaseSpec> combinations_of(const Grid& grid) {
  std::vector<CaseSpec> cases(1);
  for (const Parameter& parameter : parameters()) {
    for (const Axis& axis : grid) {
      if (axis.key == parameter.name) cases = vary(cases, axis);
    }
  }
  for (const Axis& axis : grid) {
    if (axis.is_option()) cases = vary(cases, axis);
  }
  imply_memory(grid, cases);
  imply_matrix_strategy(grid, cases);
  imply_replay_strategy(grid, cases);
  return cases;
}

// The background takes the foreground's transport, but none of its options.
void add_background(const TaskCounts& counts, CaseSpec& spec) {
  if (spec.background_flags.empty()) return;
  try {
    Grid grid = grid_of_background(spec.background_flags);
    if (!has_axis(grid, "transport")) grid.push_back({"transport", {spec.transport}});
    std::vector<CaseSpec> only = combinations_of(grid);
    complete(grid, counts, only.front());
    for (const Axis& axis : grid) {
      if (!axis.is_option()) check_axis_applies(axis, only);
    }
    only.front().seconds = kEndlessSeconds;
    spec.background_name = case_of(only.front()).name;
    spec.background = std::make_shared<const CaseSpec>(only.front());
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("in --background, {}", error.what()));
  }
}

// In a sweep of transports, each background takes only the options of its own.
void check_background_options(const std::vector<CaseSpec>& cases) {
  std::map<std::string, std::vector<CaseSpec>> by_flags;
  for (const CaseSpec& spec : cases) {
    if (spec.background) by_flags[spec.background_flags].push_back(*spec.background);
  }
  for (const auto& [flags, backgrounds] : by_flags) {
    for (const Axis& axis : grid_of_background(flags)) check_axis_applies(axis, backgrounds);
  }
}

}  // namespace

std::string Axis::main_key() const { return is_option() ? key : parameter_named(key).main_name(); }

bool has_axis(const Grid& grid, const std::string& key) {
  return std::ranges::any_of(grid, [&](const Axis& axis) { return axis.main_key() == key; });
}

void set_axis(Grid& grid, const Axis& axis) {
  const auto same = std::ranges::find(grid, axis.main_key(), &Axis::main_key);
  (same != grid.end() ? *same : grid.emplace_back()) = axis;
}

std::vector<std::string> expand(const Axis& axis) {
  std::vector<std::string> values;
  for (const std::string& value : axis.values) {
    if (axis.key == "transport" && lower_case(value) == "all") {
      for (const std::string& name : transport::transport_names()) values.push_back(name);
    } else if (value.find("..") != std::string::npos && range_unit_of(axis) > 0) {
      append_range(axis, value, values);
    } else {
      values.push_back(value);
    }
    check_case_count(static_cast<double>(values.size()));
  }
  return values;
}

void check_axis(const Axis& axis) {
  vary({axis.is_option() ? CaseSpec{.transport = owner_of(axis)} : CaseSpec{}}, axis);
}

std::vector<CaseSpec> combine(const std::vector<Grid>& grids, const TaskCounts& counts,
                              std::size_t most) {
  double count = 0;
  for (const Grid& grid : grids) check_case_count(count += count_cases(grid), most);
  std::set<Verification> verifications;
  for (const Grid& grid : grids) {
    Grid only = grid;
    std::erase_if(only, [](const Axis& axis) { return axis.key != "verify"; });
    for (const CaseSpec& spec : combinations_of(only)) verifications.insert(spec.verification);
  }
  std::vector<CaseSpec> all;
  std::set<std::string> names;
  for (const Grid& grid : grids) {
    for (CaseSpec& spec : combinations_of(grid)) {
      complete(grid, counts, spec);
      add_background(counts, spec);
      spec.verification_varies = verifications.size() > 1;
      if (names.insert(case_of(spec).name).second) all.push_back(std::move(spec));
    }
  }
  check_background_options(all);
  std::set<std::string> checked;
  for (const Grid& grid : grids) {
    for (const Axis& axis : grid) {
      if (checked.insert(axis.key).second) check_axis_applies(axis, all);
    }
  }
  return all;
}

}  // namespace psbench::bench
