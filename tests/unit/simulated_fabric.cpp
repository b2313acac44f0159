#include "simulated_fabric.h"

#include <algorithm>
#include <cmath>

#include "psbench/bench/study/check/fleet_check.h"
#include "psbench/bench/study/check/rail_findings.h"
#include "psbench/results/analysis/switch_blame.h"
#include "psbench/results/report/check_findings.h"

namespace psbench::bench {
namespace {

constexpr double kLaunchSeconds = 0.1;
constexpr double kShortStallSeconds = 1.5;
constexpr double kWholeStallSeconds = 8;

std::string name_of_switch(int number) { return number < 0 ? "top" : "s" + std::to_string(number); }

}  // namespace

using results::PairFigures;

SimulatedFabric::SimulatedFabric(std::uint32_t count, std::uint32_t seed)
    : hosts(count), random_(seed), states_(count) {}

bool SimulatedFabric::chance(double probability) {
  return probability > 0 && between(0, 1) < probability;
}

double SimulatedFabric::between(double least, double most) {
  return least + (most - least) * std::ldexp(static_cast<double>(random_()), -32);
}

void SimulatedFabric::plug_into_leaves(const std::vector<std::uint32_t>& sizes) {
  std::uint32_t host = 0;
  for (const std::uint32_t size : sizes) {
    for (std::uint32_t i = 0; i < size; ++i)
      hosts.at(host++).switch_number = static_cast<int>(switches.size());
    switches.emplace_back();
  }
}

Cabling SimulatedFabric::cabling() const {
  Cabling cabling;
  for (std::size_t host = 0; host < hosts.size() && !switches.empty(); ++host) {
    cabling.cables.push_back(
        {.host = std::to_string(host), .to = {name_of_switch(hosts[host].switch_number)}});
  }
  for (int number = 0; const SimulatedSwitch& each : switches)
    cabling.link(name_of_switch(number++), name_of_switch(each.parent));
  return cabling;
}

// Both hosts are equally far from the top, so the ways up from them meet after as many steps.
std::vector<SimulatedUplink*> SimulatedFabric::uplinks_on(Pair pair) {
  std::vector<SimulatedUplink*> path;
  int up = hosts[pair.from].switch_number;
  int down = hosts[pair.to].switch_number;
  for (; !switches.empty() && up != down; up = switches[up].parent, down = switches[down].parent)
    path.insert(path.end(), {&switches[up].egress, &switches[down].ingress});
  return path;
}

double SimulatedFabric::port_rate(Pair pair) const {
  return std::min(hosts[pair.from].mb_per_s * hosts[pair.from].egress.rate_share,
                  hosts[pair.to].mb_per_s * hosts[pair.to].ingress.rate_share);
}

// The shares are max-min fair: in each step, the flow with the tightest limit gets that limit.
std::vector<double> SimulatedFabric::fair_shares(const Pairing& pairs) {
  struct Use {
    double mb_per_s = 0;
    double waiting = 0;
  };
  std::map<const SimulatedUplink*, Use> uses;
  std::map<std::size_t, std::vector<SimulatedUplink*>> waiting;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    for (const SimulatedUplink* each : waiting[i] = uplinks_on(pairs[i])) ++uses[each].waiting;
  }
  std::vector<double> shares(pairs.size());
  while (!waiting.empty()) {
    std::size_t tightest = waiting.begin()->first;
    for (const auto& [i, path] : waiting) {
      shares[i] = port_rate(pairs[i]);
      for (const SimulatedUplink* each : path)
        shares[i] =
            std::min(shares[i], (each->mb_per_s - uses[each].mb_per_s) / uses[each].waiting);
      if (shares[i] < shares[tightest]) tightest = i;
    }
    for (const SimulatedUplink* each : waiting[tightest])
      uses[each] = {uses[each].mb_per_s + shares[tightest], uses[each].waiting - 1};
    waiting.erase(tightest);
  }
  return shares;
}

std::vector<double> SimulatedFabric::trunk_shares(const Pairing& pairs) const {
  const auto switch_of = [this](std::uint32_t host) { return hosts[host].switch_number; };
  const auto crosses = [&](Pair pair) { return switch_of(pair.from) != switch_of(pair.to); };
  std::map<int, double> leaving;
  for (const Pair pair : pairs) leaving[switch_of(pair.from)] += crosses(pair) ? 1 : 0;
  std::vector<double> shares;
  for (const Pair pair : pairs)
    shares.push_back(crosses(pair) ? trunk_mb_per_s / leaving[switch_of(pair.from)] : HUGE_VAL);
  return shares;
}

std::vector<PairFigures> SimulatedFabric::measure(const Pairing& pairs, Traffic traffic) {
  ++launches;
  for (const Pair pair : pairs) {
    begin_launch(pair.from);
    begin_launch(pair.to);
  }
  std::vector<double> shares;
  if (is_bulk(traffic)) shares = switches.empty() ? trunk_shares(pairs) : fair_shares(pairs);
  std::vector<PairFigures> all;
  bool stalled = false;
  for (const Pair pair : pairs) {
    if (const auto failure = failure_of(pair, traffic)) {
      ++failures;
      stalled = stalled || failure->stalled;
      all.push_back(*failure);
    } else if (is_bulk(traffic) && is_bypassed) {
      all.push_back({.unmeasured = "their data went through shared memory", .bypassed = true});
    } else if (is_bulk(traffic)) {
      all.push_back(bulk_traffic(pair, shares[all.size()], pairs.size() >= pairs_that_starve));
    } else {
      all.push_back(light_traffic(pair, traffic));
    }
  }
  if (is_bulk(traffic) && traffic != Traffic::Load && chance(hidden_stalls)) stall(all);
  seconds += kLaunchSeconds + TrafficTimes().seconds_of(traffic);
  if (stalled)
    seconds += traffic == Traffic::PatientReach ? kWholeStallSeconds : kShortStallSeconds;
  return all;
}

void SimulatedFabric::stall(std::vector<PairFigures>& launch) {
  for (PairFigures& each : launch) {
    if (each.mb_per_s) *each.mb_per_s *= 1 - each.max_cpu_wait.emplace(between(0.15, 0.5));
  }
}

void SimulatedFabric::begin_launch(std::uint32_t host) {
  State& state = states_[host];
  SimulatedHost& model = hosts[host];
  if (++state.launches != model.fateful_launch) return;
  state.down_until = seconds + model.outage_seconds;
  state.lost = model.loses_agent;
  model.mb_per_s *= model.later_rate_share;
}

bool SimulatedFabric::crashes(std::uint32_t host) {
  State& state = states_[host];
  const SimulatedHost& model = hosts[host];
  if (state.crashes == model.most_crashes || state.launches < model.fateful_launch) return false;
  if (state.crashes > 0 && !chance(model.crashes)) return false;
  ++state.crashes;
  return true;
}

std::vector<Impairment*> SimulatedFabric::impairments_on(Pair pair) {
  std::vector all{&hosts[pair.from].egress, &hosts[pair.to].ingress};
  if (const auto path = paths.find(pair); path != paths.end()) all.push_back(&path->second);
  for (SimulatedUplink* each : uplinks_on(pair)) all.push_back(&each->impairment);
  return all;
}

bool SimulatedFabric::strikes(Pair pair, double Impairment::* fault) {
  for (Impairment* each : impairments_on(pair)) {
    if (each->*fault > 0 && (!std::exchange(each->has_struck, true) || chance(each->*fault)))
      return true;
  }
  return false;
}

double SimulatedFabric::total(Pair pair, double Impairment::* figure) {
  double sum = 0;
  for (const Impairment* each : impairments_on(pair)) sum += each->*figure;
  return sum;
}

std::optional<PairFigures> SimulatedFabric::failure_of(Pair pair, Traffic traffic) {
  if (!has(pair.from) || !has(pair.to)) return PairFigures{.failure = "the agent is gone"};
  if (crashes(pair.from))
    return PairFigures{.failure = "killed", .crashed = results::pair_end::kSender};
  if (crashes(pair.to))
    return PairFigures{.failure = "killed", .crashed = results::pair_end::kReceiver};
  const double given_up =
      seconds + (traffic == Traffic::PatientReach ? kWholeStallSeconds : kShortStallSeconds);
  bool blocked = std::max(states_[pair.from].down_until, states_[pair.to].down_until) > given_up;
  for (const Pair way : {pair, pair.reversed()}) {
    for (const Impairment* each : impairments_on(way)) blocked = blocked || each->blocked;
  }
  if (blocked) return PairFigures{.failure = "no progress", .stalled = true};
  if (strikes(pair, &Impairment::resets)) return PairFigures{.failure = "connection reset"};
  if (!is_bulk(traffic)) return std::nullopt;
  if (strikes(pair, &Impairment::corruption))
    return PairFigures{.failure = "verification failed", .corrupt = true};
  // Replies are few and small.
  if (chance(total(pair.reversed(), &Impairment::corruption) / 20))
    return PairFigures{.failure = "verification failed", .corrupt = true, .corrupt_reply = true};
  return std::nullopt;
}

double SimulatedFabric::cpu_wait_of(Pair pair) {
  const bool busy = hosts[pair.from].busy || hosts[pair.to].busy;
  return busy && chance(0.3) ? between(0.05, 0.6) : 0;
}

PairFigures SimulatedFabric::light_traffic(Pair pair, Traffic traffic) {
  const double wait = cpu_wait_of(pair);
  const double least_us =
      20 + total(pair, &Impairment::delay_us) + total(pair.reversed(), &Impairment::delay_us);
  const double round_trip_us = least_us * between(1, 1.5) + 4000 * wait;
  const double in_flight = traffic == Traffic::SmallPackets ? 8 : 1;
  double packets = in_flight * TrafficTimes().seconds_of(traffic) * 1e6 / round_trip_us;
  const double loss = total(pair, &Impairment::loss);
  const double reply_loss = total(pair.reversed(), &Impairment::loss);
  // A lone packet that is lost takes a retransmission timeout, which outlasts the trial.
  if (traffic == Traffic::Pings)
    packets = std::min({packets, 2000.0, 1 / std::max(1e-9, loss + reply_loss)});
  const auto sent = static_cast<std::uint64_t>(std::clamp(packets, 1.0, 10'000.0));
  const auto lost_of = [&](double share) -> std::optional<std::uint64_t> {
    std::uint64_t lost = chance(stray_loss) ? 1 : 0;
    if (share > 0) lost += std::binomial_distribution<std::uint64_t>(sent, share)(random_);
    return lost > 0 ? std::optional(lost) : std::nullopt;
  };
  PairFigures figures;
  if (counts_packets) {
    figures.lost_packets = lost_of(loss);
    figures.lost_replies = lost_of(reply_loss);
    figures.packets = sent;
    figures.loss =
        static_cast<double>(figures.lost_packets.value_or(0)) / static_cast<double>(sent);
  }
  if (traffic != Traffic::Pings) return figures;
  figures.latency_us = round_trip_us;
  figures.min_latency_us = least_us;
  if (wait > 0) figures.short_of_cpu = true;
  return figures;
}

PairFigures SimulatedFabric::bulk_traffic(Pair pair, double most_mb_per_s, bool crowded) {
  double rate = std::min(port_rate(pair), most_mb_per_s);
  if (const auto path = paths.find(pair); path != paths.end()) rate *= path->second.rate_share;
  // A full link drops packets too.
  PairFigures figures{.full_rate_loss = rate < 90 ? 0.02 : total(pair, &Impairment::loss)};
  if (total(pair, &Impairment::loss) > 0) rate *= between(0.6, 1);
  if (total(pair.reversed(), &Impairment::loss) > 0) rate *= between(0.8, 1);
  rate *= between(0.97, 1.03);
  // Not all of a wait for a CPU is time lost to the link.
  double wait = cpu_wait_of(pair);
  rate *= 1 - wait * between(0.3, 1.05);
  if (crowded && chance(starved_share) && rate > 62) {
    rate = 62;
    wait = 0.5;
  }
  figures.mb_per_s = rate;
  figures.busy_share = busy_share;
  if (wait == 0) return figures;
  figures.short_of_cpu = true;
  figures.cpu_wait = wait;
  return figures;
}

std::map<std::uint32_t, HostEvents> SimulatedFabric::poll_hosts() {
  std::map<std::uint32_t, HostEvents> events;
  for (std::uint32_t host = 0; host < hosts.size(); ++host) {
    if (!hosts[host].link_errors.empty()) events[host].link_events = hosts[host].link_errors;
    if (hosts[host].loses_carrier && states_[host].down_until >= 0)
      events[host].link_events[kLinkDowns] = 1;
  }
  return events;
}

results::Document SimulatedFabric::check(bool quick, const CheckLimits& limits,
                                         const std::vector<PairFigures>& kept) {
  results::Document document;
  results::Check& record = document.check.emplace();
  results::Rail& rail = record.rails.emplace_back(results::Rail{.pairs = kept});
  std::vector<std::string> names;
  while (names.size() < hosts.size())
    rail.nics[names.emplace_back(std::to_string(names.size()))] = "eth0";
  const Cabling cables = cabling();
  for (const Cable& cable : cables.cables) rail.switches[cable.host] = cable.to;
  const SwitchTree tree(cables, names, rail.switches);
  Ledger ledger(*this, names, rail);
  const RailOutcome outcome =
      check_rail(ledger, tree, rounds_for(names.size(), quick), limits, [](const char*) {});
  std::vector<results::FleetFinding> findings = findings_in({outcome}, record.rails, names);
  results::blame_switches(findings, record.rails);
  for (results::FleetFinding& each : findings) each.sentence = results::sentence_of(each);
  document.findings = findings;
  record.notes = outcome.notes;
  for (const Congestion& each : outcome.congestion) {
    if (each.is_by_design) record.notes.push_back(results::note_of(finding_of(each, tree, names)));
  }
  for (const Doubt& doubt : outcome.doubts)
    record.unchecked.push_back({.sentence = doubt.sentence});
  return document;
}

}  // namespace psbench::bench
