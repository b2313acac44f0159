#include "psbench/results/analysis/warnings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "psbench/results/analysis/diagnosis.h"
#include "psbench/results/analysis/network_rules.h"
#include "psbench/results/analysis/slow_links.h"

namespace psbench::results {
namespace {

void warn_of_disturbance(const Case& measured, std::vector<Warning>& warnings) {
  if (const auto found = find_disturbance(measured)) {
    warnings.push_back(
        {warning::kDisturbed,
         fmt::format("The run was DISTURBED by {}, which took CPU time from the tasks.",
                     cause_of(*found) == Cause::Quota ? "a CPU quota" : "a busy neighbour")});
  } else if (const std::size_t count = count_disturbed(measured); count > 0) {
    warnings.push_back(
        {warning::kPartlyDisturbed, fmt::format("In {} of {} launches the tasks were kept from "
                                                "their CPUs, which may have lowered the rate.",
                                                count, measured.repetitions.size())});
  }
}

void warn_of_network(const Case& measured, std::vector<Warning>& warnings) {
  for (const Bypass& bypass : find_bypasses(measured)) {
    warnings.push_back(
        {warning::kBypassed,
         fmt::format("THE DATA DID NOT CROSS {} on {}, which received {:.0f}% of the bytes that "
                     "the tasks got. This rate is not that network's; check --interface and the "
                     "transport's device options.",
                     fmt::join(bypass.nics, " or "), bypass.host,
                     100 * bypass.counted_bytes / bypass.payload_bytes)});
  }
  if (const auto errors = find_link_errors(measured)) {
    warnings.push_back(
        {warning::kLinkErrors,
         fmt::format("{} on {} rose by {:.0f}, which points to a bad cable or transceiver.",
                     errors->counter, errors->host, errors->link_errors)});
  }
  // A diagnosis of `loss` or `wire` already reports the retransmissions.
  const std::string cause = measured.limit.value_or(Limit{}).cause;
  if (const double lost = lost_share(Evidence(measured));
      lost > 0 && cause != "loss" && cause != "wire") {
    warnings.push_back(
        {warning::kRetransmissions,
         fmt::format("{:.1f}% of TCP's segments were lost and sent again.", 100 * lost)});
  }
}

void warn_of_overload(const Case& measured, std::vector<Warning>& warnings) {
  if (!measured.open_loop || !measured.open_loop->overloaded) return;
  warnings.push_back(
      {warning::kOverloaded,
       fmt::format("OVERLOADED: the path and the tasks at its ends carried {:.0f} of the {:.0f} "
                   "operations a second that were offered, so the latency grows with the length of "
                   "the run. Lower --rate.",
                   measured.operations_per_s.value_or(0), measured.open_loop->offered_per_s)});
}

void warn_of_setup(const Case& measured, const Context& context, std::vector<Warning>& warnings) {
  const bool one_host = measured.host_count ? *measured.host_count == 1 : !spans_hosts(measured);
  // A run without a launcher is local on purpose, and needs no warning.
  if (context.launcher && !measured.tasks.empty() && one_host) {
    warnings.push_back(
        {warning::kOneHost,
         fmt::format("All tasks are on one host, {}, so the data crosses no network. To measure "
                     "one, give psbench at least two hosts or agents.",
                     measured.tasks.front().host)});
  }
  if (measured.emulated) {
    warnings.push_back({warning::kEmulated,
                        fmt::format("The figures are emulated, and say nothing of hardware: {}.",
                                    *measured.emulated)});
  }
  if (measured.tunnelled.value_or(false)) {
    warnings.push_back({warning::kTunnelled,
                        "The data goes through ssh tunnels, so the rate is not the network's."});
  }
  if (measured.shared_gpu.value_or(false))
    warnings.push_back({warning::kSharedGpu, "A link has both ends on one GPU."});
}

}  // namespace

void add_warnings(Case& measured, const Context& context) {
  std::vector<Warning> found;
  if (measured.mb_per_s) {
    warn_of_disturbance(measured, found);
    warn_of_network(measured, found);
    warn_of_overload(measured, found);
  }
  warn_of_setup(measured, context, found);
  add_new_kinds(measured.warnings, found);
}

void add_new_kinds(std::vector<Warning>& warnings, const std::vector<Warning>& more) {
  const std::vector<Warning> known = warnings;
  for (const Warning& each : more) {
    if (!has_warning(known, each.kind)) warnings.push_back(each);
  }
}

bool has_warning(const std::vector<Warning>& warnings, const std::string& kind) {
  return std::ranges::any_of(warnings, [&](const Warning& each) { return each.kind == kind; });
}

bool has_warning(const Case& measured, const std::string& kind) {
  return has_warning(measured.warnings, kind);
}

}  // namespace psbench::results
