#include "psbench/results/analysis/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"

namespace psbench::results {
namespace {

constexpr const char* kWholeName = "name";

// Parses one condition of a selector. It accepts the spellings of flags and sweep files too.
std::pair<std::string, std::string> read_condition(const std::string& item) {
  const std::size_t equals = item.find('=');
  if (equals == std::string::npos) return {"transport", item};
  std::string key = lower_case(split_trimmed(item, '=').front());
  const std::string value = split_trimmed(item.substr(equals + 1), ',').front();
  if (key.find('.') == std::string::npos) std::replace(key.begin(), key.end(), '-', '_');
  if (const auto percent = key == "touch" ? parse_percent(value) : std::nullopt)
    return {key, fmt::format("{}", *percent)};
  if ((key == "sync" || key == "colocate") && (value == "on" || value == "off"))
    return {key, value == "on" ? "true" : "false"};
  if (key != "size" && key != "data_mb") return {key, value};
  const auto bytes = parse_bytes(value, key == "size" ? 1 : 1'000'000);
  return {"data_mb", bytes ? fmt::format("{}", static_cast<double>(*bytes) / kBytesPerMb) : value};
}

Facts conditions_of(const Selection& side) {
  const std::vector<Case>& cases = side.document.cases;
  if (std::ranges::any_of(cases, [&](const Case& each) { return each.name == side.selector; }))
    return {{kWholeName, side.selector}};
  Facts conditions;
  for (const std::string& item : split_trimmed(side.selector, ','))
    conditions.insert(read_condition(item));
  return conditions;
}

bool meets(const Case& each, const Facts& conditions) {
  Facts settings = each.params.options;
  for (const auto& [key, value] : each.params.texts()) settings[key] = value;
  settings[kWholeName] = each.name;
  return std::ranges::all_of(conditions, [&](const auto& condition) {
    const std::string wanted = lower_case(condition.second);
    const auto found = settings.find(condition.first);
    if (found == settings.end())
      return wanted == "default" && condition.first.starts_with(each.params.transport() + ".");
    return lower_case(found->second) == wanted ||
           (parse_bytes(wanted) && parse_bytes(wanted) == parse_bytes(found->second));
  });
}

// Returns the settings that a case must share with the case that it is compared to.
Facts settings_to_match(const Case& each, const std::set<std::string>& named) {
  if (named.contains(kWholeName)) return {};
  const Params& params = each.params;
  Facts settings;
  for (const char* key : {"strategy", "ps", "workers", "data_mb"}) settings[key] = params.text(key);
  for (const auto& [key, value] : named_params_of(each)) settings[key] = value;
  // Different transports have different options, so options must match only within one transport.
  if (!named.contains("transport")) {
    settings.insert(params.options.begin(), params.options.end());
    settings["transport"] = params.transport();
  }
  for (const std::string& key : named) settings.erase(key);
  return settings;
}

std::map<Facts, const Case*> select(const Selection& side, const std::set<std::string>& named) {
  std::map<Facts, const Case*> selected;
  const Facts conditions = conditions_of(side);
  for (const Case& each : side.document.cases) {
    if (!meets(each, conditions)) continue;
    if (const auto [other, is_new] = selected.emplace(settings_to_match(each, named), &each);
        !is_new) {
      throw UsageError(
          fmt::format("'{}' fits both {} and {}; add the setting that tells them apart",
                      side.selector, other->second->name, each.name));
    }
  }
  if (selected.empty()) {
    throw UsageError(
        fmt::format("no case fits '{}'; give a transport, KEY=VALUE, or a whole name such as {}",
                    side.selector, side.document.cases.at(0).name));
  }
  return selected;
}

}  // namespace

std::array<Document, 2> pair_cases(const Selection& baseline, const Selection& candidate) {
  std::set<std::string> named;
  for (const Selection* side : {&baseline, &candidate}) {
    for (const auto& [key, value] : conditions_of(*side)) named.insert(key);
  }
  const auto firsts = select(baseline, named);
  const auto seconds = select(candidate, named);
  std::array<Document, 2> sides{Document{.context = baseline.document.context},
                                Document{.context = candidate.document.context}};
  for (const Case& first : baseline.document.cases) {
    const Facts common = settings_to_match(first, named);
    if (!firsts.contains(common) || firsts.at(common) != &first || !seconds.contains(common))
      continue;
    for (Case* each :
         {&sides[0].cases.emplace_back(first), &sides[1].cases.emplace_back(*seconds.at(common))}) {
      each->name = fmt::format("{} -> {}", first.name, candidate.selector);
      // The settings differ on purpose, so make them equal to avoid warnings.
      const std::uint64_t iters = each->params.iters();
      each->params = first.params;
      each->named_params = first.named_params;
      if (each->timing != first.timing) each->params.set("iters", iters);
      each->chunk_bytes = first.chunk_bytes;
      each->algorithm.reset();
      each->tasks.clear();
    }
  }
  if (sides[0].cases.empty()) {
    throw UsageError(fmt::format(
        "no case of '{}' is otherwise like one of '{}'; name all that differs, or give whole names",
        baseline.selector, candidate.selector));
  }
  return sides;
}

}  // namespace psbench::results
