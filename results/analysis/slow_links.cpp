#include "psbench/results/analysis/slow_links.h"

#include <algorithm>
#include <set>

#include "psbench/results/analysis/blocked_links.h"
#include "psbench/results/analysis/joint_rate.h"
#include "psbench/results/analysis/reverse_order.h"
#include "psbench/results/analysis/statistics.h"

namespace psbench::results {
namespace {

constexpr double kSlowShare = 0.5;
// A link below this share of its fair rate lost more than the contest for a busy port.
constexpr double kBelowFairRate = 0.85;
constexpr std::size_t kMostNamed = 8;

struct LinkEnds {
  const TaskRecord* worker = nullptr;
  const TaskRecord* server = nullptr;
  bool slow = true;

  [[nodiscard]] double rate_in(const RateMatrix& rates) const {
    return rates.at(worker->index).at(server->index);
  }
  [[nodiscard]] double bytes() const { return std::max(static_cast<double>(server->bytes), 1.0); }
};

bool has_cell(const RateMatrix& rates, const LinkEnds& link) {
  return link.worker->index < rates.size() && link.server->index < rates[link.worker->index].size();
}

// A link within a host is no yardstick, and nor is one with much less to carry than the others.
std::vector<LinkEnds> comparable_links(const Case& measured) {
  std::uint64_t largest = 0;
  std::map<std::size_t, const TaskRecord*> servers;
  std::map<std::size_t, const TaskRecord*> workers;
  for (const TaskRecord& task : measured.tasks) {
    if (task.role == "ps") largest = std::max(largest, task.bytes);
    (task.role == "ps" ? servers : workers)[task.index] = &task;
  }
  std::vector<LinkEnds> links;
  const RateMatrix& rates = measured.link_mb_per_s;
  for (const auto& [row, worker] : workers) {
    for (const auto& [column, server] : servers) {
      if (row >= rates.size() || column >= rates[row].size()) break;
      if (server->host != worker->host && 2 * server->bytes >= largest)
        links.push_back({worker, server});
    }
  }
  std::erase_if(links, [&](const LinkEnds& link) {
    return std::ranges::any_of(measured.repetitions, [&](const Repetition& each) {
      return !has_cell(each.link_mb_per_s, link);
    });
  });
  return links;
}

// The upper quartile, since a slow host may have half of all the links.
double usual_of(std::vector<double> rates) {
  std::sort(rates.begin(), rates.end());
  return rates[rates.size() * 3 / 4];
}

double usual_rate(const std::vector<LinkEnds>& links, const RateMatrix& matrix) {
  std::vector<double> rates;
  for (const LinkEnds& link : links) rates.push_back(link.rate_in(matrix));
  return usual_of(rates);
}

double joint_rate(const std::vector<const LinkEnds*>& links, const Case& measured) {
  std::vector<double> rates;
  for (const Repetition& each : measured.repetitions) {
    JointRate joint;
    for (const LinkEnds* link : links) joint.add(link->bytes(), link->rate_in(each.link_mb_per_s));
    rates.push_back(joint.mb_per_s());
  }
  return median(rates);
}

// Flows share a port unevenly, but even the last one ends when the port has carried them all. So
// the fair rate of some links is the one at which they end just then.
class FairRates {
 public:
  FairRates(std::vector<LinkEnds> links, const RateMatrix& matrix) {
    std::ranges::sort(links, {}, [&](auto& link) { return -link.rate_in(matrix) / link.bytes(); });
    for (const LinkEnds& link : links) {
      for (Port* port : {&of_workers_[link.worker->host], &of_servers_[link.server->host]}) {
        port->carried.add(link.bytes(), link.rate_in(matrix));
        port->mb_per_s = std::max(port->mb_per_s, port->carried.mb_per_s());
      }
    }
    for (const auto* ports : {&of_workers_, &of_servers_}) {
      std::vector<double> rates;
      for (const auto& [host, port] : *ports) rates.push_back(port.mb_per_s);
      port_mb_per_s_ = std::max(port_mb_per_s_, median(rates));
    }
  }

  /// The links must join the same two hosts.
  [[nodiscard]] double of(const std::vector<const LinkEnds*>& links) const {
    double bytes = 0;
    for (const LinkEnds* link : links) bytes += link->bytes();
    return port_mb_per_s_ * bytes /
           std::max(of_workers_.at(links.front()->worker->host).carried.bytes(),
                    of_servers_.at(links.front()->server->host).carried.bytes());
  }

 private:
  struct Port {
    JointRate carried;
    double mb_per_s = 0;  // The highest rate that it had shown by the time a link ended.
  };

  std::map<std::string, Port> of_workers_;
  std::map<std::string, Port> of_servers_;
  double port_mb_per_s_ = 0;
};

void add_slow_pairs(const Case& measured, const std::vector<LinkEnds>& links,
                    const std::set<std::string>& blamed, std::vector<SlowPart>& parts) {
  std::map<std::vector<std::string>, std::vector<const LinkEnds*>> of_pair;
  for (const LinkEnds& link : links)
    of_pair[{link.worker->host, link.server->host}].push_back(&link);
  std::vector<double> rates;
  for (const auto& [pair, own] : of_pair) rates.push_back(joint_rate(own, measured));
  const double usual = usual_of(rates);
  std::vector<FairRates> launches;
  for (const Repetition& each : measured.repetitions)
    launches.emplace_back(links, each.link_mb_per_s);
  const ReverseOrder reversed(measured);
  for (const auto& [pair, own] : of_pair) {
    if (blamed.contains(pair[0]) || blamed.contains(pair[1]) || reversed.refutes(pair[0], pair[1]))
      continue;
    const double rate = joint_rate(own, measured);
    std::vector<double> fair;
    for (const FairRates& launch : launches) fair.push_back(launch.of(own));
    if (rate < std::min(kSlowShare * usual, kBelowFairRate * median(fair)) &&
        std::ranges::any_of(own, [](auto* link) { return link->slow; })) {
      parts.push_back(
          {.hosts = pair, .mb_per_s = rate, .links = own.size(), .usual_mb_per_s = usual});
    }
  }
}

// A host is to blame if it is slow with every one of several others; otherwise a pair is.
std::vector<SlowPart> slow_hosts_and_pairs(const Case& measured,
                                           const std::vector<LinkEnds>& links) {
  std::map<std::string, std::vector<const LinkEnds*>> of_host;
  for (const LinkEnds& link : links) {
    of_host[link.worker->host].push_back(&link);
    of_host[link.server->host].push_back(&link);
  }
  std::map<bool, double> best_of_role;
  for (const auto& [host, own] : of_host) {
    double& best = best_of_role[own.front()->server->host == host];
    best = std::max(best, joint_rate(own, measured));
  }
  std::vector<SlowPart> parts;
  std::set<std::string> blamed;
  for (const auto& [host, own] : of_host) {
    std::set<std::string> involved;
    for (const LinkEnds* link : own) involved.insert({link->worker->host, link->server->host});
    if (involved.size() < 3 || !std::ranges::all_of(own, [](auto* l) { return l->slow; })) continue;
    blamed.insert(host);
    const double rate = joint_rate(own, measured);
    // One that has more tasks than others shares its NIC among more links.
    const double best = best_of_role[own.front()->server->host == host];
    if (rate < kSlowShare * best)
      parts.push_back(
          {.hosts = {host}, .mb_per_s = rate, .links = own.size(), .usual_mb_per_s = best});
  }
  add_slow_pairs(measured, links, blamed, parts);
  return parts;
}

bool has_colocated_roles(const Case& measured) {
  std::map<std::string, std::string> role_on;
  return std::ranges::any_of(measured.tasks, [&](const TaskRecord& task) {
    return role_on.try_emplace(task.host, task.role).first->second != task.role;
  });
}

std::vector<SlowPart> slowest_first(std::vector<SlowPart> parts) {
  std::ranges::sort(parts, {}, [](const SlowPart& part) {
    return std::pair(-part.blocked_share.value_or(0), part.mb_per_s);
  });
  parts.resize(std::min(parts.size(), kMostNamed));
  return parts;
}

}  // namespace

bool spans_hosts(const Case& measured) {
  return std::ranges::any_of(measured.tasks, [&](const TaskRecord& task) {
    return task.host != measured.tasks.front().host;
  });
}

std::vector<SlowPart> find_slow_parts(const Case& measured) {
  if (is_held_back(measured)) return {};
  // The rates say nothing where links wait for each other, and less where both roles share a port.
  const bool in_lockstep = measured.params.is_on("sync") || measured.link_mb_per_s.empty();
  if (in_lockstep || has_colocated_roles(measured)) {
    const std::vector<SlowPart> parts = find_blocking_parts(measured);
    if (in_lockstep || !parts.empty()) return slowest_first(parts);
  }
  // The servers' sizes do not say how much of a model's sparse tensors moves.
  const Params& params = measured.params;
  if (measured.blocks && !params.text("model").empty() && params.text("placement") != "partitioned")
    return {};
  if (!spans_hosts(measured)) return {};
  std::vector<LinkEnds> links = comparable_links(measured);
  if (links.empty()) return {};
  for (const Repetition& each : measured.repetitions) {
    const double bar = kSlowShare * usual_rate(links, each.link_mb_per_s);
    for (LinkEnds& link : links) link.slow = link.slow && link.rate_in(each.link_mb_per_s) < bar;
  }
  if (std::ranges::none_of(links, &LinkEnds::slow)) return {};
  return slowest_first(slow_hosts_and_pairs(measured, links));
}

}  // namespace psbench::results
