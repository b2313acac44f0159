#include "psbench/bench/cli/case_flags.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/bench/error.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

void add_option(std::vector<Axis>& axes, const std::string& setting, bool lists) {
  const std::size_t equals = setting.find('=');
  const std::string key = transport::lower_case(setting.substr(0, equals));
  if (equals == std::string::npos || key.find('.') == std::string::npos) {
    throw UsageError(fmt::format(
        "--set cannot be '{}': use TRANSPORT.OPTION=VALUE, such as tcp.send=copy", setting));
  }
  const auto known =
      std::find_if(axes.begin(), axes.end(), [&](const Axis& a) { return a.key == key; });
  Axis& axis = known != axes.end() ? *known : axes.emplace_back(Axis{key});
  if (!lists) axis.values.clear();
  axis.values.push_back(setting.substr(equals + 1));
}

}  // namespace

std::vector<Flag> case_flags() {
  std::vector<Flag> flags;
  for (const Parameter& parameter : parameters()) {
    flags.push_back({parameter.name, parameter.value_name, parameter.help});
  }
  flags.push_back({"set", "KEY=VALUE", "A transport's option; `psbench info` lists them",
                   Flag::Kind::Repeated});
  return flags;
}

CaseChoice read_case_flags(const Arguments& arguments, bool lists) {
  CaseChoice choice;
  for (const Parameter& parameter : parameters()) {
    const auto value = arguments.text(parameter.name);
    if (!value) continue;
    Axis axis{parameter.name, parameter.has_commas ? std::vector{*value} : split_at_commas(*value)};
    if (!lists && axis.values.size() > 1) {
      throw UsageError(
          fmt::format("--{} takes one value here; use `psbench sweep` for a list", parameter.name));
    }
    if (parameter.name == "transport" && transport::lower_case(*value) == "all") {
      choice.all_transports = true;
      axis.values = transport::transport_names();
    }
    choice.axes.push_back(std::move(axis));
  }
  for (const std::string& setting : arguments.all("set")) add_option(choice.axes, setting, lists);
  return choice;
}

}  // namespace psbench::bench
