#include "psbench/results/report/junit.h"

#include <fmt/format.h>

#include <map>

#include "psbench/results/report/escape.h"

namespace psbench::results {

std::string junit_suite(const std::string& class_name, const std::vector<JunitCase>& cases) {
  std::map<std::string, int> counts;
  std::string body;
  for (const JunitCase& each : cases) {
    ++counts[each.element];
    const std::string message = escape_xml(each.message);
    body += fmt::format("  <testcase classname=\"{0}\" name=\"{1}\"><{2}{3}>{4}</{2}></testcase>\n",
                        escape_xml(class_name), escape_xml(each.name), each.element,
                        each.element == "system-out" ? "" : fmt::format(" message=\"{}\"", message),
                        message);
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
      "<testsuite name=\"psbench\" tests=\"{}\" failures=\"{}\" errors=\"{}\" "
      "skipped=\"{}\">\n{}</testsuite>\n",
      cases.size(), counts["failure"], counts["error"], counts["skipped"], body);
}

}  // namespace psbench::results
