#include "psbench/bench/cluster/data_network.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "psbench/bench/error.h"

namespace psbench::bench {
namespace {

template <class Test>
std::optional<Interface> first_that(const protocol::Welcome& site, Test passes) {
  const std::vector<Interface>& all = site.where.interfaces;
  const auto found = std::find_if(all.begin(), all.end(), passes);
  return found == all.end() ? std::nullopt : std::optional(*found);
}

std::optional<Interface> control_interface(const protocol::Welcome& site) {
  return first_that(site, [&](const Interface& each) {
    return !each.is_loopback() && each.address == site.reached_at;
  });
}

Interface named_interface(const protocol::Welcome& site, const std::string& wanted) {
  if (auto found = first_that(site, [&](const Interface& each) { return each.matches(wanted); }))
    return *found;
  std::vector<std::string> choices;
  for (const Interface& each : site.where.interfaces)
    choices.push_back(fmt::format("{} ({})", each.name, each.network()));
  throw UsageError(fmt::format("--interface {} matches nothing that is up on {}, which has {}",
                               wanted, site.host.name, fmt::join(choices, ", ")));
}

// For a host that was reached over loopback: the network that the others use, if it is on it.
Interface best_guess(const protocol::Welcome& site, const std::string& others_network) {
  auto found =
      first_that(site, [&](const Interface& each) { return each.matches(others_network); });
  if (!found) found = first_that(site, [](const Interface& each) { return !each.is_loopback(); });
  if (found) return *found;
  throw UsageError(fmt::format(
      "{} has no network but loopback; if only ssh can reach it, use --tunnel", site.host.name));
}

}  // namespace

std::vector<Interface> choose_data_addresses(const std::vector<protocol::Welcome>& sites,
                                             const std::string& interface) {
  bool one_host = true;
  std::string control_network;
  for (const protocol::Welcome& site : sites) {
    one_host = one_host && site.where.host == sites.front().where.host;
    if (const auto control = control_interface(site)) control_network = control->network();
  }
  std::vector<Interface> chosen;
  for (const protocol::Welcome& site : sites) {
    if (!interface.empty()) {
      chosen.push_back(named_interface(site, interface));
    } else if (one_host) {
      chosen.push_back(kLoopback);
    } else {
      const auto control = control_interface(site);
      chosen.push_back(control ? *control : best_guess(site, control_network));
    }
    if (!one_host && chosen.back().is_loopback())
      throw UsageError("other hosts cannot reach a loopback address; choose another --interface");
  }
  return chosen;
}

}  // namespace psbench::bench
