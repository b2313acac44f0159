#include "psbench/bench/study/check/fleet_check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/bench/study/check/rail_check.h"
#include "psbench/bench/study/check/rails.h"
#include "psbench/bench/study/make_job.h"
#include "psbench/results/analysis/fleet.h"
#include "psbench/results/report/check_findings.h"

namespace psbench::bench {
namespace {

using Probes = std::vector<protocol::Probed>;

// Rails take the GPUs that are nearest to their NIC in turn.
HostDevice gpu_for(const HostDevice& nic, std::size_t rail, std::vector<HostDevice> gpus) {
  PciPath shortest = PciPath::Unknown;
  for (const HostDevice& gpu : gpus) shortest = std::min(shortest, path_between(gpu, nic));
  std::erase_if(gpus, [&](const HostDevice& gpu) { return path_between(gpu, nic) > shortest; });
  return gpus[rail % gpus.size()];
}

// The most preferred first.
std::vector<std::string> transports_between_hosts() {
  std::multimap<std::uint32_t, std::string, std::greater<>> ranked;
  for (const std::string& name : transport::transport_names()) {
    try {
      if (!transport::find_transport(name).describe().one_host_only)
        ranked.emplace(transport::find_traits(name).nic_preference, name);
    } catch (const transport::Unavailable&) {
      continue;
    }
  }
  std::vector<std::string> names;
  for (const auto& [preference, name] : ranked) names.push_back(name);
  return names;
}

class FleetCheck {
 public:
  FleetCheck(Runner& runner, const CheckSettings& settings, results::Document& document)
      : coordinator_(runner.coordinator()),
        tunnelled_(runner.settings().tunnelled),
        settings_(settings),
        spec_(settings.spec),
        document_(document),
        check_(document.check.emplace()) {
    document.context.hosts.clear();
    std::set<std::string> seen;
    for (std::size_t agent = 0; const AgentInfo& info : coordinator_.agent_infos()) {
      if (info.where.host.empty() || seen.insert(info.where.host).second) {
        agents_.push_back(agent);
        names_.push_back(info.host.name);
        document.context.hosts.emplace_back(info.host).nics = info.nics;
      }
      ++agent;
    }
    if (names_.size() < 2)
      throw UsageError("all agents are on one host, and a check needs two or more");
    if (present().empty()) throw LaunchFailure(coordinator_.loss_of(0).value_or(""));
  }

  void run(const std::optional<results::Check>& earlier) {
    const std::vector<RailPlan> plans =
        present().size() < 2 ? std::vector<RailPlan>{} : plan_rails();
    check_.transport = spec_.transport;
    for (const RailPlan& plan : plans) check_.rails.push_back(record_for(plan, earlier));
    check_.differences = results::differences_among(document_.context.hosts, check_.rails);
    add_notes_on_fleet();
    const std::vector<Pairing> rounds = rounds_for(names_.size(), settings_.quick);
    total_steps_ = plans.size() * (rounds.size() + kLoadPairings);
    std::vector<RailOutcome> outcomes;
    for (const RailPlan& plan : plans) outcomes.push_back(run_rail(plan, outcomes.size(), rounds));
    conclude(findings_in(outcomes, check_.rails, names_));
  }

 private:
  [[nodiscard]] std::vector<std::uint32_t> present() const {
    std::vector<std::uint32_t> hosts;
    for (std::uint32_t host = 0; host < agents_.size(); ++host) {
      if (!coordinator_.loss_of(agents_[host])) hosts.push_back(host);
    }
    return hosts;
  }

  [[nodiscard]] const AgentInfo& info_of(std::uint32_t host) const {
    return coordinator_.agent_infos()[agents_[host]];
  }

  Probes probe(const CaseSpec& spec) { return coordinator_.probe(make_job(spec), false); }

  // One that drives NICs of its own beats one that goes through the kernel.
  void choose_transport() {
    for (const std::string& name : transports_between_hosts()) {
      CaseSpec tried = spec_;
      tried.transport = name;
      const Probes probes = probe(tried);
      std::vector<std::uint32_t> lacking = present();
      std::erase_if(
          lacking, [&](std::uint32_t host) { return !probes[agents_[host]].devices.nics.empty(); });
      if (lacking.empty()) {
        spec_ = tried;
        return;
      }
      if (lacking.size() == present().size()) continue;
      check_.notes.push_back(
          fmt::format("{0} was not chosen, because {1} of the hosts cannot run it, such as {2}: "
                      "{3}; use --transport {0} to check it",
                      name, lacking.size(), names_[lacking.front()],
                      probes[agents_[lacking.front()]].unavailable.value_or("it has no device")));
    }
  }

  std::vector<RailPlan> plan_rails() {
    HostInfos infos(agents_.size());
    std::vector<Interface> usual;
    for (const std::uint32_t host : present()) infos[host] = &info_of(host);
    for (const std::size_t agent : agents_) usual.push_back(coordinator_.data_addresses()[agent]);
    if (tunnelled_) {
      RailPlan only{"ssh"};
      only.ends.assign(agents_.size(), RailEnd{usual[present().front()]});
      check_.notes.emplace_back("the data went through ssh tunnels, so this measures ssh");
      return {only};
    }
    std::vector<RailPlan> named = named_rails(infos, settings_.interfaces);
    if (!named.empty()) use_interfaces_of(named.front());
    if (settings_.chooses_transport) choose_transport();
    if (!named.empty()) return named;
    const Probes probes = probe_for_slow_ports_too();
    std::vector<std::vector<HostDevice>> devices;
    for (const std::size_t agent : agents_) devices.push_back(probes[agent].devices.nics);
    if (std::any_of(devices.begin(), devices.end(), [](const auto& each) { return !each.empty(); }))
      return device_rails(devices, usual);
    std::vector<RailPlan> rails = network_rails(infos, usual);
    by_interface_ = rails.size() > 1;
    return rails;
  }

  // A transport keeps to its host's fastest ports, and one that came up slower is just what a check
  // is for. So this lists for all hosts the ports that any of them chose.
  Probes probe_for_slow_ports_too() {
    Probes chosen = probe(spec_);
    std::set<std::string> names;
    for (const protocol::Probed& probed : chosen) {
      for (const HostDevice& nic : probed.devices.nics) names.insert(nic.name);
    }
    const std::string& key = transport::find_traits(spec_.transport).nic_option;
    if (names.empty() || key.empty() || spec_.options.contains(key)) return chosen;
    CaseSpec listing = spec_;
    listing.options[key] = fmt::format("{}", fmt::join(names, ","));
    Probes listed = probe(listing);
    for (const std::size_t agent : agents_) {
      if (listed[agent].devices.nics.size() < chosen[agent].devices.nics.size()) return chosen;
    }
    spec_ = listing;
    return listed;
  }

  [[nodiscard]] std::string why_not_on(const std::string& rail, std::uint32_t host) const {
    const auto port = info_of(host).nics.find(rail);
    if (port == info_of(host).nics.end() || !port->second.contains("link_rate"))
      return fmt::format("it has no {} that is up", rail);
    return fmt::format("its {} is down, or slower than its other ports: {}", rail,
                       port->second.at("link_rate"));
  }

  void use_interfaces_of(const RailPlan& plan) {
    std::vector<Interface> interfaces = coordinator_.data_addresses();
    for (std::size_t host = 0; host < agents_.size(); ++host) {
      if (const auto& end = plan.ends[host]) interfaces[agents_[host]] = end->interface;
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
    }
    return record;
  }

  void add_notes_on_fleet() {
    if (present().size() < kFewestHostsForAMedian) {
      check_.notes.push_back(fmt::format(
          "there are too few hosts to tell who is at fault{}; check {} or more together, or give "
          "--min-rate",
          present().size() > 2 ? " for certain, and pairs are judged against the best one" : "",
          kFewestHostsForAMedian));
    }
    std::set<std::string> machines;
    for (const std::uint32_t host : present()) machines.insert(info_of(host).where.machine);
    if (machines.size() < present().size())
      check_.notes.emplace_back(
          "hosts share a machine, so their traffic may cross no real network");
    std::vector<AgentInfo> used;
    for (const std::uint32_t host : present()) used.push_back(info_of(host));
    if (const auto note = few_cpus_note(used)) check_.notes.push_back(*note);
  }

  RailOutcome run_rail(const RailPlan& plan, std::size_t number,
                       const std::vector<Pairing>& rounds) {
    if (by_interface_) use_interfaces_of(plan);
    if (const auto shared = coordinator_.shared_subnet();
        shared && !transport::find_traits(spec_.transport).keeps_to_interface) {
      throw transport::Unavailable(
          fmt::format("{}, and {} cannot keep to one of them; give each its own subnet", *shared,
                      spec_.transport));
    }
    Probes probes = probe(spec_);
    std::vector<std::optional<std::size_t>> agent_of_host(agents_.size());
    std::vector<Fault> absent;
    for (const std::uint32_t host : present()) {
      protocol::Probed& probed = probes[agents_[host]];
      const auto& end = plan.ends[host];
      if (!end || probed.unavailable) {
        absent.push_back({.kind = results::kind::kUnreachable,
                          .from = host,
                          .both_ways = true,
                          .reason = probed.unavailable.value_or(why_not_on(plan.name, host))});
        continue;
      }
      agent_of_host[host] = agents_[host];
      const HostDevice nic = end->device.value_or(probed.devices.interface.value_or(HostDevice{}));
      if (!probed.devices.gpus.empty())
        probed.devices.gpus = {gpu_for(nic, number, probed.devices.gpus)};
      if (end->device) probed.devices.nics = {*end->device};
    }
    if (!absent.empty() && absent.size() == present().size()) {
      throw transport::Unavailable(fmt::format("{} cannot run on any host: {}", spec_.transport,
                                               absent.front().reason.value_or("")));
    }
    LiveFabric fabric(coordinator_, spec_, settings_.times, agent_of_host, probes, check_,
                      check_.rails[number]);
    Ledger ledger(fabric, names_, check_.rails[number]);
    RailOutcome outcome = check_rail(ledger, rounds, settings_.limits, [&](const char* activity) {
      settings_.stepped(++steps_, total_steps_, fmt::format("{} on {}", activity, plan.name));
    });
    outcome.faults.insert(outcome.faults.end(), absent.begin(), absent.end());
    add_notes_on_rail(plan.name, outcome);
    return outcome;
  }

  void add_notes_on_rail(const std::string& rail, const RailOutcome& outcome) {
    if (outcome.unexamined > 0) {
      check_.notes.push_back(
          fmt::format("on {}, pairs that were slow in their rounds kept proving fast alone, so {} "
                      "more of them were not measured again",
                      rail, outcome.unexamined));
    }
    if (outcome.cpu_may_set_the_median) {
      check_.notes.push_back(
          fmt::format("on {}, many pairs were short of CPU time, so the median may be too low to "
                      "show a slow link; give --min-rate, or check when the hosts are idle",
                      rail));
    }
    if (outcome.load.short_of_cpu) {
      check_.notes.push_back(fmt::format(
          "on {}, the hosts were short of CPU time under load, so congestion could not be judged",
          rail));
    }
  }

  void conclude(std::vector<results::FleetFinding> findings) {
    for (std::size_t host = names_.size(); host-- > 0;) {
      const auto& loss = coordinator_.loss_of(agents_[host]);
      if (!loss) continue;
      const std::vector only{names_[host]};
      std::erase_if(findings, [&](const auto& each) { return each.hosts == only; });
      findings.insert(findings.begin(),
                      {.kind = results::kind::kUnreachable, .hosts = only, .reason = loss});
    }
    for (results::FleetFinding& finding : findings)
      finding.sentence = results::sentence_of(finding);
    document_.findings = std::move(findings);
    check_.finished = true;
  }

  Coordinator& coordinator_;
  bool tunnelled_;
  const CheckSettings& settings_;
  CaseSpec spec_;
  results::Document& document_;
  results::Check& check_;
  std::vector<std::size_t> agents_;  // The first on each host.
  std::vector<std::string> names_;
  bool by_interface_ = false;
  std::uint64_t steps_ = 0;
  std::uint64_t total_steps_ = 0;
};

}  // namespace

std::vector<Pairing> rounds_for(std::uint32_t hosts, bool quick) {
  return quick ? quick_rounds(hosts) : rounds_of_all_pairs(hosts);
}

void check_fleet(Runner& runner, const CheckSettings& settings,
                 const std::optional<results::Check>& earlier, results::Document& document) {
  runner.start();
  FleetCheck(runner, settings, document).run(earlier);
}

}  // namespace psbench::bench
