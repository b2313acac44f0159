// Who ran where, and how fast each link was.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "psbench/base/units.h"
#include "psbench/results/analysis/slow_links.h"
#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/text.h"

namespace psbench::results {

Table link_table(const Case& shown) {
  // A larger matrix is for programs to read.
  constexpr std::size_t kMostShown = 32;
  std::map<std::pair<std::string, std::size_t>, std::string> hosts;
  for (const Task& task : shown.tasks) hosts[{task.role, task.index}] = task.host;
  const auto label = [&](const std::string& role, std::size_t index) {
    return fmt::format("{}:{} {}", role, index, hosts[{role, index}]);
  };
  const RateMatrix& rates = shown.link_mb_per_s;
  if (rates.empty() || rates.size() > kMostShown || rates.front().size() > kMostShown) return {};
  Table table{.columns = {{"MB/s"}}};
  for (std::size_t server = 0; server < rates.front().size(); ++server)
    table.columns.push_back({label("ps", server), true});
  for (const std::vector<double>& of_worker : rates) {
    std::vector<std::string> row{label("worker", table.rows.size())};
    for (const double rate : of_worker) row.push_back(format_figure(rate));
    row.resize(table.columns.size());
    table.rows.push_back(std::move(row));
  }
  return table;
}

std::vector<std::pair<std::string, Table>> link_tables(const Report& report) {
  constexpr std::size_t kMostTables = 8;
  std::vector<std::pair<std::string, Table>> tables;
  for (const Entry& entry : report.entries()) {
    const Case& shown = *entry.result;
    const bool wanted = report.entries().size() <= kMostTables || !shown.slow.empty();
    if (!wanted || !spans_hosts(shown) || tables.size() == kMostTables) continue;
    if (Table table = link_table(shown); table.rows.size() * (table.columns.size() - 1) > 1)
      tables.emplace_back(entry.name, std::move(table));
  }
  return tables;
}

std::string short_gpu_name(const Task& task) {
  return task.gpu.value_or("").substr(0, std::string_view("GPU-01234567").size());
}

std::string placement_text(const Case& shown) {
  constexpr std::size_t kMostShown = 256;
  if (shown.tasks.empty() || shown.tasks.front().cpus.empty()) return "";
  Table table{
      .columns = {
          {"task"}, {"host"}, {"CPUs"}, {"memory node"}, {"NIC"}, {"GPU"}, {"at"}, {"path"}}};
  const bool names_hosts = spans_hosts(shown);
  for (const Task& task : shown.tasks) {
    if (table.rows.size() == kMostShown) break;
    table.rows.push_back({fmt::format("{}:{}", task.role, task.index), names_hosts ? task.host : "",
                          format_list(task.cpus), format_list(task.memory_nodes),
                          task.nic.value_or(""), short_gpu_name(task), task.gpu_pci.value_or(""),
                          task.gpu_nic_path.value_or("")});
  }
  table.drop_empty_columns();
  const std::size_t more = shown.tasks.size() - table.rows.size();
  return table.text() + (more > 0 ? fmt::format("and {} more, which --out lists\n", more) : "");
}

std::string hosts_of(const std::vector<const Entry*>& entries) {
  constexpr std::size_t kMostNamed = 32;
  std::set<std::string> hosts;
  std::vector<std::string> named;
  for (const Entry* entry : entries) {
    const Case& shown = *entry->result;
    // With a launcher, one of the two always holds.
    if (!spans_hosts(shown) && !has_warning(shown, warning::kOneHost)) continue;
    for (const Task& task : shown.tasks) {
      if (hosts.insert(task.host).second && named.size() < kMostNamed) named.push_back(task.host);
    }
  }
  const std::size_t more = hosts.size() - named.size();
  return fmt::format("{}{}", fmt::join(named, ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

std::string hosts_of(const Case& shown) {
  const Entry entry{&shown};
  return hosts_of(std::vector{&entry});
}

std::string layout_text(const Case& shown) {
  std::vector<std::string> hosts;
  std::map<std::string, std::vector<std::string>> tasks_on;
  for (const Task& task : shown.tasks) {
    if (!tasks_on.contains(task.host)) hosts.push_back(task.host);
    tasks_on[task.host].push_back(fmt::format(
        "{}:{}{}", task.role, task.index, task.port ? fmt::format(" (port {})", *task.port) : ""));
  }
  for (std::string& host : hosts)
    host = fmt::format("{} on {}", fmt::join(tasks_on[host], ", "), host);
  return printable(fmt::format("{}", fmt::join(hosts, "; ")));
}

}  // namespace psbench::results
