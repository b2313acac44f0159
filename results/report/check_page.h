#pragma once

#include <string>

#include "psbench/results/format/document.h"
#include "psbench/results/report/page.h"

namespace psbench::results {

struct CheckReport {
  const Document& document;
  const Check& check;
};

Page page_of(const CheckReport& report);
/// Writes a test for each host, and one for the fabric between them.
std::string check_junit(const CheckReport& report);
std::string check_csv(const CheckReport& report);

}  // namespace psbench::results
