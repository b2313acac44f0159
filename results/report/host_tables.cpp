// These tables say who ran where, and how fast each link was.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "psbench/base/units.h"
#include "psbench/results/analysis/slow_links.h"
#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/check_findings.h"
#include "psbench/results/report/sections.h"
#include "psbench/results/report/text.h"

namespace psbench::results {

Table link_table(const Case& shown) {
  // A larger matrix is for programs to read.
  constexpr std::size_t kMostShown = 32;
  if (shown.params.workers() > kMostShown || shown.params.ps() > kMostShown) return {};
  std::map<std::string, std::string> hosts;
  for (const TaskRecord& task : shown.tasks) hosts[task.name()] = task.host;
  Table table{.columns = {{"MB/s"}}, .heat = true};
  const auto show = [&](const std::string& row, const std::string& column, double rate) {
    table.set(row + " " + hosts[row], column + " " + hosts[column], format_figure(rate));
  };
  const RateMatrix& rates = shown.link_mb_per_s;
  for (std::size_t worker = 0; worker < std::min(rates.size(), kMostShown); ++worker) {
    for (std::size_t server = 0; server < std::min(rates[worker].size(), kMostShown); ++server)
      show(fmt::format("worker:{}", worker), fmt::format("ps:{}", server), rates[worker][server]);
  }
  if (!rates.empty()) return table;
  for (const TaskRecord& task : shown.tasks) {
    if (std::ranges::count(shown.links, task.name(), &Link::to) > 0)
      table.columns.push_back({task.name() + " " + task.host});
  }
  for (const Link& link : shown.links) show(link.from, link.to, link.mb_per_s);
  return table;
}

Section link_section(const Report& report) {
  constexpr std::size_t kMostUnfolded = 8;
  Parts slow;
  Parts others;
  for (const Entry* entry : report.all()) {
    const Case& shown = *entry->result;
    Table table = spans_hosts(shown) ? link_table(shown) : Table{};
    table.caption = with_marks(with_readable_sizes(entry->name), shown.warnings);
    if (table.rows.size() * (table.columns.size() - 1) > 1)
      (shown.slow.empty() ? others : slow).emplace_back(table);
    if (Table nics = nic_table(shown); !nics.rows.empty()) {
      nics.caption = "The NICs of " + table.caption;
      others.emplace_back(std::move(nics));
    }
  }
  const std::size_t unfolded =
      report.all().size() <= kMostUnfolded ? kMostUnfolded : std::min(slow.size(), kMostUnfolded);
  append(slow, others);
  return {"Links",
          "This is the rate of each worker with each server, or from each row's rank to each "
          "column's. All start together.",
          slow, unfolded};
}

Table nic_table(const Case& shown) {
  constexpr std::size_t kMostShown = 256;
  Table table = Table::with_columns({"NIC", "host", "MB/s", "of which received", "port"});
  for (const NicTraffic& nic : shown.nics.value_or(std::vector<NicTraffic>{})) {
    if (table.rows.size() == kMostShown) break;
    const auto bytes =
        static_cast<double>(std::max<std::uint64_t>(1, nic.bytes_in + nic.bytes_out));
    table.rows.push_back({nic.name, spans_hosts(shown) ? nic.host : "", format_figure(nic.mb_per_s),
                          format_percent(static_cast<double>(nic.bytes_in) / bytes),
                          nic.gbit_per_s ? format_bit_rate(*nic.gbit_per_s * kMbInAGbit) : ""});
  }
  return table;
}

std::string short_gpu_name(const TaskRecord& task) {
  return task.gpu.value_or("").substr(0, std::string_view("GPU-01234567").size());
}

Table placement_table(const Case& shown) {
  constexpr std::size_t kMostShown = 256;
  if (shown.tasks.empty() || shown.tasks.front().cpus.empty()) return {};
  Table table =
      Table::with_columns({"task", "host", "CPUs", "memory node", "NIC", "GPU", "at", "path"});
  const bool names_hosts = spans_hosts(shown);
  for (const TaskRecord& task : shown.tasks) {
    if (table.rows.size() == kMostShown) break;
    table.rows.push_back(
        {task.name(), names_hosts ? task.host : "", format_list(task.cpus),
         format_list(task.memory_nodes),
         task.nics ? fmt::format("{}", fmt::join(*task.nics, ",")) : task.nic.value_or(""),
         short_gpu_name(task), task.gpu_pci.value_or(""), task.gpu_nic_path.value_or("")});
  }
  if (shown.tasks.size() > kMostShown)
    table.caption =
        fmt::format("the first {} of {} tasks; --out lists all", kMostShown, shown.tasks.size());
  return table;
}

std::string hosts_of(const Entries& entries) {
  constexpr std::ptrdiff_t kMostNamed = 32;
  std::set<std::string> hosts;
  Lines named;
  for (const Entry* entry : entries) {
    const Case& shown = *entry->result;
    // With a launcher, one of the two always holds.
    if (!spans_hosts(shown) && !has_warning(shown, warning::kOneHost)) continue;
    for (const TaskRecord& task : shown.tasks) {
      if (hosts.insert(task.host).second) named.push_back(task.host);
    }
  }
  return some_names(named, kMostNamed);
}

std::string hosts_of(const Case& shown) {
  const Entry entry{&shown};
  return hosts_of(std::vector{&entry});
}

std::string layout_text(const Case& shown) {
  Lines hosts;
  std::map<std::string, Lines> tasks_on;
  for (const TaskRecord& task : shown.tasks) {
    if (!tasks_on.contains(task.host)) hosts.push_back(task.host);
    tasks_on[task.host].push_back(fmt::format(
        "{}:{}{}", task.role, task.index, task.port ? fmt::format(" (port {})", *task.port) : ""));
  }
  for (std::string& host : hosts)
    host = fmt::format("{} on {}", fmt::join(tasks_on[host], ", "), host);
  return fmt::format("{}", fmt::join(hosts, "; "));
}

}  // namespace psbench::results
