// Writes Prometheus' text format, as node_exporter's textfile collector reads it. Every metric is a
// gauge in base units, and no sample has a timestamp, which that collector refuses.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "psbench/base/dates.h"
#include "psbench/results/analysis/fleet.h"
#include "psbench/results/report/check_findings.h"
#include "psbench/results/report/formats.h"

namespace psbench::results {
namespace {

using Labels = std::map<std::string, std::string>;

Labels with(Labels labels, const Labels& more) {
  labels.insert(more.begin(), more.end());
  return labels;
}

class Exposition {
 public:
  // `help` is a literal of this file, and so needs no escaping. A series that is repeated keeps its
  // first value.
  void add(const std::string& name, const char* help, const Labels& labels,
           std::optional<double> value, double scale = 1) {
    if (!value) return;
    Lines pairs;
    for (const auto& [key, text] : labels) {
      std::string escaped = boost::replace_all_copy(printable(text), "\\", "\\\\");
      boost::replace_all(escaped, "\"", "\\\"");
      if (!text.empty()) pairs.push_back(fmt::format("{}=\"{}\"", key, escaped));
    }
    Family& family = families_["psbench_" + name];
    family.help = help;
    family.samples.emplace(pairs.empty() ? "" : fmt::format("{{{}}}", fmt::join(pairs, ",")),
                           *value * scale);
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      text += fmt::format("# HELP {0} {1}\n# TYPE {0} gauge\n", name, family.help);
      for (const auto& [labels, value] : family.samples)
        text += fmt::format("{}{} {}\n", name, labels, value);
    }
    return text;
  }

 private:
  struct Family {
    std::string help;
    std::map<std::string, double> samples;
  };

  std::map<std::string, Family> families_;
};

constexpr double kSecondsInAMicrosecond = 1e-6;

// An emulated figure must never continue the series of a real one.
Labels emulation_label(bool emulated) { return {{"emulated", emulated ? "true" : ""}}; }

void add_case(const Entry& entry, Exposition& out) {
  const Case& shown = *entry.result;
  const Labels labels = with({{"case", entry.name}, {"transport", shown.params.transport()}},
                             emulation_label(shown.emulated.has_value()));
  out.add("case_verified", "Whether the case ran and its data was verified.",
          with(labels, {{"status", shown.status}}), shown.verified ? 1 : 0);
  for (const Warning& each : shown.warnings)
    out.add("case_warning", "A warning about the case's figures.",
            with(labels, {{"kind", each.kind}}), 1);
  if (!has_usable_figures(shown)) return;
  if (const auto& latency = shown.latency_us) {
    for (const auto& [name, value] : {std::pair("p50", latency->p50),
                                      {"p99", latency->p99},
                                      {"max", latency->max},
                                      {"mean", latency->mean},
                                      {"min", latency->min},
                                      {"p90", latency->p90},
                                      {"p999", latency->p999}})
      out.add("case_latency_seconds", "The time of one operation.",
              with(labels, {{"statistic", name}}), value, kSecondsInAMicrosecond);
  }
  if (!shown.mb_per_s) return;
  out.add("case_rate_bytes_per_second", "The median payload rate of all workers together.", labels,
          shown.mb_per_s->median, kBytesPerMb);
  out.add("case_rate_low_bytes_per_second", "The lower end of that rate's confidence interval.",
          labels, shown.mb_per_s->ci_low, kBytesPerMb);
  out.add("case_rate_high_bytes_per_second", "The upper end of that rate's confidence interval.",
          labels, shown.mb_per_s->ci_high, kBytesPerMb);
  out.add("case_busbw_bytes_per_second", "A collective's bus bandwidth.", labels,
          shown.busbw_mb_per_s, kBytesPerMb);
  out.add("case_fairness_ratio", "Jain's index of the workers' rates.", labels, shown.fairness);
  out.add("case_step_communication_seconds", "The communication in one step of a job.", labels,
          shown.step.value_or(JobStep{}).communication_seconds);
  if (const auto& background = shown.background) {
    out.add("case_background_rate_bytes_per_second", "The payload rate of the background traffic.",
            labels, background->mb_per_s, kBytesPerMb);
    const Latency alone = background->alone.latency_us.value_or(Latency{});
    for (const auto& [name, value] : {std::pair("p50", alone.p50), {"p99", alone.p99}})
      out.add("case_latency_alone_seconds", "The time of one operation without the background.",
              with(labels, {{"statistic", name}}), value, kSecondsInAMicrosecond);
  }
  for (const NicTraffic& nic : shown.nics.value_or(std::vector<NicTraffic>{})) {
    out.add("case_nic_rate_bytes_per_second",
            "The payload rate through a NIC, in both directions together.",
            with(labels, {{"host", nic.host}, {"nic", nic.name}}), nic.mb_per_s, kBytesPerMb);
  }
}

// A series for each pair would be too many in a large fleet, so each host has its medians.
void add_rail(const Rail& rail, const Labels& common, Exposition& out) {
  const Labels labels = with(common, {{"rail", rail.name}});
  out.add("check_healthy_rate_bytes_per_second",
          "The rate that the rail's pairs are judged against.", labels, rail.healthy_mb_per_s,
          kBytesPerMb);
  for (const auto& [side, pairs] : pairs_by_host(rail)) {
    const auto& [host, direction] = side;
    const Labels own = with(
        labels, {{"host", host},
                 {"direction", direction},
                 {"switch", rail.switches.contains(host) ? rail.switches.at(host).switch_ : ""}});
    out.add("check_host_rate_bytes_per_second", "The median rate of the host's pairs.", own,
            quantile_of(pairs, &PairFigures::mb_per_s), kBytesPerMb);
    out.add("check_host_latency_seconds", "The median round trip of the host's pairs.", own,
            quantile_of(pairs, &PairFigures::latency_us), kSecondsInAMicrosecond);
    out.add("check_host_loss_ratio", "The median share of packets that the host's pairs lost.", own,
            quantile_of(pairs, &PairFigures::loss));
  }
  for (const UplinkFigures& uplink : rail.uplinks) {
    const Labels own = with(labels, {{"switch", uplink.switch_}, {"direction", uplink.direction}});
    out.add("check_uplink_rate_bytes_per_second",
            "What the uplink carried for all of its hosts at once.", own, uplink.mb_per_s,
            kBytesPerMb);
    out.add("check_uplink_oversubscription_ratio",
            "The oversubscription of an uplink that was full.", own, uplink.oversubscription);
  }
}

}  // namespace

std::string cases_prometheus(const Report& report) {
  Exposition out;
  for (const Entry* entry : report.all()) add_case(*entry, out);
  return out.text();
}

std::string check_prometheus(const CheckReport& report) {
  const auto& [document, check] = report;
  Exposition out;
  const Labels labels =
      with({{"transport", check.transport}}, emulation_label(check.emulated.has_value()));
  out.add("check_start_timestamp_seconds", "When the check began.", labels,
          static_cast<double>(parse_date(document.context.date).value_or(0)));
  out.add("check_finished", "Whether the check ran to its end.", labels, check.finished ? 1 : 0);
  for (const Rail& rail : check.rails) add_rail(rail, labels, out);
  if (check.all_rails) add_rail(*check.all_rails, labels, out);
  if (!document.findings) return out.text();
  out.add("check_findings", "The number of findings.", labels,
          static_cast<double>(document.findings->size()));
  std::set<std::string> at_fault;
  for (const FleetFinding& each : *document.findings) {
    at_fault.insert(each.host_at_fault().value_or(""));
    out.add("check_finding", "A finding, with the hosts or the switches that it blames.",
            with(labels,
                 {{"kind", each.kind},
                  {"direction", each.direction},
                  {"rail", each.rail.value_or("")},
                  {"hosts", each.switch_part ? "" : some_names(each.hosts)},
                  {"switch", each.switch_.value_or(some_names(each.switches.value_or(Lines{})))}}),
            1);
  }
  std::set<std::string> unchecked;
  for (const Unchecked& each : check.unchecked)
    unchecked.insert(each.hosts.begin(), each.hosts.end());
  for (const Host& host : document.context.hosts) {
    const Labels own = with(labels, {{"host", host.name}});
    out.add("check_host_at_fault", "Whether a finding blames the host alone.", own,
            at_fault.contains(host.name) ? 1 : 0);
    out.add("check_host_unchecked", "Whether the check could neither pass nor fail the host.", own,
            unchecked.contains(host.name) ? 1 : 0);
  }
  return out.text();
}

}  // namespace psbench::results
