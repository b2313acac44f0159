#include "psbench/bench/study/check/fleet_check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/bench/study/check/all_rails.h"
#include "psbench/bench/study/check/lost_hosts.h"
#include "psbench/bench/study/check/rail_findings.h"
#include "psbench/bench/study/check/rail_nics.h"
#include "psbench/bench/study/check/rails.h"
#include "psbench/bench/study/check/switches/switch_ports.h"
#include "psbench/bench/study/check/transport_choice.h"
#include "psbench/results/analysis/fleet.h"
#include "psbench/results/analysis/switch_blame.h"
#include "psbench/results/report/check_findings.h"
#include "psbench/results/report/page.h"

namespace psbench::bench {
namespace {

using Probes = std::vector<protocol::Probed>;

class FleetCheck {
 public:
  FleetCheck(Runner& runner, const CheckSettings& settings, results::Document& document)
      : fleet_(runner),
        coordinator_(runner.coordinator()),
        names_(fleet_.names()),
        tunnelled_(runner.settings().tunnelled),
        settings_(settings),
        spec_(settings.spec),
        document_(document),
        check_(document.check.emplace()) {
    document.context.hosts.clear();
    for (std::uint32_t host = 0; host < names_.size(); ++host) {
      results::Host& entry = document.context.hosts.emplace_back(fleet_.info_of(host).host);
      entry.name = names_[host];
      entry.nics = fleet_.info_of(host).nics;
    }
  }

  void run(const std::optional<results::Check>& earlier) {
    const std::vector<RailPlan> plans =
        fleet_.present().size() < 2 ? std::vector<RailPlan>{} : plan_rails();
    check_.transport = spec_.transport;
    for (const RailPlan& plan : plans) check_.rails.push_back(record_for(plan, earlier));
    check_.differences = results::differences_among(document_.context.hosts, check_.rails);
    if (settings_.cabling) plug_into_switches(*settings_.cabling, document_.context.hosts, check_);
    add_notes_on_fleet();
    const std::vector<Pairing> rounds = rounds_for(names_.size(), settings_.quick);
    total_steps_ = plans.size() * (rounds.size() + kLoadPairings);
    std::vector<RailOutcome> outcomes;
    for (const RailPlan& plan : plans) outcomes.push_back(run_rail(plan, outcomes.size(), rounds));
    std::vector<results::FleetFinding> findings = findings_in(outcomes, check_.rails, names_);
    results::append(findings, load_all_rails(outcomes));
    conclude(std::move(findings));
  }

 private:
  std::vector<RailPlan> plan_rails() {
    HostInfos infos(names_.size());
    std::vector<Interface> usual;
    for (const std::uint32_t host : fleet_.present()) infos[host] = &fleet_.info_of(host);
    for (std::uint32_t host = 0; host < names_.size(); ++host)
      usual.push_back(coordinator_.data_addresses()[fleet_.agent_of(host)]);
    if (tunnelled_) {
      RailPlan only{"ssh"};
      only.ends.assign(names_.size(), RailEnd{usual[fleet_.present().front()]});
      check_.notes.emplace_back("the data went through ssh tunnels, so this measures ssh");
      return {only};
    }
    std::vector<RailPlan> named = named_rails(infos, settings_.interfaces);
    if (!named.empty()) use_interfaces_of(named.front());
    if (settings_.chooses_transport) spec_.transport = choose_transport(fleet_, spec_, check_);
    if (!named.empty()) return named;
    const Probes probes = probe_for_slow_ports_too();
    std::vector<std::vector<HostDevice>> devices;
    for (std::uint32_t host = 0; host < names_.size(); ++host)
      devices.push_back(probes[fleet_.agent_of(host)].devices.nics);
    if (std::any_of(devices.begin(), devices.end(), [](const auto& each) { return !each.empty(); }))
      return device_rails(devices, usual);
    // Options may keep a transport off RDMA ports, or name those that it is to use.
    const bool drives_nics = !transport::find_traits(spec_.transport).nic_option.empty();
    if (settings_.chooses_transport || (drives_nics && spec_.options.empty()))
      report_unused_rdma_ports(fleet_, false, check_);
    if (settings_.chooses_transport) report_unused_rdma_ports(fleet_, true, check_);
    std::vector<RailPlan> rails = network_rails(infos, usual);
    by_interface_ = rails.size() > 1;
    return rails;
  }

  // A transport picks only its host's fastest ports, but a port that came up slower is exactly what
  // a check must find. So this probes again on all hosts with every port that any of them chose.
  Probes probe_for_slow_ports_too() {
    Probes chosen = fleet_.probe(spec_);
    std::set<std::string> names;
    for (const protocol::Probed& probed : chosen) {
      for (const HostDevice& nic : probed.devices.nics) names.insert(nic.name);
    }
    const std::string& key = transport::find_traits(spec_.transport).nic_option;
    if (names.empty() || key.empty() || spec_.options.contains(key)) return chosen;
    CaseSpec listing = spec_;
    listing.options[key] = fmt::format("{}", fmt::join(names, ","));
    Probes listed = fleet_.probe(listing);
    for (std::size_t agent = 0; agent < chosen.size(); ++agent) {
      if (listed[agent].devices.nics.size() < chosen[agent].devices.nics.size()) return chosen;
    }
    spec_ = listing;
    return listed;
  }

  [[nodiscard]] std::string why_not_on(const std::string& rail, std::uint32_t host) const {
    const std::vector<std::string>& closed = fleet_.info_of(host).inaccessible_rdma_ports;
    if (std::find(closed.begin(), closed.end(), rail) != closed.end())
      return fmt::format("sysfs lists its {}, but nothing can open it under /dev/infiniband", rail);
    const auto port = fleet_.info_of(host).nics.find(rail);
    if (port == fleet_.info_of(host).nics.end() || !port->second.contains("link_rate"))
      return fmt::format("it has no {} that is up", rail);
    return fmt::format("its {} is down, or slower than its other ports: {}", rail,
                       port->second.at("link_rate"));
  }

  void use_interfaces_of(const RailPlan& plan) {
    std::vector<Interface> interfaces = coordinator_.data_addresses();
    for (std::uint32_t host = 0; host < names_.size(); ++host) {
      if (const auto& end = plan.ends[host]) interfaces[fleet_.agent_of(host)] = end->interface;
    }
    coordinator_.use_interfaces(interfaces);
    by_interface_ = true;
  }

  [[nodiscard]] results::Rail record_for(const RailPlan& plan,
                                         const std::optional<results::Check>& earlier) const {
    results::Rail record{.name = plan.name,
                         .vector_bytes = settings_.chooses_size ? 0 : spec_.bytes};
    for (std::size_t host = 0; host < names_.size(); ++host) {
      if (const auto& end = plan.ends[host]) record.nics[names_[host]] = end->name();
    }
    if (!earlier) return record;
    if (earlier->transport != spec_.transport) {
      throw UsageError(
          fmt::format("the check to resume ran over {0}; add --transport {0}", earlier->transport));
    }
    for (const results::Rail& old : earlier->rails) {
      if (old.name != plan.name) continue;
      record.vector_bytes = old.vector_bytes;
      std::copy_if(
          old.pairs.begin(), old.pairs.end(), std::back_inserter(record.pairs),
          [](const auto& pair) { return pair.corrupt || (pair.mb_per_s && !pair.failure); });
      // Other failures recur if they last, but a crash leaves no other trace, so keep its record.
      std::copy_if(old.failures.begin(), old.failures.end(), std::back_inserter(record.failures),
                   [](const auto& failed) { return failed.crashed; });
    }
    return record;
  }

  void add_notes_on_fleet() {
    if (fleet_.present().size() < kFewestHostsForAMedian) {
      check_.notes.push_back(fmt::format(
          "there are too few hosts to tell who is at fault{}; check {} or more together, or give "
          "--min-rate",
          fleet_.present().size() > 2 ? " for certain, and pairs are judged against the best one"
                                      : "",
          kFewestHostsForAMedian));
    }
    std::set<std::string> machines;
    for (const std::uint32_t host : fleet_.present())
      machines.insert(fleet_.info_of(host).where.machine);
    if (machines.size() < fleet_.present().size())
      check_.notes.emplace_back(
          "hosts share a machine, so their traffic may cross no real network");
    std::vector<AgentInfo> used;
    for (const std::uint32_t host : fleet_.present()) used.push_back(fleet_.info_of(host));
    if (const auto note = few_cpus_note(used)) check_.notes.push_back(*note);
    if (const auto note = results::saturated_counters_note(document_.context.hosts, check_.rails))
      check_.notes.push_back(*note);
  }

  RailOutcome run_rail(const RailPlan& plan, std::size_t number,
                       const std::vector<Pairing>& rounds) {
    if (by_interface_) use_interfaces_of(plan);
    if (const auto shared = coordinator_.shared_subnet();
        shared && !transport::find_traits(spec_.transport).keeps_to_interface) {
      throw transport::Unavailable(
          fmt::format("{}, and {} cannot bind to one of them; give each its own subnet", *shared,
                      spec_.transport));
    }
    Probes probes = fleet_.probe(spec_);
    RailHosts hosts = no_hosts();
    std::vector<Fault> absent;
    for (const std::uint32_t host : fleet_.present()) {
      const protocol::Probed& probed = probes[fleet_.agent_of(host)];
      const auto& end = plan.ends[host];
      if (!end || end->name().empty() || probed.unavailable) {
        absent.push_back({.kind = results::kind::kUnreachable,
                          .from = host,
                          .both_ways = true,
                          .reason = probed.unavailable.value_or(why_not_on(plan.name, host))});
        continue;
      }
      hosts.nics[host] = {
          rail_nic_for(*end, number, probed.devices, fleet_.info_of(host).host.cpus)};
      hosts.link_events[host] = probed.link_events;
      nics_on_all_rails_[host].push_back(hosts.nics[host].front());
    }
    if (!absent.empty() && absent.size() == fleet_.present().size()) {
      throw transport::Unavailable(fmt::format("{} cannot run on any host: {}", spec_.transport,
                                               absent.front().reason.value_or("")));
    }
    results::Rail& record = check_.rails[number];
    CheckLimits limits = settings_.limits;
    // The user's own sizes may be too small to fill a port.
    if (settings_.chooses_size && !spec_.chunk && !spec_.threads && !tunnelled_ &&
        !spec_.options.contains(transport::streams_key(spec_.transport)))
      limits.port_mb_per_s = usual_port_rate(hosts.nics);
    LiveFabric fabric(fleet_, spec_, settings_.times, std::move(hosts), check_, record);
    Ledger ledger(fabric, names_, record);
    const SwitchTree switches(settings_.cabling.value_or(Cabling{}), names_, record.switches);
    RailOutcome outcome = check_rail(ledger, switches, rounds, limits, [&](const char* activity) {
      settings_.stepped(++steps_, total_steps_, fmt::format("{} on {}", activity, plan.name));
    });
    outcome.faults.insert(outcome.faults.end(), absent.begin(), absent.end());
    record_remarks(outcome, plan.name);
    return outcome;
  }

  [[nodiscard]] RailHosts no_hosts() const {
    return {std::vector<std::vector<RailNic>>(names_.size()),
            std::vector<LinkEvents>(names_.size()), tunnelled_};
  }

  void record_remarks(const RailOutcome& outcome, const std::optional<std::string>& rail) {
    for (const Doubt& doubt : outcome.doubts) {
      results::Unchecked& unchecked = check_.unchecked.emplace_back();
      for (const std::uint32_t host : doubt.hosts) unchecked.hosts.push_back(names_[host]);
      unchecked.rail = rail;
      unchecked.sentence = doubt.sentence;
    }
    const std::string where = rail && check_.rails.size() > 1 ? fmt::format("on {}, ", *rail) : "";
    for (const std::string& note : outcome.notes) check_.notes.push_back(where + note);
    for (const Congestion& each : outcome.congestion) {
      if (each.is_by_design)
        check_.notes.push_back(where +
                               results::note_of(finding_of(each, outcome.switches, names_)));
    }
  }

  // Only hosts that are sound on every rail take part, since the others' totals are known to be
  // low.
  std::vector<results::FleetFinding> load_all_rails(const std::vector<RailOutcome>& outcomes) {
    RailHosts hosts = no_hosts();
    hosts.nics = nics_on_all_rails_;
    double apart_mb_per_s = 0;
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      if (!check_.rails[i].healthy_mb_per_s) return {};
      apart_mb_per_s += check_.rails[i].healthy_mb_per_s.value_or(0);
      for (const Fault& fault : outcomes[i].faults) {
        if (const auto host = fault.host()) hosts.nics[*host].clear();
      }
    }
    results::Rail record{.name = "all rails",
                         .vector_bytes = settings_.chooses_size ? 0 : spec_.bytes};
    for (const std::uint32_t host : fleet_.present()) {
      for (const RailNic& nic : hosts.nics[host]) {
        std::string& list = record.nics[names_[host]];
        list += (list.empty() ? "" : ",") + nic.name;
      }
    }
    if (outcomes.size() < 2 || record.nics.size() < 2) return {};
    results::Rail& rail = check_.all_rails.emplace(record);
    LiveFabric fabric(fleet_, spec_, settings_.times, std::move(hosts), check_, rail);
    Ledger ledger(fabric, names_, rail);
    const RailOutcome outcome = check_all_rails(ledger, apart_mb_per_s, settings_.limits.tolerance);
    record_remarks(outcome, std::nullopt);
    std::vector<results::FleetFinding> findings = findings_in({outcome}, {rail}, names_);
    for (results::FleetFinding& each : findings)
      each.evidence["rails"] = static_cast<double>(outcomes.size());
    return findings;
  }

  void conclude(std::vector<results::FleetFinding> findings) {
    report_lost_hosts(fleet_, findings, check_);
    if (const std::vector<std::uint32_t> left = fleet_.present();
        check_.rails.empty() && !left.empty())
      check_.unchecked.push_back(
          {{names_[left.front()]}, {}, "No partner was left to measure with."});
    results::blame_switches(findings, check_.rails);
    for (results::FleetFinding& finding : findings) {
      finding.sentence = results::sentence_of(finding);
      finding.locations = results::locations_of(finding, document_.context.hosts, check_.rails);
    }
    document_.findings = std::move(findings);
    // If agents left because psbench was paused, the check is unfinished and can be resumed.
    check_.finished =
        fleet_.present().size() == names_.size() || !coordinator_.supervisor().outlasted_patience();
  }

  Fleet fleet_;
  Coordinator& coordinator_;
  const std::vector<std::string>& names_;
  bool tunnelled_;
  const CheckSettings& settings_;
  CaseSpec spec_;
  results::Document& document_;
  results::Check& check_;
  std::vector<std::vector<RailNic>> nics_on_all_rails_{names_.size()};
  bool by_interface_ = false;
  std::uint64_t steps_ = 0;
  std::uint64_t total_steps_ = 0;
};

}  // namespace

std::vector<Pairing> rounds_for(std::uint32_t hosts, bool quick) {
  return quick ? quick_rounds(hosts) : rounds_of_all_pairs(hosts);
}

ScheduleSize schedule_size(std::uint32_t hosts, bool quick) {
  const std::uint64_t count = hosts;
  if (!quick) return {2 * (count - 1 + count % 2), count * (count - 1)};
  ScheduleSize size;
  for (const Pairing& round : quick_rounds(hosts))
    size = {size.rounds + 1, size.pairs + round.size()};
  return size;
}

void check_fleet(Runner& runner, const CheckSettings& settings,
                 const std::optional<results::Check>& earlier, results::Document& document) {
  runner.start();
  FleetCheck(runner, settings, document).run(earlier);
}

}  // namespace psbench::bench
