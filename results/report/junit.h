#pragma once

#include <string>
#include <vector>

namespace psbench::results {

struct JunitCase {
  std::string name;
  std::string element = "system-out";  ///< It may also be "failure", "error" or "skipped".
  std::string message;
};

std::string junit_suite(const std::string& class_name, const std::vector<JunitCase>& cases);

}  // namespace psbench::results
