// The one list of output formats, for every command.
#pragma once

#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "psbench/results/report/check_page.h"
#include "psbench/results/report/regression_pages.h"
#include "psbench/results/report/report.h"

namespace psbench::results {

template <class Subject>
using Renderer = std::string (*)(const Subject& subject);

/// A format that renders a Page serves every subject, through page_of(). An export serves one.
struct Format {
  std::string name;
  std::variant<Renderer<Page>, Renderer<Report>, Renderer<CheckReport>, Renderer<ComparisonReport>,
               Renderer<TrendReport>>
      renderer;
};

const std::vector<Format>& formats();

/// Lists the formats in which a subject can be written, beginning with "table".
template <class Subject>
Lines format_names() {
  Lines names;
  for (const auto& [name, renderer] : formats()) {
    if (std::holds_alternative<Renderer<Page>>(renderer) ||
        std::holds_alternative<Renderer<Subject>>(renderer))
      names.push_back(name);
  }
  return names;
}

/// The format must be one of format_names<Subject>().
template <class Subject>
std::string render(const Subject& subject, const std::string& format) {
  for (const auto& [name, renderer] : formats()) {
    if (name != format) continue;
    if (const auto* own = std::get_if<Renderer<Subject>>(&renderer)) return (*own)(subject);
    if (const auto* any = std::get_if<Renderer<Page>>(&renderer)) return (*any)(page_of(subject));
  }
  throw std::logic_error("there is no format " + format);
}

}  // namespace psbench::results
