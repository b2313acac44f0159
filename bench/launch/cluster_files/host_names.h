// Parses hosts and ports as people write them. Everything here throws UsageError, with the fix.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "psbench/bench/launch/cluster.h"
#include "psbench/bench/launch/cluster_files/host_ranges.h"

namespace psbench::bench {

struct HostAndRest {
  std::string host;
  std::optional<std::string> rest;  ///< The text after the colon, if there was one.
};

/// Splits "a:1" and "[::1]:1", and leaves "::1" whole.
HostAndRest split_host(const std::string& text);

/// Reads "host" or "user@host". ssh hands names on to a shell in ProxyCommand and Match, so
/// anything but the characters of real names is refused.
ClusterHost parse_host(const std::string& text);

/// Applies parse_host() to a list with commas and ranges.
std::vector<ClusterHost> parse_hosts(const std::string& list);

void check_user_name(const std::string& user);
/// Refuses a slot count that looks like a port. Slots are otherwise unused: flags give the counts.
void check_slots(const std::string& text, const std::string& host);
std::uint16_t parse_port(const std::string& text);
std::uint32_t parse_gpu_number(const std::string& text);

/// Collects a cluster's hosts, each once, and its roles.
class ClusterBuilder {
 public:
  std::size_t add_host(ClusterHost host);
  void add_task(Role role, const TaskLocation& location);

  [[nodiscard]] const Cluster& cluster() const { return cluster_; }

 private:
  Cluster cluster_;
  std::size_t mentions_ = 0;
  std::map<std::pair<std::string, std::uint16_t>, std::size_t> positions_;
  std::map<std::pair<std::size_t, std::uint16_t>, std::size_t> server_at_;
};

/// Parses hosts separated by commas, spaces or line ends, each with optional slots: "a:2" or "a 2".
/// Names keep their case, which matters to aliases in ssh's configuration.
Cluster parse_host_list(const std::string& list);

}  // namespace psbench::bench
