#include "psbench/bench/study/check/lost_hosts.h"

#include <fmt/format.h>

namespace psbench::bench {
namespace {

// Returns the reason why a lost host is not at fault, if there is one.
std::optional<std::string> reason_not_at_fault(const Fleet& fleet, std::uint32_t host,
                                               bool most_are_silent) {
  const Supervisor& supervisor = fleet.coordinator().supervisor();
  const Loss kind = supervisor.kind_of_loss(fleet.agent_of(host));
  if (kind == Loss::Incompatible) return "psbench could not work there";
  if (supervisor.outlasted_patience())
    return "psbench was paused for so long that its agents left, and --resume goes on from here";
  if (kind == Loss::Silent && most_are_silent)
    return "Most agents fell silent, so the fault may be the coordinator's or its network's";
  return std::nullopt;
}

}  // namespace

void report_lost_hosts(const Fleet& fleet, std::vector<results::FleetFinding>& findings,
                       results::Check& check) {
  const std::vector<std::string>& names = fleet.names();
  std::vector<std::uint32_t> lost;
  std::size_t silent = 0;
  for (std::uint32_t host = 0; host < names.size(); ++host) {
    if (!fleet.loss_of(host)) continue;
    lost.push_back(host);
    silent +=
        fleet.coordinator().supervisor().kind_of_loss(fleet.agent_of(host)) == Loss::Silent ? 1 : 0;
  }
  std::vector<results::FleetFinding> unreachable;
  std::map<std::string, results::Unchecked> excused;
  for (const std::uint32_t host : lost) {
    const std::vector only{names[host]};
    const auto excuse = reason_not_at_fault(fleet, host, 2 * silent > names.size());
    // An excused host keeps the findings from before it was lost.
    std::erase_if(findings, [&](const auto& each) {
      return each.host_at_fault() == only.front() &&
             (!excuse || each.kind == results::kind::kUnreachable);
    });
    if (excuse) {
      excused[*excuse].hosts.push_back(names[host]);
      excused[*excuse].sentence = fmt::format("{}: {}.", *excuse, fleet.loss_of(host).value_or(""));
    } else {
      unreachable.push_back(
          {.kind = results::kind::kUnreachable, .hosts = only, .reason = fleet.loss_of(host)});
    }
  }
  findings.insert(findings.begin(), unreachable.begin(), unreachable.end());
  for (const auto& [excuse, unchecked] : excused) check.unchecked.push_back(unchecked);
}

}  // namespace psbench::bench
