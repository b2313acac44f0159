#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>

#include "psbench/base/json.h"
#include "psbench/base/text.h"
#include "psbench/base/text_file.h"
#include "psbench/base/units.h"
#include "psbench/bench/launch/cluster_files/formats.h"

namespace psbench::bench {
namespace {

// The jobs, in the order in which their members are ranked. "master" is an older name for "chief".
const std::vector<std::string> kTfJobs{"chief", "master", "worker", "ps", "evaluator"};

std::string plain_word(const std::string& text) { return lower_case(boost::trim_copy(text)); }

const Json* member_named(const Json& object, const std::string& key) {
  for (auto item = object.begin(); object.is_object() && item != object.end(); ++item) {
    if (plain_word(item.key()) == key) return &*item;
  }
  return nullptr;
}

Role role_of(const TfConfig::Member& member) {
  return member.job == "ps" ? Role::Server : Role::Worker;
}

class TfConfigReader {
 public:
  explicit TfConfigReader(const std::string& text) {
    for (std::size_t number = 0; const std::string& line : split_trimmed(text, '\n')) {
      ++number;
      text_ += (line.starts_with('#') ? "" : line) + "\n";
      const std::vector<std::string> pieces = split_trimmed(line, '"');
      for (std::size_t i = 1; i < pieces.size() && !line.starts_with('#'); i += 2)
        lines_.emplace(pieces[i], number);
    }
  }

  TfConfig read() {
    const Json root = parse();
    const Json* cluster = member_named(root, "cluster");
    if (cluster == nullptr) cluster = &root;  // A bare ClusterSpec.
    if (!cluster->is_object()) throw BadLine(1, "\"cluster\" must map jobs to lists of host:port");
    for (const auto& item : cluster->items()) {
      if (std::find(kTfJobs.begin(), kTfJobs.end(), plain_word(item.key())) == kTfJobs.end()) {
        throw BadLine(line_with(item.key()),
                      fmt::format("unknown job '{}'; \"cluster\" takes ps, worker, chief and "
                                  "evaluator",
                                  item.key()));
      }
    }
    for (const std::string& job : kTfJobs) {
      if (const Json* list = member_named(*cluster, job); list != nullptr && job != "evaluator")
        read_job(job, *list);
    }
    if (const Json* task = member_named(root, "task")) read_own_task(*task);
    return config_;
  }

 private:
  [[nodiscard]] std::size_t line_with(const std::string& word) const {
    return lines_.contains(word) ? lines_.at(word) : 1;
  }

  [[nodiscard]] Json parse() const {
    try {
      return parse_json(text_);
    } catch (const JsonError& error) {
      throw BadLine(line_at(text_, std::min(error.offset, text_.size() - 1)),
                    fmt::format("this is not valid JSON: {}", error.what()));
    }
  }

  void read_job(const std::string& job, const Json& list) {
    const auto is_text = [](const Json& item) { return item.is_string(); };
    if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_text))
      throw BadLine(line_with(job), fmt::format(R"("{}" must be a list of "host:port")", job));
    for (std::uint64_t index = 0; const Json& item : list) {
      const auto text = item.get<std::string>();
      const std::size_t line = line_with(boost::trim_copy(text));
      at_line(line, [&] {
        const HostAndRest address = split_host(text);
        for (const ClusterHost& host : hosts_in_file(address.host))
          config_.members.push_back(
              {job, index++, host, parse_port(address.rest.value_or("0")), line});
        check_host_count(config_.members.size());
      });
    }
  }

  void read_own_task(const Json& task) {
    const Json* type = member_named(task, "type");
    const Json* index = member_named(task, "index");
    if (type == nullptr) return;
    const auto as_text = [](const Json& value) {
      return plain_word(value.is_string() ? value.get<std::string>() : dump(value));
    };
    const auto number = parse_count(index != nullptr ? as_text(*index) : "0");
    if (!number) throw BadLine(line_with("index"), "the task's index must be a whole number");
    config_.own_job = as_text(*type);
    config_.own_index = *number;
  }

  std::string text_;
  std::map<std::string, std::size_t> lines_;  // The line on which each string first appears.
  TfConfig config_;
};

}  // namespace

Cluster TfConfig::with_agent_per_host() const {
  ClusterBuilder builder;
  for (const Member& member : members) {
    at_line(member.line, [&] {
      builder.add_task(role_of(member), {builder.add_host(member.host), member.port});
    });
  }
  return builder.cluster();
}

Cluster TfConfig::with_agent_per_member() const {
  Cluster cluster;
  for (const Member& member : members) {
    (role_of(member) == Role::Server ? cluster.roles.servers : cluster.roles.workers)
        .push_back({cluster.hosts.size(), member.port});
    cluster.hosts.push_back(member.host);
  }
  return cluster;
}

TfConfig parse_tf_config(const std::string& text) { return TfConfigReader(text).read(); }

}  // namespace psbench::bench
