#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <deque>

#include "psbench/base/text.h"
#include "psbench/base/yaml.h"
#include "psbench/bench/launch/cluster_files/formats.h"
#include "psbench/bench/machine/network.h"

namespace psbench::bench {
namespace {

using Entries = std::map<std::string, YAML::Node>;

std::size_t line_of(const YAML::Node& node) { return std::max(node.Mark().line, 0) + 1; }

std::string scalar(const YAML::Node& node) {
  if (!node.IsScalar()) throw BadLine(line_of(node), "expected a plain value");
  return boost::trim_copy(node.Scalar());
}

// Reads a plain value with a parser that throws UsageError.
template <class Parse>
auto parsed(const YAML::Node& node, Parse parse) {
  return at_line(line_of(node), [&] { return parse(scalar(node)); });
}

// Reads a map, without its nulls. If `known` is given, keys are lower-cased and must be in it.
Entries entries_of(const YAML::Node& map, const std::vector<std::string>& known = {}) {
  if (!map.IsMap() && !map.IsNull()) throw BadLine(line_of(map), "expected lines of `key: value`");
  Entries entries;
  for (const auto& item : yaml_entries(map)) {
    const std::string key = known.empty() ? scalar(item.first) : lower_case(scalar(item.first));
    if (!known.empty() && std::find(known.begin(), known.end(), key) == known.end()) {
      throw BadLine(line_of(item.first),
                    fmt::format("unknown key '{}'; {}", key, suggestion_for(key, known)));
    }
    if (!item.second.IsNull() && !entries.emplace(key, item.second).second) {
      throw BadLine(line_of(item.first),
                    fmt::format("'{}' is given twice; each node begins with '- '", key));
    }
  }
  return entries;
}

std::map<std::string, std::string> read_environment(const YAML::Node& map) {
  std::map<std::string, std::string> environment;
  for (const auto& [name, value] : entries_of(map)) {
    const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ||
        !std::all_of(name.begin(), name.end(), in_name) ||
        scalar(value).find_first_of(std::string("\n\0", 2)) != std::string::npos) {
      throw BadLine(line_of(value), fmt::format("'{}' cannot be an environment variable; use "
                                                "letters, digits and '_', and a value of one line",
                                                name));
    }
    environment[name] = scalar(value);
  }
  return environment;
}

SshLogin read_login(const YAML::Node& group) {
  SshLogin login;
  for (const auto& [key, value] :
       entries_of(group, {"username", "port", "key_file", "shared_envs", "python_venv"})) {
    if (key == "username") login.user = scalar(value);
    if (key == "username" && !login.user.empty()) parsed(value, check_user_name);
    if (key == "port") login.port = parsed(value, parse_port);
    if (key == "key_file") login.key_file = scalar(value);
    if (key == "shared_envs") login.environment = read_environment(value);
  }
  return login;
}

struct AutoDistNode {
  std::vector<ClusterHost> hosts;
  bool chief = false;
  std::size_t line = 0;
};

AutoDistNode read_node(const YAML::Node& map, const std::map<std::string, SshLogin>& logins) {
  const Entries entries =
      entries_of(map, {"address", "gpus", "cpus", "chief", "ssh_config", "network_bandwidth"});
  if (!entries.contains("address")) throw BadLine(line_of(map), "this node has no address");
  AutoDistNode node{parsed(entries.at("address"), hosts_in_file), false, line_of(map)};
  ClusterHost shared;
  if (const auto chief = entries.find("chief"); chief != entries.end())
    node.chief = chief->second.as<bool>(false);
  if (const auto gpus = entries.find("gpus"); gpus != entries.end()) {
    if (!gpus->second.IsSequence())
      throw BadLine(line_of(gpus->second), "gpus must be a list, such as [0, 1]");
    for (const YAML::Node& gpu : gpus->second) shared.gpus.push_back(parsed(gpu, parse_gpu_number));
  }
  if (const auto group = entries.find("ssh_config"); group != entries.end()) {
    const auto login = logins.find(lower_case(scalar(group->second)));
    if (login == logins.end()) {
      throw BadLine(line_of(group->second),
                    fmt::format("there is no group '{}' under ssh", scalar(group->second)));
    }
    shared.ssh = login->second;
  }
  // These are limited because each of the node's hosts gets a copy of them.
  constexpr std::size_t kMostForANode = 256;
  if (shared.gpus.size() > kMostForANode || shared.ssh.environment.size() > kMostForANode)
    throw BadLine(node.line, fmt::format("a node has over {} GPUs or variables", kMostForANode));
  for (ClusterHost& host : node.hosts) {
    const std::string own_user = host.ssh.user;
    host = {host.name, shared.ssh, shared.gpus};
    if (!own_user.empty()) host.ssh.user = own_user;
  }
  return node;
}

Cluster read_autodist(const YAML::Node& root) {
  Entries top = entries_of(root, {"nodes", "ssh"});
  std::map<std::string, SshLogin> logins;
  for (const auto& [name, group] : entries_of(top["ssh"]))
    logins[lower_case(name)] = read_login(group);
  const YAML::Node& list = top["nodes"];
  if (!list.IsSequence())
    throw BadLine(line_of(list), "nodes must be a list, each beginning with '- address:'");
  std::deque<AutoDistNode> nodes;  // The chief comes first.
  std::size_t hosts = 0;
  std::ptrdiff_t chiefs = 0;
  for (const YAML::Node& map : list) {
    const AutoDistNode node = read_node(map, logins);
    at_line(node.line, [&] { check_host_count(hosts += node.hosts.size()); });
    nodes.insert(node.chief ? nodes.begin() + chiefs++ : nodes.end(), node);
  }
  ClusterBuilder builder;
  for (const AutoDistNode& node : nodes) {
    for (const ClusterHost& host : node.hosts) {
      if (hosts > 1 && is_loopback(host.name))
        throw BadLine(node.line, "other nodes cannot reach a loopback address; give the real one");
      builder.add_host(host);
    }
  }
  return builder.cluster();
}

}  // namespace

Cluster parse_autodist(const std::string& text) {
  try {
    const std::vector<YAML::Node> documents = load_yaml(text);
    return read_autodist(documents.empty() ? YAML::Node() : documents.front());
  } catch (const YAML::Exception& error) {
    throw BadLine(std::max(error.mark.line, 0) + 1, explain_yaml_error(error, text));
  }
}

}  // namespace psbench::bench
