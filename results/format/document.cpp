#include "psbench/results/format/document.h"

#include "psbench/results/format/released.h"

namespace psbench::results {

ParamTexts named_params_of(const Case& shown) {
  static const Params first;
  ParamTexts named = shown.params.differences_from(first);
  std::erase_if(named, [&](const auto& each) { return !is_named(shown, each.first); });
  return named;
}

std::string fact_of(const TaskRecord& task, const std::string& key) {
  const auto found = task.in_force.find(key);
  return found == task.in_force.end() ? "" : found->second;
}

double operation_mb(const Case& measured) {
  // The mean rank of a matrix or a schedule need not send a whole number of bytes.
  if ((!measured.params.text("matrix").empty() || measured.step) && !measured.links.empty()) {
    double sum = 0;
    for (const Link& link : measured.links) sum += static_cast<double>(link.bytes);
    return sum / measured.params.workers() / kBytesPerMb;
  }
  const std::uint64_t bytes = measured.step ? 0 : measured.operation_bytes.value_or(0);
  return bytes > 0 ? static_cast<double>(bytes) / kBytesPerMb : measured.params.data_mb();
}

bool has_servers(const Case& measured) {
  return !measured.tasks.empty() && measured.tasks.front().role == "ps";
}

bool has_usable_figures(const Case& measured) {
  return measured.status == status::kOk && (measured.verified || measured.source);
}

bool is_held_back(const Case& measured) {
  return !measured.params.text("straggler").empty() || measured.background ||
         (measured.step && measured.step->compute_seconds > 0) ||
         (measured.open_loop && !measured.open_loop->overloaded);
}

double typical_us(const std::optional<Latency>& latency) {
  return latency ? latency->p50.value_or(latency->mean.value_or(0)) : 0;
}

double cpu_seconds_per_gb(const std::map<std::string, RoleCost>& roles) {
  double sum = 0;
  for (const auto& [role, cost] : roles) sum += cost.cpu_seconds_per_gb;
  return sum;
}

}  // namespace psbench::results
