#include "psbench/results/format/document.h"

#include <fmt/format.h>

#include <algorithm>

namespace psbench::results {

Settings settings_of(const Params& params) {
  Settings settings;
  for_each_field(params, [&](const std::string& key, const auto& value) {
    if constexpr (!std::is_same_v<decltype(value), const Facts&>)
      settings.emplace_back(key, fmt::format("{}", value));
  });
  for (const auto& [key, scalar] : params.others) {
    settings.emplace_back(
        key, std::visit([](const auto& value) { return fmt::format("{}", value); }, scalar));
  }
  return settings;
}

Settings unusual_settings(const Params& params, const Params& defaults) {
  constexpr std::ptrdiff_t kMainParameters = 5;
  const Settings usual = settings_of(defaults);
  Settings unusual = settings_of(params);
  unusual.erase(unusual.begin(), unusual.begin() + kMainParameters);
  std::erase_if(unusual, [&](const auto& setting) {
    return std::find(usual.begin(), usual.end(), setting) != usual.end();
  });
  return unusual;
}

Settings unusual_settings(const Case& shown) {
  Settings unusual = unusual_settings(shown.params, {});
  // --min-time gives each case its own iters, and leaves them out of its name.
  std::erase_if(unusual, [&](const auto& setting) {
    const std::string& key = setting.first;
    return (key == "iters" || shown.params.others.contains(key)) &&
           shown.name.find("/" + key + "=") == std::string::npos;
  });
  return unusual;
}

std::string fact_of(const Task& task, const std::string& key) {
  const auto found = task.in_force.find(key);
  return found == task.in_force.end() ? "" : found->second;
}

double operation_mb(const Case& measured) {
  // The mean row of a matrix need not be a whole number of bytes.
  if (const auto matrix = measured.params.others.find("matrix");
      matrix != measured.params.others.end() && matrix->second != Scalar("") &&
      !measured.links.empty()) {
    double sum = 0;
    for (const Link& link : measured.links) sum += static_cast<double>(link.bytes);
    return sum / measured.params.workers / kBytesPerMb;
  }
  const std::uint64_t bytes = measured.operation_bytes.value_or(0);
  return bytes > 0 ? static_cast<double>(bytes) / kBytesPerMb : measured.params.data_mb;
}

bool has_servers(const Case& measured) {
  return !measured.tasks.empty() && measured.tasks.front().role == "ps";
}

double cpu_seconds_per_gb(const std::map<std::string, RoleCost>& roles) {
  double sum = 0;
  for (const auto& [role, cost] : roles) sum += cost.cpu_seconds_per_gb;
  return sum;
}

}  // namespace psbench::results
