// A case's parameters as the result file records them: a value for each key of the table in
// bench/spec/parameters.cpp, and the transport's options.
#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "psbench/base/fields.h"

namespace psbench::results {

/// Keys with their values as text.
using ParamTexts = std::vector<std::pair<std::string, std::string>>;

class Params {
 public:
  /// It begins with the parameters of the first release, at the values that a missing key means.
  Params();

  /// The values are empty or false for a parameter that the file's release did not have.
  [[nodiscard]] std::string text(const std::string& key) const;
  [[nodiscard]] bool is_on(const std::string& key) const { return text(key) == "true"; }
  [[nodiscard]] bool has(const std::string& key) const { return values_.contains(key); }
  void set(const std::string& key, Scalar value) { values_[key] = std::move(value); }

  [[nodiscard]] const std::string& transport() const { return get<std::string>("transport"); }
  [[nodiscard]] const std::string& strategy() const { return get<std::string>("strategy"); }
  [[nodiscard]] std::uint32_t ps() const { return get<std::uint64_t>("ps"); }
  [[nodiscard]] std::uint32_t workers() const { return get<std::uint64_t>("workers"); }
  [[nodiscard]] double data_mb() const { return get<double>("data_mb"); }
  [[nodiscard]] std::uint64_t iters() const { return get<std::uint64_t>("iters"); }
  [[nodiscard]] std::optional<std::uint64_t> group_size() const;
  [[nodiscard]] std::uint64_t group_stride() const;

  /// Lists all parameters in the order of a case's name, which begins with the five main ones.
  [[nodiscard]] ParamTexts texts() const;
  /// Lists the parameters, beyond the five main ones, that have other values in `defaults`.
  [[nodiscard]] ParamTexts differences_from(const Params& defaults) const;

  friend void to_json(nlohmann::ordered_json& json, const Params& params);
  /// Throws FieldError.
  friend void from_json(const nlohmann::ordered_json& json, Params& params);

  std::map<std::string, std::string> options;

 private:
  template <class Value>
  [[nodiscard]] const Value& get(const std::string& key) const {
    return std::get<Value>(values_.at(key));
  }

  std::map<std::string, Scalar> values_;
};

}  // namespace psbench::results
