#include "psbench/results/analysis/blocked_links.h"

#include <algorithm>
#include <map>
#include <set>

#include "psbench/results/analysis/joint_rate.h"
#include "psbench/results/analysis/reverse_order.h"

namespace psbench::results {
namespace {

// A slow hop is blocked for this share of the run, and this many times as long as the median hop.
constexpr double kLeastBlocked = 0.35;
constexpr double kSlowHop = 2;
// Flows share a port unevenly, but the mean of a port's hops is steady, and needs less of a lead:
// this much over the median hop, and this much over the upper quartile of the other hosts' ports.
constexpr double kSlowPort = 1.5;
constexpr double kPortStandsOut = 1.35;
// A queue also delays the ACKs of the opposite direction, which then looks slow, but less so.
constexpr double kNearTheWorst = 0.75;
// Hops are compared only if their bytes, and those of their busier port, are near the largest.
constexpr double kComparableLoad = 0.8;

// All links from one host to another.
struct Hop {
  std::string from;
  std::string to;
  double bytes = 0;
  double mb_per_s = 0;
  double blocked_share = 0;
  std::vector<const Link*> links;
};
using Hops = std::vector<Hop>;

double quantile_of(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return values.at(static_cast<std::size_t>(share * static_cast<double>(values.size() - 1)));
}

double median_over(const Hops& hops, double Hop::* figure) {
  std::vector<double> values;
  for (const Hop& hop : hops) values.push_back(hop.*figure);
  return quantile_of(values, 0.5);
}

Hops hops_of(const Case& measured) {
  std::map<std::string, std::string> host_of;
  for (const TaskRecord& task : measured.tasks) host_of[task.name()] = task.host;
  std::map<std::pair<std::string, std::string>, Hop> by_hosts;
  for (const Link& link : measured.links) {
    const std::string& from = host_of[link.from];
    const std::string& to = host_of[link.to];
    if (from == to) continue;
    Hop& hop = by_hosts.try_emplace({from, to}, Hop{from, to}).first->second;
    hop.bytes += static_cast<double>(link.bytes);
    hop.blocked_share = std::max(hop.blocked_share, link.blocked_share);
    hop.links.push_back(&link);
  }
  Hops hops;
  for (auto& [hosts, hop] : by_hosts) {
    hop.mb_per_s = rate_together(measured, hop.links);
    hops.push_back(hop);
  }
  return hops;
}

// A host that has more to send or receive than the others holds them up without being slow.
Hops comparable(Hops hops) {
  std::map<std::string, double> egress;
  std::map<std::string, double> ingress;
  std::map<std::string, int> receivers;
  std::map<std::string, int> senders;
  for (const Hop& hop : hops) {
    egress[hop.from] += hop.bytes;
    ingress[hop.to] += hop.bytes;
    ++receivers[hop.from];
    ++senders[hop.to];
  }
  const auto keep_largest = [&](const auto& size_of) {
    double most = 0;
    for (const Hop& hop : hops) most = std::max(most, size_of(hop));
    std::erase_if(hops, [&](const Hop& hop) { return size_of(hop) < kComparableLoad * most; });
  };
  keep_largest([&](const Hop& hop) { return std::max(egress[hop.from], ingress[hop.to]); });
  keep_largest([](const Hop& hop) { return hop.bytes; });
  // In a tree, some hops wait longer than others by their place alone.
  std::set<std::pair<int, int>> places;
  for (const Hop& hop : hops) places.emplace(receivers[hop.from], senders[hop.to]);
  return places.size() == 1 ? hops : Hops{};
}

bool has_groups(const Params& params) {
  return params.group_stride() > 1 ||
         params.group_size().value_or(params.workers()) < params.workers();
}

double mean_share(const Hops& hops) {
  double sum = 0;
  for (const Hop& hop : hops) sum += hop.blocked_share;
  return hops.empty() ? 0 : sum / static_cast<double>(hops.size());
}

// The tasks on those hosts that have a link about as blocked as its hop.
std::set<std::string> waiting_tasks(const std::vector<std::string>& hosts, const Hops& hops) {
  std::set<std::string> tasks;
  for (const Hop& hop : hops) {
    for (const Link* link : hop.links) {
      if (kSlowHop * link->blocked_share < hop.blocked_share) continue;
      if (hop.from == hosts.front()) tasks.insert(link->from);
      if (hop.to == hosts.back()) tasks.insert(link->to);
    }
  }
  return tasks;
}

class SlowPartFinder {
 public:
  explicit SlowPartFinder(const Case& measured)
      : measured_(measured),
        has_groups_(has_groups(measured.params)),
        hops_(comparable(hops_of(measured))),
        reversed_(measured),
        usual_share_(median_over(hops_, &Hop::blocked_share)) {
    for (const Hop& hop : hops_) {
      ports_[hop.to].in.push_back(hop);
      ports_[hop.from].out.push_back(hop);
      worst_share_ = std::max(worst_share_, hop.blocked_share);
    }
  }

  [[nodiscard]] std::vector<SlowPart> parts() const {
    std::vector<SlowPart> parts;
    std::set<std::string> named;
    std::map<std::string, Port> unexplained = ports_;
    while (const std::optional<SlowPart> part = slowest_host(unexplained)) {
      const std::string& host = part->hosts.front();
      parts.push_back(*part);
      named.insert(host);
      // Its slow hops are no evidence against the hosts at their other ends.
      unexplained.erase(host);
      for (auto& [other, port] : unexplained) {
        if (part->direction != direction::kIn)
          std::erase_if(port.in, [&](const Hop& hop) { return hop.from == host; });
        if (part->direction != direction::kOut)
          std::erase_if(port.out, [&](const Hop& hop) { return hop.to == host; });
      }
    }
    for (const Hop& hop : hops_) {
      if (stays_slow(hop) && !named.contains(hop.from) && !named.contains(hop.to))
        parts.push_back(part_of({hop.from, hop.to}, {hop}, median_over(hops_, &Hop::mb_per_s)));
    }
    return parts;
  }

 private:
  struct Port {
    Hops in;
    Hops out;
  };

  [[nodiscard]] std::optional<SlowPart> slowest_host(
      const std::map<std::string, Port>& ports) const {
    std::optional<SlowPart> slowest;
    for (const auto& [host, port] : ports) {
      // Leaving hops out may clear a host, but must not blame one.
      const auto part = slow_host(host, ports_.at(host)) ? slow_host(host, port) : std::nullopt;
      if (part && (!slowest || part->blocked_share > slowest->blocked_share)) slowest = part;
    }
    return slowest;
  }

  // It must stand out from the hops that share a port with it, too.
  [[nodiscard]] bool is_slow(const Hop& hop) const {
    const auto is_rival = [&](const Hop& other) {
      return (other.from != hop.from || other.to != hop.to) &&
             kSlowHop * other.blocked_share > hop.blocked_share;
    };
    const Hops& egress = ports_.at(hop.from).out;
    const Hops& ingress = ports_.at(hop.to).in;
    // A hop that has both ports to itself, as in a ring, is as steady as a port's mean.
    const double lead = egress.size() == 1 && ingress.size() == 1 ? kSlowPort : kSlowHop;
    return hop.blocked_share >=
               std::max({kLeastBlocked, lead * usual_share_, kNearTheWorst * worst_share_}) &&
           std::ranges::none_of(egress, is_rival) && std::ranges::none_of(ingress, is_rival);
  }

  [[nodiscard]] bool stays_slow(const Hop& hop) const {
    return is_slow(hop) && !reversed_.refutes(hop.from, hop.to);
  }

  [[nodiscard]] bool are_slow_together(const std::string& host, const Hops& hops) const {
    if (mean_share(hops) < kLeastBlocked ||
        median_over(hops, &Hop::blocked_share) < kSlowPort * usual_share_)
      return false;
    std::vector<double> others;
    for (const auto& [other, port] : ports_) {
      if (other != host) others.push_back(std::max(mean_share(port.in), mean_share(port.out)));
    }
    return mean_share(hops) >= kPortStandsOut * quantile_of(others, 0.75);
  }

  // The partners that the host was slow with in one direction, with the ranks in either order.
  [[nodiscard]] std::set<std::string> slow_partners(const std::string& host, const Hops& hops,
                                                    bool receiving) const {
    std::set<std::string> partners;
    const bool all_slow =
        hops.size() > 1 && are_slow_together(host, hops) && !reversed_.refutes(host);
    for (const Hop& hop : hops) {
      if (all_slow || stays_slow(hop)) partners.insert(receiving ? hop.from : hop.to);
    }
    for (const auto& [from, to] : reversed_.new_slow_hops()) {
      if ((receiving ? to : from) == host) partners.insert(receiving ? from : to);
    }
    return partners;
  }

  // A host is to blame if it is slow with more than one partner, or was named in the reverse order.
  [[nodiscard]] std::optional<SlowPart> slow_host(const std::string& host, const Port& port) const {
    std::set<std::string> partners = slow_partners(host, port.in, true);
    const double in = partners.empty() ? 0 : mean_share(port.in);
    const std::set<std::string> receivers = slow_partners(host, port.out, false);
    const double out = receivers.empty() ? 0 : mean_share(port.out);
    partners.insert(receivers.begin(), receivers.end());
    if (partners.size() < (reversed_.names({host}) ? 1 : 2) || std::max(in, out) < kLeastBlocked)
      return std::nullopt;
    const auto way = in > out ? &Port::in : &Port::out;
    SlowPart part = part_of({host}, port.*way, usual_port_rate(way));
    if (std::min(in, out) < kNearTheWorst * std::max(in, out))
      part.direction = in > out ? direction::kIn : direction::kOut;
    return part;
  }

  // This takes the upper median, since the slow host may be one of only two.
  [[nodiscard]] double usual_port_rate(Hops Port::* way) const {
    std::vector<double> rates;
    for (const auto& [host, port] : ports_) {
      std::vector<const Link*> links;
      for (const Hop& hop : port.*way)
        links.insert(links.end(), hop.links.begin(), hop.links.end());
      if (!links.empty()) rates.push_back(rate_together(measured_, links));
    }
    std::ranges::sort(rates);
    return rates.at(rates.size() / 2);
  }

  [[nodiscard]] SlowPart part_of(std::vector<std::string> hosts, const Hops& hops,
                                 double usual_mb_per_s) const {
    SlowPart part{.hosts = std::move(hosts),
                  .usual_mb_per_s = usual_mb_per_s,
                  .blocked_share = mean_share(hops),
                  .usual_blocked_share = usual_share_};
    const std::set<std::string> tasks = waiting_tasks(part.hosts, hops);
    std::size_t all_links = 0;
    std::vector<const Link*> slow_links;
    for (const Hop& hop : hops) {
      all_links += hop.links.size();
      for (const Link* link : hop.links) {
        // Groups do not hold each other back, so those on other rails keep their rate.
        if (!has_groups_ || tasks.contains(link->from) || tasks.contains(link->to))
          slow_links.push_back(link);
      }
    }
    part.mb_per_s = rate_together(measured_, slow_links);
    part.links = slow_links.size();
    if (part.links < all_links) {
      part.tasks.emplace(tasks.begin(), tasks.end());
      part.usual_mb_per_s *= static_cast<double>(part.links) / static_cast<double>(all_links);
    }
    return part;
  }

  const Case& measured_;
  bool has_groups_;
  Hops hops_;
  ReverseOrder reversed_;
  double usual_share_;
  double worst_share_ = 0;
  std::map<std::string, Port> ports_;
};

}  // namespace

std::vector<SlowPart> find_blocking_parts(const Case& measured) {
  return SlowPartFinder(measured).parts();
}

}  // namespace psbench::results
