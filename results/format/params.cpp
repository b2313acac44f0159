#include "psbench/results/format/params.h"

#include <fmt/format.h>

#include "psbench/base/json.h"
#include "psbench/base/units.h"

namespace psbench::results {
namespace {

constexpr std::ptrdiff_t kMainParameters = 5;

// Names of cases are stable, so these keep their order. Later parameters follow alphabetically.
const Json& first_parameters() {
  static const Json first = parse_json(R"({
      "transport": "", "strategy": "", "ps": 1, "workers": 1, "data_mb": 128.0, "iters": 10,
      "chunk": "auto", "op": "add", "dtype": "int32", "pin": "auto", "ps_cpus": "",
      "worker_cpus": "", "wait": "auto", "memory": "host", "gpus": "", "model": "",
      "placement": "partitioned", "fuse": "off", "sync": false, "straggler": ""})");
  return first;
}

}  // namespace

Params::Params() { from_json(first_parameters(), *this); }

std::string Params::text(const std::string& key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return "";
  return std::visit([](const auto& value) { return fmt::format("{}", value); }, found->second);
}

std::optional<std::uint64_t> Params::group_size() const { return parse_count(text("group_size")); }

std::uint64_t Params::group_stride() const { return parse_count(text("group_stride")).value_or(1); }

ParamTexts Params::texts() const {
  ParamTexts all;
  for (const auto& [key, usual] : first_parameters().items()) all.emplace_back(key, text(key));
  for (const auto& [key, value] : values_) {
    if (!first_parameters().contains(key)) all.emplace_back(key, text(key));
  }
  return all;
}

ParamTexts Params::differences_from(const Params& defaults) const {
  ParamTexts differences = texts();
  differences.erase(differences.begin(), differences.begin() + kMainParameters);
  std::erase_if(differences, [&](const auto& each) {
    return defaults.has(each.first) && defaults.text(each.first) == each.second;
  });
  return differences;
}

void to_json(Json& json, const Params& params) {
  for (const auto& [key, text] : params.texts()) json[key] = json_of(params.values_.at(key));
  json["options"] = params.options;
}

void from_json(const Json& json, Params& params) {
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    if (value.is_boolean()) params.values_.try_emplace(key, false);
    if (value.is_number_unsigned()) params.values_.try_emplace(key, std::uint64_t{0});
    if (value.is_number_float()) params.values_.try_emplace(key, 0.0);
    if (value.is_string()) params.values_.try_emplace(key, "");
  }
  for (auto& known : params.values_)
    std::visit([&](auto& value) { read_member(json, known.first, value); }, known.second);
  for (const char* key : {"ps", "workers"}) {
    std::uint32_t tasks = 0;
    read_member(json, key, tasks);  // It refuses a number that is too large.
  }
  read_member(json, "options", params.options);
}

}  // namespace psbench::results
