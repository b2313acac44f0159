// Who ran where, and how fast each link was.
#include <fmt/format.h>
#include <fmt/ranges.h>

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

std::string seating_text(const Case& shown) {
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
