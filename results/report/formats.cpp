#include "psbench/results/report/formats.h"

#include "psbench/base/json.h"
#include "psbench/results/format/file.h"

namespace psbench::results {

const std::vector<Format>& formats() {
  static const std::vector<Format> all{
      {"table", render_text},
      {"markdown", render_markdown},
      {"html", render_html},
      {"svg", +[](const Report& cases) { return render_svg(page_of(cases)); }},
      {"svg", +[](const TrendReport& history) { return render_svg(page_of(history)); }},
      {"json", +[](const CheckReport& checked) { return to_json_text(checked.document); }},
      {"json", +[](const ComparisonReport& both) { return dump(both.comparison, 1) + "\n"; }},
      {"json", +[](const TrendReport& history) { return dump(history.trend, 1) + "\n"; }},
      {"junit", check_junit},
      {"junit", comparison_junit},
      {"csv", cases_csv},
      {"csv", check_csv},
      {"gbench", render_gbench},
      {"github", render_github},
      {"bencher", render_bencher},
      {"original", +[](const Report& cases) { return render_text(reproduction_page(cases)); }},
      {"nccl", render_nccl}};
  return all;
}

}  // namespace psbench::results
