#include "psbench/results/analysis/blocked_links.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

namespace psbench::results {
namespace {

// A slow hop blocks its ends for this share of the run, and this many times as long as most hops.
constexpr double kLeastBlocked = 0.2;
constexpr double kTimesTheUsual = 2;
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
  std::uint64_t links = 0;
};
using Hops = std::vector<Hop>;

double lower_median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at((values.size() - 1) / 2);
}

Hops hops_of(const Case& measured) {
  std::map<std::string, std::string> host_of;
  for (const Task& task : measured.tasks) host_of[task.name()] = task.host;
  std::map<std::pair<std::string, std::string>, Hop> by_hosts;
  for (std::size_t i = 0; i < measured.links.size(); ++i) {
    const Link& link = measured.links[i];
    std::vector<double> shares;
    for (const Repetition& each : measured.repetitions) {
      if (each.describes(measured.links)) shares.push_back(each.link_blocked_shares[i]);
    }
    const std::string& from = host_of[link.from];
    const std::string& to = host_of[link.to];
    if (from == to || shares.empty()) continue;
    Hop& hop = by_hosts.try_emplace({from, to}, Hop{from, to}).first->second;
    hop.bytes += static_cast<double>(link.bytes);
    hop.mb_per_s += link.mb_per_s;
    hop.blocked_share = std::max(hop.blocked_share, lower_median(shares));
    ++hop.links;
  }
  Hops hops;
  for (const auto& [hosts, hop] : by_hosts) hops.push_back(hop);
  return hops;
}

// A host that has more to send or receive than the others holds them up without being slow.
Hops comparable(Hops hops) {
  std::map<std::string, double> egress;
  std::map<std::string, double> ingress;
  for (const Hop& hop : hops) {
    egress[hop.from] += hop.bytes;
    ingress[hop.to] += hop.bytes;
  }
  const auto keep_largest = [&](const auto& size_of) {
    double most = 0;
    for (const Hop& hop : hops) most = std::max(most, size_of(hop));
    std::erase_if(hops, [&](const Hop& hop) { return size_of(hop) < kComparableLoad * most; });
  };
  keep_largest([&](const Hop& hop) { return std::max(egress[hop.from], ingress[hop.to]); });
  keep_largest([](const Hop& hop) { return hop.bytes; });
  return hops;
}

template <class Wanted>
Hops those_of(Hops hops, Wanted wanted) {
  std::erase_if(hops, std::not_fn(wanted));
  return hops;
}

double mean_share(const Hops& hops) {
  double sum = 0;
  for (const Hop& hop : hops) sum += hop.blocked_share;
  return hops.empty() ? 0 : sum / static_cast<double>(hops.size());
}

class Judge {
 public:
  explicit Judge(const Case& measured)
      : hops_(comparable(hops_of(measured))),
        reversed_(measured.slow_when_reversed.value_or(std::vector<SlowPart>{})) {
    std::vector<double> shares;
    std::vector<double> rates;
    for (const Hop& hop : hops_) {
      shares.push_back(hop.blocked_share);
      rates.push_back(hop.mb_per_s);
    }
    if (hops_.empty()) return;
    usual_share_ = lower_median(shares);
    usual_rate_ = lower_median(rates);
    bar_ = std::max(kLeastBlocked, kTimesTheUsual * usual_share_);
    worst_ = std::ranges::max(shares);
  }

  [[nodiscard]] std::vector<SlowPart> parts() const {
    std::set<std::string> hosts;
    for (const Hop& hop : hops_) {
      if (is_slow(hop)) hosts.insert({hop.from, hop.to});
    }
    std::vector<SlowPart> parts;
    std::set<std::string> named;
    for (const std::string& host : hosts) {
      if (const auto part = slow_host(host)) {
        parts.push_back(*part);
        named.insert(host);
      }
    }
    for (const Hop& hop : hops_) {
      if (is_slow(hop) && !named.contains(hop.from) && !named.contains(hop.to))
        parts.push_back(part_of({hop.from, hop.to}, {hop}));
    }
    return parts;
  }

 private:
  [[nodiscard]] bool is_slow(const Hop& hop) const {
    return hop.blocked_share >= std::max(bar_, kNearTheWorst * worst_);
  }

  [[nodiscard]] SlowPart part_of(std::vector<std::string> hosts, const Hops& hops) const {
    SlowPart part{.hosts = std::move(hosts),
                  .usual_mb_per_s = usual_rate_ * static_cast<double>(hops.size()),
                  .blocked_share = mean_share(hops),
                  .usual_blocked_share = usual_share_};
    for (const Hop& hop : hops) {
      part.mb_per_s += hop.mb_per_s;
      part.links += hop.links;
    }
    return part;
  }

  // The partners that the host was slow with in one direction, with the ranks in either order.
  [[nodiscard]] std::set<std::string> slow_partners(const std::string& host, const Hops& own,
                                                    bool receiving) const {
    std::set<std::string> partners;
    for (const Hop& hop : own) {
      // Flows share a full port unevenly, so with several of them each need only pass the bar.
      if (own.size() > 1 ? hop.blocked_share >= bar_ : is_slow(hop))
        partners.insert(receiving ? hop.from : hop.to);
    }
    if (2 * partners.size() <= own.size()) partners.clear();
    for (const SlowPart& part : reversed_) {
      if (part.hosts.size() == 2 && part.hosts[receiving ? 1 : 0] == host)
        partners.insert(part.hosts[receiving ? 0 : 1]);
    }
    return partners;
  }

  // A host is to blame if it is slow with most of its partners, and with more than one.
  [[nodiscard]] std::optional<SlowPart> slow_host(const std::string& host) const {
    const Hops in = those_of(hops_, [&](const Hop& hop) { return hop.to == host; });
    const Hops out = those_of(hops_, [&](const Hop& hop) { return hop.from == host; });
    std::set<std::string> partners = slow_partners(host, in, true);
    const double in_share = partners.empty() ? 0 : mean_share(in);
    const std::set<std::string> receivers = slow_partners(host, out, false);
    const double out_share = receivers.empty() ? 0 : mean_share(out);
    partners.insert(receivers.begin(), receivers.end());
    if (partners.size() < 2) return std::nullopt;
    SlowPart part = part_of({host}, in_share > out_share ? in : out);
    if (std::min(in_share, out_share) < kNearTheWorst * std::max(in_share, out_share))
      part.direction = in_share > out_share ? direction::kIn : direction::kOut;
    return part;
  }

  Hops hops_;
  std::vector<SlowPart> reversed_;
  double usual_share_ = 0;
  double usual_rate_ = 0;
  double bar_ = 0;
  double worst_ = 0;
};

}  // namespace

std::vector<SlowPart> find_blocking_parts(const Case& measured) { return Judge(measured).parts(); }

}  // namespace psbench::results
