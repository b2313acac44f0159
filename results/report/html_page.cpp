#include "psbench/results/report/html_page.h"

#include <fmt/format.h>

#include "psbench/results/report/chart.h"

namespace psbench::results {
namespace {

constexpr const char* kPageStyle = R"(
body{background:var(--paper);color:var(--ink);font:14px/1.45 system-ui,sans-serif;margin:0 auto;max-width:1180px;padding:0 20px 60px}
h1{font-size:24px;margin:24px 0 4px}h2{font-size:18px;margin:36px 0 2px;scroll-margin-top:48px}
p{margin:4px 0 10px;overflow-wrap:anywhere}.faint,th{color:var(--faint)}a{color:var(--blue)}
nav{background:var(--paper);border-bottom:1px solid var(--rule);display:flex;flex-wrap:wrap;gap:4px 18px;padding:8px 0;position:sticky;top:0;z-index:1}
.parts{display:flex;flex-wrap:wrap;gap:14px 20px}.chart{flex:1 1 auto;height:auto;max-width:100%}
.table{max-width:100%;overflow-x:auto}.table:has(.bar){width:100%}.table:has(.bar) table{table-layout:fixed;width:100%;min-width:900px}
table{border-collapse:collapse}caption{font-weight:600;padding:4px 8px;text-align:left}
th{font-size:12px;font-weight:400;text-align:left}td,th{border-bottom:1px solid var(--rule);padding:3px 8px;overflow-wrap:break-word}
.number{font-variant-numeric:tabular-nums;text-align:right;white-space:nowrap}
.table:has(.bar) th.number{width:80px}.table:has(.bar) th:first-child{width:130px}.table:has(.rate) th:nth-child(2){width:200px}
.bar{display:flex;height:14px;position:relative}.bar i{background:var(--series);display:block}
.bar b{border-top:2px solid var(--ink);position:absolute;top:6px}
.bar .waiting,.key.waiting{background:var(--rule)}.key{background:var(--series);display:inline-block;height:10px;margin:0 4px 0 12px;width:10px}
td:has(.heat){padding:1px}.heat{display:block;padding:4px 8px;background:color-mix(in srgb,var(--blue) var(--heat),var(--paper))}
.warning{border-left:4px solid #d55e00;padding-left:8px}summary{color:var(--blue);cursor:pointer;margin:10px 0}
)";

}  // namespace

void HtmlPage::add_section(const std::string& title, const std::string& explanation,
                           const std::vector<std::string>& html, std::size_t open) {
  if (html.empty()) return;
  const std::size_t id = links_.size();
  links_ += fmt::format(R"(<a href="#s{}">{}</a>)", id, title);
  sections_ += fmt::format(R"(<h2 id="s{}">{}</h2><p class="faint">{}</p><div class="parts">)", id,
                           title, explanation);
  for (std::size_t i = 0; i < html.size(); ++i) {
    if (i == open)
      sections_ +=
          fmt::format(R"(</div><details><summary>Show {} more</summary><div class="parts">)",
                      html.size() - open);
    sections_ += html[i];
  }
  sections_ += html.size() > open ? "</div></details>\n" : "</div>\n";
}

std::string HtmlPage::finish(const std::string& title, const std::string& lead_html) const {
  return fmt::format(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title><style>{1}{2}</style></head>
<body><h1>{0}</h1>{3}<nav>{4}</nav>
{5}</body></html>
)",
                     escape_xml(title), chart_style(), kPageStyle, lead_html, links_, sections_);
}

std::string html_table(const Table& table, const std::string& caption) {
  std::string html = R"(<div class="table"><table>)";
  if (!caption.empty()) html += fmt::format("<caption>{}</caption>", escape_xml(caption));
  const auto cell = [&](const char* tag, std::size_t column, const std::string& content) {
    html += fmt::format("<{0}{1}>{2}</{0}>", tag,
                        table.columns[column].numeric ? R"( class="number")" : "", content);
  };
  html += "<tr>";
  for (std::size_t i = 0; i < table.columns.size(); ++i)
    cell("th", i, escape_xml(table.columns[i].title));
  for (const auto& row : table.rows) {
    html += "</tr>\n<tr>";
    for (std::size_t i = 0; i < row.size(); ++i) cell("td", i, row[i]);
  }
  return html + "</tr></table></div>\n";
}

}  // namespace psbench::results
