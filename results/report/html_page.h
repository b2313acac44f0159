// The frame of a page that works offline, with no script. Arguments named `html` are trusted.
#pragma once

#include <string>
#include <vector>

#include "psbench/results/report/table.h"

namespace psbench::results {

class HtmlPage {
 public:
  /// Shows the first `open` parts, and folds the rest away. A section without parts is left out.
  void add_section(const std::string& title, const std::string& explanation,
                   const std::vector<std::string>& html, std::size_t open);

  [[nodiscard]] std::string finish(const std::string& title, const std::string& lead_html) const;

 private:
  std::string links_;
  std::string sections_;
};

/// Cells are HTML.
std::string html_table(const Table& table, const std::string& caption = "");

}  // namespace psbench::results
