// Renders a page as HTML.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "psbench/results/report/page.h"

namespace psbench::results {
namespace {

constexpr const char* kPageStyle = R"(
body{background:var(--paper);color:var(--ink);font:14px/1.45 system-ui,sans-serif;margin:0 auto;max-width:1180px;padding:0 14px 60px}
h1{font-size:24px;margin:24px 0 4px}h2{font-size:18px;margin:30px 0 2px;scroll-margin-top:48px}
p{margin:4px 0 8px}h1,h2,p{overflow-wrap:anywhere}.faint,th{color:var(--faint)}a{color:var(--blue)}
.conclusion{font-size:16px;margin:14px 0}.alert{border-left:4px solid var(--alert);padding-left:8px}
.command{background:color-mix(in srgb,var(--rule) 40%,var(--paper));color:var(--ink);font:13px/1.5 ui-monospace,monospace;padding:6px 10px;user-select:all}
nav{background:var(--paper);border-bottom:1px solid var(--rule);display:flex;flex-wrap:wrap;gap:4px 18px;padding:8px 0}
@media (min-width:900px){nav{position:sticky;top:0;z-index:1}}
main,.parts{align-items:flex-start;display:flex;flex-wrap:wrap;gap:0 20px}section,.parts>p{width:100%}
section.half,.chart{flex:1 1 440px;height:auto;max-width:min(100%,570px);min-width:0}.chart{margin-top:8px}
.table{margin-bottom:14px;max-width:100%;overflow-x:auto}table{border-collapse:collapse}
.caption{font-weight:600;left:0;position:sticky}th{font-size:12px;font-weight:400;text-align:left}
td,th{border-bottom:1px solid var(--rule);padding:3px 6px;white-space:nowrap}
.prose{min-width:280px}.long{min-width:130px}.long,.prose{overflow-wrap:anywhere;white-space:normal}
.number{font-variant-numeric:tabular-nums;text-align:right}
.bar{display:flex;height:14px;position:relative;width:110px}.bar i{background:var(--series);display:block}
.bar b{border-top:2px solid var(--ink);position:absolute;top:6px}
.bar .waiting{background:var(--rule)}td[style]{background:color-mix(in srgb,var(--blue) var(--heat),var(--paper))}
summary{color:var(--blue);cursor:pointer;margin:6px 0}
)";

// More parts than this make a browser crawl, and nobody reads them.
constexpr std::size_t kMostParts = 120;

std::string html_of(const Paragraph& paragraph) {
  constexpr std::array kClasses{"", R"( class="alert")", "", R"( class="command")"};
  return fmt::format("<p{}>{}</p>\n", kClasses.at(static_cast<std::size_t>(paragraph.style)),
                     escape_xml(paragraph.text));
}

double figure_in(const Cell& cell) { return std::strtod(cell.text.c_str(), nullptr); }

// Long texts wrap, so that a phone still shows the columns beside them.
const char* class_of(const Cell& cell, bool numeric) {
  if (cell.text.size() > 60) return "prose";
  if (cell.text.size() > 24) return "long";
  return numeric ? "number" : "";
}

std::string html_of(Table table) {
  constexpr double kDarkestLegible = 65;
  if (table.rows.empty() || !table.drawing.empty()) return table.drawing;
  table.drop_empty_columns(true);
  double highest = 0;
  std::string html;
  Lines rows(table.rows.size());
  for (const auto& row : table.rows) {
    for (std::size_t i = 1; i < row.size(); ++i) highest = std::max(highest, figure_in(row[i]));
  }
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    const bool numeric = table.is_numeric(column);
    html += fmt::format(R"(<th class="{}">{}</th>)", class_of({}, numeric),
                        escape_xml(table.columns[column].title));
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Cell& cell = table.rows[i][column];
      const std::string heat = table.heat && column > 0
                                   ? fmt::format(R"( style="--heat:{:.0f}%")",
                                                 kDarkestLegible * figure_in(cell) / highest)
                                   : "";
      rows[i] += fmt::format(R"(<td class="{}"{}>{}</td>)", class_of(cell, numeric), heat,
                             cell.html.empty() ? escape_xml(cell.text) : cell.html);
    }
  }
  for (const std::string& row : rows) html += "</tr>\n<tr>" + row;
  return fmt::format(
      R"(<div class="table"><p class="caption">{}</p><table><tr>{}</tr></table></div>)",
      escape_xml(table.caption), html);
}

std::string html_of(const Chart& chart) {
  int top = 0;
  return chart.svg(top);
}

std::string html_of(const Parts& parts, std::size_t begin = 0, std::size_t end = SIZE_MAX) {
  std::string html;
  for (std::size_t i = begin; i < std::min(end, parts.size()); ++i)
    html += std::visit([](const auto& part) { return html_of(part); }, parts[i]);
  return html;
}

std::string section_html(const Section& section, std::size_t id) {
  const Parts& parts = section.parts;
  const bool only_paragraphs = std::ranges::all_of(
      parts, [](const Part& part) { return std::holds_alternative<Paragraph>(part); });
  const std::size_t count = only_paragraphs ? parts.size() : std::min(parts.size(), kMostParts);
  const std::size_t unfolded = std::min(section.unfolded, count);
  // Two sections that have one chart each stand side by side.
  const bool half = unfolded == 1 && std::holds_alternative<Chart>(parts.front());
  std::string html = fmt::format(
      R"(<section{}><h2 id="s{}">{}</h2><p class="faint">{}</p><div class="parts">{}</div>)",
      half ? R"( class="half")" : "", id, escape_xml(section.title),
      escape_xml(section.explanation), html_of(parts, 0, unfolded));
  if (unfolded < count) {
    html +=
        fmt::format(R"(<details><summary>Show{}</summary><div class="parts">{}</div></details>)",
                    unfolded > 0 ? fmt::format(" {} more", count - unfolded) : "",
                    html_of(parts, unfolded, count));
  }
  if (count < parts.size())
    html +=
        fmt::format(R"(<p class="faint">These are the first {} of {}.</p>)", count, parts.size());
  return html + "</section>\n";
}

}  // namespace

std::string render_html(const Page& page) {
  std::string links;
  std::string sections;
  for (std::size_t id = 0; const Section& section : page.sections) {
    if (section.parts.empty()) continue;
    links += fmt::format(R"(<a href="#s{}">{}</a>)", ++id, escape_xml(section.title));
    sections += section_html(section, id);
  }
  return fmt::format(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title><style>{1}{2}</style></head>
<body><h1>{0}</h1>{3}<div class="conclusion">{4}</div>{5}<div class="faint">{6}</div><nav>{7}</nav>
<main>{8}</main></body></html>
)",
                     escape_xml(page.title), chart_style(), kPageStyle,
                     html_of(paragraphs({page.headline})), html_of(page.conclusion),
                     html_of(paragraphs(page.warnings, Paragraph::Style::Alert, "Warning: ")),
                     html_of(page.origin), links, sections);
}

}  // namespace psbench::results
