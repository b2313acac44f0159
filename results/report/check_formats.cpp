#include "psbench/results/report/check_formats.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/results/format/file.h"
#include "psbench/results/report/check_findings.h"
#include "psbench/results/report/heat_map.h"
#include "psbench/results/report/html_page.h"
#include "psbench/results/report/junit.h"

namespace psbench::results {
namespace {

using Lines = std::vector<std::string>;

class CheckReport {
 public:
  CheckReport(const Document& document, const Check& check)
      : document_(document),
        check_(check),
        findings_(document.findings.value_or(std::vector<FleetFinding>{})) {
    for (const Host& host : document.context.hosts) hosts_.push_back(host.name);
  }

  [[nodiscard]] std::string text() const {
    std::string text = wrap(check_headline(document_, check_));
    for (const Lines& paragraph : {finding_lines(), unchecked_lines(), difference_lines()}) {
      if (!paragraph.empty()) text += "\n";
      for (const std::string& line : paragraph) text += wrap(line);
    }
    for (const Rail& rail : check_.rails) {
      text += "\n" + wrap(rail_summary(rail, document_.context.date));
      if (const Table table = matrix(rail); !table.rows.empty() && table.width() <= kTerminalWidth)
        text += table.text();
    }
    if (!check_.notes.empty()) text += "\n";
    for (const std::string& note : check_.notes) text += wrap("note: " + note);
    return text;
  }

  [[nodiscard]] std::string markdown() const {
    std::string text =
        fmt::format("**psbench:** {}\n\n", escape_markdown(check_headline(document_, check_)));
    for (const Lines& lines :
         {finding_lines(), unchecked_lines(), difference_lines(), check_.notes}) {
      for (const std::string& line : lines) text += "- " + escape_markdown(line) + "\n";
    }
    for (const Rail& rail : check_.rails) {
      text += "\n" + escape_markdown(rail_summary(rail, document_.context.date)) + "\n";
      if (const Table table = matrix(rail); !table.rows.empty()) text += "\n" + table.markdown();
    }
    return text;
  }

  [[nodiscard]] std::string html() const {
    const auto paragraphs = [](const Lines& lines, const char* style) {
      std::string html;
      for (const std::string& line : lines)
        html += fmt::format(R"(<p class="{}">{}</p>)", style, escape_xml(line));
      return lines.empty() ? Lines{} : Lines{"<div>" + html + "</div>"};
    };
    HtmlPage page;
    page.add_section("Findings",
                     "Each was confirmed with the other hosts quiet, or under load again.",
                     paragraphs(finding_lines(), "warning"), 1);
    page.add_section("Unchecked", "These have neither passed nor failed.",
                     paragraphs(unchecked_lines(), "warning"), 1);
    for (const Rail& rail : check_.rails) {
      page.add_section("Pairs on " + escape_xml(rail.name),
                       escape_xml(rail_summary(rail, document_.context.date)),
                       {heat_map(rail, hosts_, findings_)}, 1);
    }
    page.add_section("Differences", "These alone are no failure.",
                     paragraphs(difference_lines(), ""), 1);
    page.add_section("Notes", "", paragraphs(check_.notes, ""), 1);
    const auto& label = document_.context.label;
    return page.finish(
        label ? "psbench check: " + *label : "psbench check",
        fmt::format(R"(<p>{} <span class="faint">psbench {}, {}</span></p>)",
                    escape_xml(check_headline(document_, check_)),
                    escape_xml(document_.context.psbench), escape_xml(document_.context.date)));
  }

  // A test for each host, and one for what lies between them.
  [[nodiscard]] std::string junit() const {
    std::vector<JunitCase> cases;
    std::map<std::string, std::size_t> positions;
    for (const std::string& host : hosts_) {
      positions[host] = cases.size();
      cases.push_back({host});
    }
    cases.push_back({"the fabric"});
    for (const FleetFinding& finding : findings_) {
      const bool of_host = finding.hosts.size() == 1 && positions.contains(finding.hosts[0]);
      JunitCase& test = of_host ? cases[positions[finding.hosts[0]]] : cases.back();
      test.element = "failure";
      test.message +=
          (test.message.empty() ? "" : " ") + finding.kind + ": " + sentence_of(finding);
    }
    for (const Unchecked& unchecked : check_.unchecked) {
      for (const std::string& host : unchecked.hosts) {
        JunitCase& test = positions.contains(host) ? cases[positions[host]] : cases.back();
        if (test.message.empty()) test = {test.name, "error", "unchecked: " + unchecked.sentence};
      }
    }
    for (JunitCase& test : cases) {
      if (!check_.finished) test = {test.name, "error", check_headline(document_, check_)};
    }
    return junit_suite("psbench.check", cases);
  }

  [[nodiscard]] std::string csv() const {
    const auto cell = [](const std::optional<double>& figure) {
      return figure ? fmt::format("{}", *figure) : "";
    };
    std::string text = "rail,from,to,mb_per_s,latency_us,loss,full_rate_loss,failure\n";
    for (const Rail& rail : check_.rails) {
      for (const PairFigures& pair : rail.pairs) {
        text += fmt::format("{},{},{},{},{},{},{},{}\n", escape_csv(rail.name),
                            escape_csv(pair.from), escape_csv(pair.to), cell(pair.mb_per_s),
                            cell(pair.latency_us), cell(pair.loss), cell(pair.full_rate_loss),
                            escape_csv(pair.failure.value_or(
                                pair.unmeasured ? "unchecked: " + *pair.unmeasured : "")));
      }
    }
    return text;
  }

 private:
  [[nodiscard]] Lines finding_lines() const {
    Lines lines;
    for (const FleetFinding& finding : findings_)
      lines.push_back(finding.kind + ": " + sentence_of(finding));
    return lines;
  }

  [[nodiscard]] Lines unchecked_lines() const {
    Lines lines;
    for (const Unchecked& unchecked : check_.unchecked)
      lines.push_back("unchecked: " + sentence_of(unchecked));
    return lines;
  }

  [[nodiscard]] Lines difference_lines() const {
    Lines lines;
    for (const HostDifference& difference : check_.differences)
      lines.push_back("differs in " + sentence_of(difference));
    return lines;
  }

  // It has no columns if the hosts are many.
  [[nodiscard]] Table matrix(const Rail& rail) const {
    constexpr std::size_t kMostHosts = 24;
    if (hosts_.size() > kMostHosts || rail.pairs.empty()) return {};
    // Long names would not fit above the columns.
    const bool numbered =
        std::any_of(hosts_.begin(), hosts_.end(), [](const auto& name) { return name.size() > 6; });
    Table table{.columns = {{"MB/s to"}}};
    for (std::size_t i = 0; i < hosts_.size(); ++i) {
      table.columns.push_back({numbered ? std::to_string(i + 1) : hosts_[i], true});
      table.rows.emplace_back(hosts_.size() + 1).front() =
          numbered ? fmt::format("{} {}", i + 1, hosts_[i]) : hosts_[i];
    }
    for (const PairFigures& pair : rail.pairs) {
      const auto from = std::find(hosts_.begin(), hosts_.end(), pair.from);
      const auto to = std::find(hosts_.begin(), hosts_.end(), pair.to);
      if (from == hosts_.end() || to == hosts_.end()) continue;
      const std::string rate = pair.mb_per_s ? format_figure(*pair.mb_per_s) : "?";
      table.rows[from - hosts_.begin()][to - hosts_.begin() + 1] = pair.failure ? "failed" : rate;
    }
    return table;
  }

  const Document& document_;
  const Check& check_;
  std::vector<FleetFinding> findings_;
  Lines hosts_;
};

}  // namespace

std::string render_check(const Document& document, const std::string& format) {
  if (format == "json" || !document.check) return to_json_text(document);
  const CheckReport report(document, *document.check);
  if (format == "html") return report.html();
  if (format == "junit") return report.junit();
  if (format == "markdown") return report.markdown();
  return format == "csv" ? report.csv() : report.text();
}

}  // namespace psbench::results
