#include <fmt/format.h>

#include <algorithm>

#include "psbench/results/report/check_findings.h"
#include "psbench/results/report/formats.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

std::vector<FleetFinding> findings_in(const Document& document) {
  return document.findings.value_or(std::vector<FleetFinding>{});
}

std::string emulation_warning(const Check& check) {
  if (!check.emulated) return "";
  return fmt::format("The figures are emulated, and say nothing of hardware: {}.", *check.emulated);
}

// The table has no rows if the hosts are too many for one.
Table rate_matrix(const Rail& rail, const Lines& hosts) {
  constexpr std::size_t kMostHosts = 24;
  if (hosts.size() > kMostHosts || rail.pairs.empty()) return {};
  // Long names would not fit above the columns.
  const bool numbered =
      std::ranges::any_of(hosts, [](const auto& name) { return name.size() > 6; });
  const BitUnit unit = unit_for(rail);
  Table table{.columns = {{fmt::format("{} to", unit.name)}}};
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    table.columns.push_back({numbered ? fmt::format("#{}", i + 1) : hosts[i]});
    table.rows.emplace_back(hosts.size() + 1).front() =
        numbered ? fmt::format("#{} {}", i + 1, hosts[i]) : hosts[i];
  }
  for (const PairFigures& pair : rail.pairs) {
    const auto from = std::ranges::find(hosts, pair.from);
    const auto to = std::ranges::find(hosts, pair.to);
    if (from == hosts.end() || to == hosts.end()) continue;
    const std::string rate = pair.mb_per_s ? unit.figure(*pair.mb_per_s) : "?";
    table.rows[from - hosts.begin()][to - hosts.begin() + 1] = pair.failure ? "failed" : rate;
  }
  return table;
}

Table uplink_table(const Rail& rail) {
  Table table = Table::with_columns({"uplink"});
  for (const UplinkFigures& each : rail.uplinks) {
    table.set(each.switch_, "hosts", std::to_string(each.hosts));
    table.set(each.switch_, each.direction,
              each.oversubscription ? fmt::format("{} ({:.1f}:1)", format_bit_rate(each.mb_per_s),
                                                  *each.oversubscription)
                                    : format_bit_rate(each.mb_per_s) + " or more");
  }
  return table;
}

// The hosts are in the order of their switches on `cabled`.
Section section_for(const Rail& rail, const Rail& cabled, const Document& document) {
  Lines hosts;
  for (const Host& host : document.context.hosts) hosts.push_back(host.name);
  hosts = in_order_of_switches(hosts, cabled);
  const std::vector<FleetFinding> findings = findings_in(document);
  Table matrix = rate_matrix(rail, hosts);
  matrix.drawing = heat_map(rail, HeatView::Alone, hosts, findings);
  return {
      "Pairs on " + rail.name,
      "",
      {Paragraph{rail_summary(rail, document.context.date)}, matrix,
       Table{.drawing = heat_map(rail, HeatView::Loaded, hosts, findings)},
       Table{.drawing = heat_map(rail, HeatView::Latency, hosts, findings)}, uplink_table(rail)}};
}

Lines locations_in(const FleetFinding& finding) {
  constexpr std::size_t kMostShown = 8;
  Lines lines;
  // Nobody needs to visit the hosts behind an uplink.
  if (finding.switch_part == switch_part::kUplink ||
      (!finding.switch_part && finding.hosts.size() > 2))
    return lines;
  for (const Location& each : finding.locations) {
    if (lines.size() < kMostShown) lines.push_back("at " + sentence_of(each));
  }
  if (finding.locations.size() > kMostShown)
    lines.push_back(fmt::format("and at {} more, which the result file lists",
                                finding.locations.size() - kMostShown));
  return lines;
}

Parts verdicts_on(const Document& document, const Check& check) {
  Parts parts;
  for (const FleetFinding& each : findings_in(document)) {
    parts.emplace_back(Paragraph{each.kind + ": " + sentence_of(each), Paragraph::Style::Alert});
    append(parts, paragraphs(locations_in(each)));
    if (!each.retest) continue;
    const bool hides = each.retest->find("***") != std::string::npos;
    parts.emplace_back(Paragraph{fmt::format("After the repair, retest it{}:",
                                             hides ? ", with your own values for ***" : "")});
    parts.emplace_back(Paragraph{*each.retest, Paragraph::Style::Command});
  }
  for (const Unchecked& each : check.unchecked)
    parts.emplace_back(Paragraph{"unchecked: " + sentence_of(each), Paragraph::Style::Alert});
  return parts;
}

}  // namespace

Page page_of(const CheckReport& report) {
  const auto& [document, check] = report;
  const Context& context = document.context;
  Page page{.title = "psbench check" + (context.label ? ": " + *context.label : ""),
            .headline = check_headline(document, check),
            .conclusion = verdicts_on(document, check),
            .terminal_opens_with_conclusion = true,
            .origin = paragraphs({fmt::format("psbench {}, {}.", context.psbench, context.date)})};
  if (check.emulated) page.warnings = {emulation_warning(check)};
  append(page.origin, how_to_reproduce(context));

  Lines differences;
  for (const HostDifference& each : check.differences)
    differences.push_back("differs in " + sentence_of(each));
  page.sections.push_back({"Differences", "These alone are no failure.", paragraphs(differences)});
  for (const Rail& rail : check.rails) page.sections.push_back(section_for(rail, rail, document));
  if (check.all_rails && !check.rails.empty())
    page.sections.push_back(section_for(*check.all_rails, check.rails.front(), document));
  page.sections.push_back(
      {"Notes", "", paragraphs(check.notes, Paragraph::Style::Plain, "note: ")});
  return page;
}

std::string check_junit(const CheckReport& report) {
  const auto& [document, check] = report;
  std::vector<JunitCase> cases;
  std::map<std::string, std::size_t> positions;
  for (const Host& host : document.context.hosts) {
    positions[host.name] = cases.size();
    cases.push_back({host.name});
  }
  cases.push_back({"the fabric"});
  for (const FleetFinding& finding : findings_in(document)) {
    const bool of_host = finding.host_at_fault() && positions.contains(finding.hosts[0]);
    JunitCase& test = of_host ? cases[positions[finding.hosts[0]]] : cases.back();
    test.element = "failure";
    test.message += (test.message.empty() ? "" : " ") + finding.kind + ": " + sentence_of(finding);
    for (const std::string& line : locations_in(finding)) test.message += " (" + line + ")";
    if (const auto& retest = finding.retest) test.message += " retest: " + *retest;
  }
  for (const Unchecked& unchecked : check.unchecked) {
    for (const std::string& host : unchecked.hosts) {
      JunitCase& test = positions.contains(host) ? cases[positions[host]] : cases.back();
      if (test.message.empty()) test = {test.name, "error", "unchecked: " + unchecked.sentence};
    }
  }
  for (JunitCase& test : cases) {
    if (!check.finished) test = {test.name, "error", check_headline(document, check)};
    if (check.emulated) test.message += " Warning: " + emulation_warning(check);
  }
  return junit_suite("psbench.check", cases);
}

std::string check_csv(const CheckReport& report) {
  const auto field = [](const std::optional<double>& figure) {
    return figure ? fmt::format("{}", *figure) : "";
  };
  std::string text = "rail,from,to,mb_per_s,latency_us,loss,full_rate_loss,failure,warning_text\n";
  for (const Rail& rail : report.check.rails) {
    for (const PairFigures& pair : rail.pairs) {
      const std::string unchecked = pair.unmeasured ? "unchecked: " + *pair.unmeasured : "";
      text += fmt::format("{},{},{},{},{},{},{},{},{}\n", escape_csv(rail.name),
                          escape_csv(pair.from), escape_csv(pair.to), field(pair.mb_per_s),
                          field(pair.latency_us), field(pair.loss), field(pair.full_rate_loss),
                          escape_csv(pair.failure.value_or(unchecked)),
                          escape_csv(emulation_warning(report.check)));
    }
  }
  return text;
}

}  // namespace psbench::results
