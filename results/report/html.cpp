#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "psbench/results/analysis/slow_links.h"
#include "psbench/results/report/findings.h"
#include "psbench/results/report/html_evidence.h"
#include "psbench/results/report/html_page.h"
#include "psbench/results/report/marks.h"
#include "psbench/results/report/rate_charts.h"
#include "psbench/results/report/strategy_ranking.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

using Parts = std::vector<std::string>;

// Past this a browser crawls, and nobody reads on.
constexpr std::size_t kMostCharts = 120;

Estimate rate_of(const Entry* entry) { return entry->result->mb_per_s.value_or(Estimate{}); }

std::string rate_bar(const Report& report, const Entry* entry, double full) {
  const Estimate rate = rate_of(entry);
  return fmt::format(
      R"(<div class="bar rate {}"><i style="width:{:.1f}%"></i><b style="left:{:.1f}%;width:{:.1f}%"></b></div>)",
      series_class(style_of(report, entry->series)), 100 * rate.median / full,
      100 * rate.ci_low / full, 100 * (rate.ci_high - rate.ci_low) / full);
}

std::string time_bar(const Case& shown, const std::string& role) {
  if (!shown.roles.contains(role)) return "";
  const RoleCost& cost = shown.roles.at(role);
  return fmt::format(
      R"(<div class="bar" title="moving {0:.0f}%, adding {1:.0f}%, {4}waiting {3:.0f}%"><i class="s0" style="width:{0:.1f}%"></i>)"
      R"(<i class="s1" style="width:{1:.1f}%"></i><i class="s2" style="width:{2:.1f}%"></i>)"
      R"(<i class="waiting" style="width:{3:.1f}%"></i></div>)",
      100 * cost.moving_share, 100 * cost.adding_share, 100 * cost.verifying_share.value_or(0),
      100 * cost.waiting_share,
      cost.verifying_share ? "verifying " + format_percent(*cost.verifying_share) + ", " : "");
}

std::string side_by_side(const Report& report, const Group& group) {
  double full = 0;
  for (const Entry* entry : group.entries) full = std::max(full, rate_of(entry).ci_high);
  Table table{.columns = {{"transport"},
                          {""},
                          {"MB/s", true},
                          {"Gbit/s", true},
                          {"interval", true},
                          {"algbw", true},
                          {"busbw", true},
                          {"algorithm"},
                          {"vs best", true},
                          {"steps/s", true},
                          {"imbalance", true},
                          {"what limits it"}}};
  for (const Entry* entry : group.entries) {
    const Case& shown = *entry->result;
    std::string remark = shown.limit ? limit_text(*shown.limit) : "";
    if (!shown.warnings.empty()) remark += " " + sentences_of(shown.warnings);
    if (outcome_text(shown) != "verified")
      remark = fmt::format("[{}] {}", outcome_text(shown), remark);
    table.rows.push_back(
        {escape_xml(entry->series), rate_bar(report, entry, full),
         format_figure(rate_of(entry).median), format_figure(rate_of(entry).median / kMbInAGbit),
         format_interval(rate_of(entry)), figure_if_any(shown.algbw_mb_per_s),
         figure_if_any(shown.busbw_mb_per_s), escape_xml(shown.algorithm.value_or("")),
         entry->standing, steps_text(shown), imbalance_text(shown), escape_xml(remark)});
  }
  table.drop_empty_columns();
  return html_table(table, group.title);
}

std::vector<std::string> rankings(const Report& report) {
  std::vector<std::string> parts;
  for (auto& [title, table] : strategy_rankings(report)) {
    for (std::vector<std::string>& row : table.rows)
      std::transform(row.begin(), row.end(), row.begin(), escape_xml);
    parts.push_back(html_table(table, title));
  }
  return parts;
}

std::string costs(const Group& group) {
  Table table{.columns = {{"transport"},
                          {"p50", true},
                          {"p99", true},
                          {"max", true},
                          {"CPU s/GB", true},
                          {"peak MB", true},
                          {"servers' time"},
                          {"workers' time"}}};
  for (const Entry* entry : group.entries) {
    const Case& shown = *entry->result;
    const auto latency = [&](double Latency::* member) {
      return shown.latency_us ? format_duration_us((*shown.latency_us).*member) : "";
    };
    std::uint64_t peak = 0;
    for (const auto& [role, cost] : shown.roles) peak = std::max(peak, cost.peak_memory_bytes);
    const auto if_known = [&](double value) {
      return shown.roles.empty() ? "" : format_figure(value);
    };
    table.rows.push_back({escape_xml(entry->series), latency(&Latency::p50), latency(&Latency::p99),
                          latency(&Latency::max), if_known(cpu_seconds_per_gb(shown.roles)),
                          if_known(static_cast<double>(peak) / kBytesPerMb), time_bar(shown, "ps"),
                          time_bar(shown, "worker")});
  }
  return html_table(table, group.title);
}

std::string pinning(const Group& group) {
  Table table{
      .columns = {{"transport"}, {"servers' CPUs"}, {"workers' CPUs"}, {"in force"}, {"notes"}}};
  for (const Entry* entry : group.entries) {
    const Case& shown = *entry->result;
    table.rows.push_back({escape_xml(entry->series), cpus_of_role(shown, "ps"),
                          cpus_of_role(shown, "worker"), escape_xml(settings_in_force(shown)),
                          escape_xml(fmt::format("{}", fmt::join(shown.notes, "; ")))});
  }
  return html_table(table, group.title);
}

// No darker than leaves the figure legible.
std::string heat_cell(double rate, double most) {
  return fmt::format(R"(<span class="heat" style="--heat:{:.0f}%">{}</span>)", 65 * rate / most,
                     format_figure(rate));
}

// Empty unless both ps and the chunk vary.
std::string heat_map(const Group& group) {
  std::map<std::uint32_t, std::map<std::string, double>> cells;
  std::map<std::string, std::uint64_t> chunk_sizes;
  double most = 0;
  for (const Entry* entry : group.entries) {
    const Case& shown = *entry->result;
    most = std::max(most, cells[shown.params.ps][shown.params.chunk] = rate_of(entry).median);
    chunk_sizes[shown.params.chunk] = std::max(chunk_sizes[shown.params.chunk], shown.chunk_bytes);
  }
  if (cells.size() < 2 || chunk_sizes.size() < 2) return "";
  std::set<std::pair<std::uint64_t, std::string>> chunks;
  for (const auto& [name, bytes] : chunk_sizes) chunks.emplace(bytes, name);

  Table table{.columns = {{"ps", true}}};
  for (const auto& [bytes, name] : chunks) table.columns.push_back({name, true});
  for (const auto& [ps, rates] : cells) {
    auto& row = table.rows.emplace_back(Parts{std::to_string(ps)});
    for (const auto& [bytes, name] : chunks) {
      row.push_back(rates.contains(name) ? heat_cell(rates.at(name), most) : "");
    }
  }
  return html_table(table, group.title);
}

void add_charts(const Report& report, HtmlPage& page) {
  const auto add = [&](const std::string& title, std::string explanation, Parts parts) {
    if (parts.size() > kMostCharts) {
      explanation += fmt::format(" These are the first {} of {}; the tables have every case.",
                                 kMostCharts, parts.size());
      parts.resize(kMostCharts);
    }
    page.add_section(title, explanation, parts, 4);
  };
  for (const Dimension& dimension : dimensions()) {
    const auto drawn = [&](const Quantity& quantity) {
      return svg_elements(charts_by(report, dimension, quantity));
    };
    add("Rate by " + dimension.title, "Medians, with their intervals.", drawn(kRate));
    if (dimension.key == "data_mb") {
      add("Latency by size",
          "The median of one operation. The line above it ends at the 99th percentile.",
          drawn(kLatency));
    }
    if (dimension.key == "data_mb" || dimension.key == "chunk") {
      add("Messages by " + dimension.title,
          "The chunks that all tasks receive, without acknowledgements.", drawn(kMessageRate));
    }
  }
  Parts maps;
  const auto but_ps_and_chunk = [](const Entry& entry) {
    return entry.result->mb_per_s
               ? entry.series + ": " + describe_workload(*entry.result, {"ps", "chunk"})
               : "";
  };
  for (const Group& group : group_by(report.entries(), but_ps_and_chunk)) {
    if (std::string map = heat_map(group); !map.empty()) maps.push_back(std::move(map));
  }
  add("Servers and chunk", "MB/s. The stronger the colour, the faster within that map.", maps);
}

Parts link_maps(const Report& report) {
  Parts maps;
  for (const Entry& entry : report.entries()) {
    const Case& shown = *entry.result;
    if (!spans_hosts(shown) || shown.link_mb_per_s.empty() || maps.size() == kMostCharts) continue;
    std::string html;
    for (const SlowPart& part : shown.slow)
      html += fmt::format(R"(<p class="warning">{}</p>)", escape_xml(slow_sentence(part)));
    double most = 0;
    for (const auto& rates : shown.link_mb_per_s) {
      for (const double rate : rates) most = std::max(most, rate);
    }
    Table table = link_table(shown);
    for (std::size_t worker = 0; worker < table.rows.size(); ++worker) {
      Parts& row = table.rows[worker];
      row.front() = escape_xml(row.front());
      for (std::size_t i = 0; i < std::min(row.size() - 1, shown.link_mb_per_s[worker].size()); ++i)
        row[i + 1] = heat_cell(shown.link_mb_per_s[worker][i], most);
    }
    maps.push_back("<div>" + html_table(table, with_marks(entry.name, shown.warnings)) + html +
                   "</div>");
  }
  return maps;
}

Parts soaks(const Report& report) {
  Parts parts;
  for (const Entry& entry : report.entries()) {
    if (!entry.result->soak) continue;
    const Soak soak = entry.result->soak.value_or(Soak{});
    std::string html =
        svg_elements({soak_chart(with_marks(entry.name, entry.result->warnings), soak)}).front();
    for (const std::string& line : soak_summary(soak)) html += "<p>" + escape_xml(line) + "</p>";
    Table table{
        .columns = {
            {"at (s)", true}, {"task"}, {"cause"}, {"recovery (s)", true}, {"outage (s)", true}}};
    for (const Outage& outage : soak.outages) {
      table.rows.push_back({format_figure(outage.at_seconds), escape_xml(outage.task),
                            escape_xml(outage.reason), format_figure(outage.recovery_seconds),
                            format_figure(outage.seconds)});
    }
    parts.push_back("<div>" + html + (table.rows.empty() ? "" : html_table(table)) + "</div>");
  }
  return parts;
}

Parts unmeasured(const Report& report) {
  Parts tables;
  for (const Group& group : group_by(report.entries(), [](const Entry& e) {
         return e.result->mb_per_s ? "" : outcome_text(*e.result);
       })) {
    tables.push_back(fmt::format(
        R"(<p class="warning" style="width:100%">{}<br><span class="faint">{}{}</span></p>)",
        escape_xml(group.title), escape_xml(group.entries.front()->name),
        group.entries.size() > 1 ? fmt::format(" and {} more", group.entries.size() - 1) : ""));
  }
  return tables;
}

std::string context_table(const Source& source) {
  const Context& context = source.document.context;
  Table table{.columns = {{"psbench"}, {context.psbench}}};
  const auto add = [&](const std::string& key, const std::string& value) {
    table.rows.push_back({escape_xml(key), escape_xml(value)});
  };
  add("date", context.date);
  add("command", fmt::format("{}", fmt::join(context.command, " ")));
  for (const Host& host : context.hosts) {
    add("host", host.name);
    if (host.address)
      add("data network", host.address.value_or("") + " on " + host.interface.value_or(""));
    add("cpu",
        fmt::format("{}; {} cores on {} NUMA node(s)", host.cpu, host.cores, host.numa_nodes));
    add("system", host.os + ", " + host.kernel);
    for (const Facts& facts : {host.settings, host.libraries}) {
      for (const auto& [key, value] : facts) add(key, value);
    }
  }
  return html_table(table, source.label);
}

// Such as "a, b (Xeon, 8 cores); ".
std::string hosts_text(const Report& report) {
  std::map<std::string, Parts> names_by_kind;
  std::set<std::string> named;
  for (const Source& source : report.sources()) {
    for (const Host& host : source.document.context.hosts) {
      const std::string kind = fmt::format("{}, {} cores", host.cpu, host.cores);
      if (named.insert(host.name + kind).second) names_by_kind[kind].push_back(host.name);
    }
  }
  std::string text;
  for (const auto& [kind, names] : names_by_kind)
    text += fmt::format("{} ({}); ", fmt::join(names, ", "), kind);
  return text;
}

std::string lead(const Report& report) {
  std::map<std::string, int> counts;
  for (const Entry& entry : report.entries())
    ++counts[with_marks(verified_text(*entry.result), entry.result->warnings, " but ")];
  Parts tally;
  for (const auto& [status, count] : counts) tally.push_back(fmt::format("{} {}", count, status));
  const Context& context = report.sources().front().document.context;
  std::string html = fmt::format("<p>Cases: {}. {}{}. 1 MB is 10<sup>6</sup> bytes.</p>",
                                 escape_xml(fmt::format("{}", fmt::join(tally, "; "))),
                                 escape_xml(hosts_text(report)), escape_xml(context.date));
  for (const std::string& line : warning_lines(report.all()))
    html += fmt::format(R"(<p class="warning">{}</p>)", escape_xml(line));
  return html;
}

}  // namespace

std::string render_html(const Report& report) {
  const auto workloads = group_by(
      report.entries(), [](const Entry& e) { return e.result->mb_per_s ? e.workload : ""; });
  const auto for_each_workload = [&](auto render) {
    Parts parts;
    for (const Group& group : workloads) parts.push_back(render(group));
    return parts;
  };
  HtmlPage page;
  page.add_section("Without a rate", "Cases that failed, were skipped or did not run.",
                   unmeasured(report), 3);
  page.add_section("Soak", "The verified rate over time. An outage is drawn as zero.",
                   soaks(report), 4);
  page.add_section("Servers or all-reduce", "The ways to take one synchronous step, fastest first.",
                   rankings(report), 4);
  // With many workloads, the overview is in the charts.
  const bool charts_first = workloads.size() > 4;
  if (charts_first) add_charts(report, page);
  page.add_section(
      "Side by side",
      "Each bar is a median, and the line on it is its interval. Rates are a tie if their "
      "intervals overlap. Ranking them takes at least three launches of each.",
      for_each_workload([&](const Group& group) { return side_by_side(report, group); }), 4);

  if (!charts_first) add_charts(report, page);
  page.add_section("Links", "The rate of each worker with each server. All start together.",
                   link_maps(report), 4);
  page.add_section("Latency, CPU and time",
                   R"(Latency is for one operation on one shard, or on one rank of a collective. )"
                   R"(Time goes to<span class="key s0"></span>moving)"
                   R"(<span class="key s1"></span>adding<span class="key s2"></span>verifying)"
                   R"(<span class="key waiting"></span>waiting)",
                   for_each_workload(costs), 4);
  page.add_section("Evidence",
                   "The figures behind each limit, and what was counted around the timed parts of "
                   "all launches. Counters that stayed at zero are left out.",
                   evidence_tables(report), 4);
  page.add_section("Pinning",
                   "As read back from the kernel, with the options that were really in force.",
                   for_each_workload(pinning), 1);
  Parts contexts;
  for (const Source& source : report.sources()) contexts.push_back(context_table(source));
  page.add_section("Context", "Where and how each file was measured.", contexts, 4);
  const auto& label = report.sources().front().document.context.label;
  return page.finish(
      label && report.sources().size() == 1 ? "psbench: " + *label : "psbench report",
      lead(report));
}

}  // namespace psbench::results
