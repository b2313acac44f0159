#include "psbench/bench/launch/cluster_files/host_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <utility>

#include "psbench/base/errors.h"
#include "psbench/base/units.h"
#include "psbench/bench/machine/network.h"

namespace psbench::bench {
namespace {

bool is_plain_name(const std::string& text) {
  constexpr std::size_t kLongestName = 253;
  const auto plain = [](unsigned char c) {
    return (c < 128 && std::isalnum(c) != 0) || c == '.' || c == '-' || c == '_';
  };
  return !text.empty() && text.size() <= kLongestName && text.front() != '-' &&
         std::all_of(text.begin(), text.end(), plain);
}

// Spaces and line ends within brackets do not split.
std::vector<std::string> split_at_spaces(std::string text) {
  boost::replace_all(text, "\xC2\xA0", " ");  // Text pasted from the web has no-break spaces.
  std::replace_if(text.begin(), text.end(), boost::is_space(), ' ');
  std::vector<std::string> words = split_outside_brackets(text, ' ');
  std::erase(words, "");
  return words;
}

}  // namespace

HostAndRest split_host(const std::string& text) {
  const std::size_t bracket = text.rfind(']');
  const bool bare_ipv6 =
      bracket == std::string::npos && std::count(text.begin(), text.end(), ':') > 1;
  const std::size_t colon = text.find(':', bracket == std::string::npos ? 0 : bracket);
  if (bare_ipv6 || colon == std::string::npos) return {boost::trim_copy(text), std::nullopt};
  return {boost::trim_copy(text.substr(0, colon)), boost::trim_copy(text.substr(colon + 1))};
}

void check_user_name(const std::string& user) {
  std::string flat = user;
  std::replace(flat.begin(), flat.end(), '@', '.');  // Directory services have users like a@b.org.
  if (!is_plain_name(flat)) {
    throw UsageError(
        fmt::format("'{}' is not a user name; set an unusual one in ~/.ssh/config", user));
  }
}

ClusterHost parse_host(const std::string& text) {
  ClusterHost host;
  const std::size_t at = text.rfind('@');
  if (at != std::string::npos) check_user_name(host.ssh.user = text.substr(0, at));
  host.name = text.substr(at + 1);
  if (host.name.starts_with('[') && host.name.ends_with(']'))
    host.name = host.name.substr(1, host.name.size() - 2);
  const std::size_t zone = std::min(host.name.find('%'), host.name.size());
  const auto address = canonical_address(host.name.substr(0, zone));
  if (address && (zone == host.name.size() || is_plain_name(host.name.substr(zone + 1)))) {
    host.name = *address + host.name.substr(zone);
  } else if (!is_plain_name(host.name)) {
    throw UsageError(fmt::format(
        "'{}' is not a host name or an address; {}", text,
        host.name.find('[') != std::string::npos
            ? "a range is written as gpu[01-04,07]"
            : "a name has letters, digits, '.', '_' and '-', and does not begin with '-'"));
  }
  return host;
}

std::vector<ClusterHost> parse_hosts(const std::string& list) {
  std::vector<ClusterHost> hosts;
  for (const std::string& item : split_outside_brackets(list, ',')) {
    for (const std::string& name : expand_host_ranges(item)) hosts.push_back(parse_host(name));
    check_host_count(hosts.size());
  }
  return hosts;
}

std::uint16_t parse_port(const std::string& text) {
  const auto port = parse_count(text);
  if (port && *port <= UINT16_MAX) return static_cast<std::uint16_t>(*port);
  throw UsageError(fmt::format("'{}' is not a port; use a number up to 65535", text));
}

std::uint32_t parse_gpu_number(const std::string& text) {
  const auto number = parse_count(text);
  if (number && *number < 1024) return static_cast<std::uint32_t>(*number);
  throw UsageError(fmt::format("'{}' is not a GPU's number, such as 0", text));
}

std::size_t ClusterBuilder::add_host(ClusterHost host) {
  // A scheduler's file names a host once for each of its cores.
  constexpr std::size_t kMostMentions = 1'000'000;
  if (++mentions_ > kMostMentions)
    throw UsageError(
        fmt::format("hosts are named more than {} times; check the ranges", kMostMentions));
  const auto [found, is_new] =
      positions_.try_emplace({host.name, host.ssh.port}, cluster_.hosts.size());
  if (is_new) cluster_.hosts.push_back(std::move(host));
  check_host_count(cluster_.hosts.size());
  return found->second;
}

void ClusterBuilder::add_task(Role role, const TaskLocation& location) {
  std::vector<TaskLocation>& locations =
      role == Role::Server ? cluster_.roles.servers : cluster_.roles.workers;
  if (role == Role::Server && location.port != 0) {
    const auto [other, is_new] =
        server_at_.try_emplace({location.agent, location.port}, locations.size());
    if (!is_new) {
      throw UsageError(fmt::format("ps:{} has port {} of {} already; give each server its own",
                                   other->second, location.port,
                                   cluster_.hosts[location.agent].name));
    }
  }
  locations.push_back(location);
  check_host_count(locations.size());
}

void check_slots(const std::string& text, const std::string& host) {
  constexpr std::uint64_t kFirstUserPort = 1024;
  if (parse_count(text).value_or(UINT64_MAX) < kFirstUserPort) return;
  throw UsageError(
      fmt::format("'{}' after '{}' is not a number of slots; give names alone, and ssh's ports in "
                  "~/.ssh/config",
                  text, host));
}

Cluster parse_host_list(const std::string& list) {
  ClusterBuilder builder;
  for (const std::string& item : split_outside_brackets(list, ',')) {
    std::string counted;  // The previous word, if a slot count may follow it.
    for (const std::string& word : split_at_spaces(item)) {
      if (!counted.empty() && parse_count(word)) {
        check_slots(word, std::exchange(counted, ""));
        continue;
      }
      const auto [name, rest] = split_host(word);
      if (rest == "22") {
        throw UsageError(fmt::format(
            "'{}' looks like ssh's port; give names alone, and ports in ~/.ssh/config", word));
      }
      if (rest) check_slots(*rest, name);
      for (const ClusterHost& host : parse_hosts(name)) builder.add_host(host);
      counted = word;
    }
  }
  if (builder.cluster().hosts.empty())
    throw UsageError("--hosts names no host; give a list such as a,b or gpu[01-04], or a hostfile");
  return builder.cluster();
}

}  // namespace psbench::bench
