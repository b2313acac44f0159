#include "psbench/results/analysis/ceilings.h"

#include <algorithm>
#include <cstdlib>

#include "psbench/results/format/released.h"

namespace psbench::results {
namespace {

std::optional<Ceiling> unless_beaten(Ceiling::Kind kind, double ceiling, double rate) {
  return rate <= ceiling ? std::optional(Ceiling{kind, ceiling, rate / ceiling}) : std::nullopt;
}

}  // namespace

bool takes_turns(const Case& measured) {
  return measured.params.strategy == "both" && measured.tasks.size() == 2 &&
         measured.tasks[0].links <= 1;
}

std::optional<Ceiling> nic_ceiling(const Case& measured, double mb_per_s) {
  // Servers and a collective together share the ports in no one ratio.
  if (measured.emulated || (measured.algorithm && has_servers(measured))) return std::nullopt;
  const FactKeys& keys = fact_keys_of(measured);
  std::map<std::string, double> gbit_of_port;
  for (const Task& task : measured.tasks) {
    const double gbit = std::strtod(fact_of(task, keys.link_rate).c_str(), nullptr);
    // Where there are servers, all traffic passes their ports.
    if (gbit <= 0 || (task.role != "ps" && has_servers(measured))) continue;
    std::string port = task.host;
    for (const std::string& key : keys.port) port += " " + fact_of(task, key);
    gbit_of_port[port] = gbit;
  }
  double total = 0;
  for (const auto& [port, gbit] : gbit_of_port) total += gbit * kMbInAGbit;
  if (measured.algbw_mb_per_s && measured.busbw_mb_per_s)
    total *= *measured.algbw_mb_per_s / *measured.busbw_mb_per_s;
  // Traffic within one host turns round in the NIC, and may beat the wire's rate.
  return unless_beaten(Ceiling::Kind::NicRate, takes_turns(measured) ? total / 2 : total, mb_per_s);
}

std::optional<Ceiling> lowest_ceiling(const Case& measured, double mb_per_s, bool mostly_adding) {
  std::optional<Ceiling> lowest = nic_ceiling(measured, mb_per_s);
  // Noise only ever slows a sample down.
  const auto consider = [&](Ceiling::Kind kind, const std::vector<double>& samples) {
    if (samples.empty()) return;
    const auto ceiling =
        unless_beaten(kind, *std::max_element(samples.begin(), samples.end()), mb_per_s);
    if (ceiling && (!lowest || ceiling->mb_per_s < lowest->mb_per_s)) lowest = ceiling;
  };
  consider(Ceiling::Kind::InProcessAdd, measured.ceilings.add_mb_per_s);
  if (!mostly_adding) consider(Ceiling::Kind::WithoutAdd, measured.ceilings.assign_mb_per_s);
  return lowest;
}

}  // namespace psbench::results
