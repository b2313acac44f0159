// A parser for each kind of cluster file. All throw BadLine.
#pragma once

#include <string>
#include <vector>

#include "psbench/base/errors.h"
#include "psbench/bench/launch/cluster_files/cluster_file.h"
#include "psbench/bench/launch/cluster_files/host_names.h"

namespace psbench::bench {

struct BadLine : std::runtime_error {
  BadLine(std::size_t number, const std::string& problem)
      : std::runtime_error("line " + std::to_string(number) + ": " + problem) {}
};

/// Calls read(), and turns any UsageError into a BadLine with this number.
template <class Read>
auto at_line(std::size_t number, Read read) {
  try {
    return read();
  } catch (const UsageError& error) {
    throw BadLine(number, error.what());
  }
}

/// A non-empty line, trimmed and without its comment.
struct NumberedLine {
  std::size_t number = 0;
  std::string text;
};

/// Calls parse_hosts(), and puts the names in lower case.
std::vector<ClusterHost> hosts_in_file(const std::string& text);

bool looks_like_nabu(const NumberedLine& line);
Cluster parse_nabu(const std::vector<NumberedLine>& lines);

/// Parses an MPI hostfile, or Parallax's resource file.
ClusterFile parse_host_lines(const std::vector<NumberedLine>& lines);

Cluster parse_autodist(const std::string& text);

struct TfConfig {
  struct Member {
    std::string job;
    std::uint64_t index = 0;
    ClusterHost host;
    std::uint16_t port = 0;
    std::size_t line = 0;
  };

  /// The chief, the workers and the servers, in that order. An evaluator takes no part.
  std::vector<Member> members;
  /// The member that this process is. The job is empty if TF_CONFIG does not say.
  std::string own_job;
  std::uint64_t own_index = 0;

  /// The cluster with one agent for each host.
  [[nodiscard]] Cluster with_agent_per_host() const;
  /// The cluster with one agent for each member.
  [[nodiscard]] Cluster with_agent_per_member() const;
};

TfConfig parse_tf_config(const std::string& text);

}  // namespace psbench::bench
