// The kinds of value that parameters take.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "psbench/base/fields.h"
#include "psbench/bench/spec/case_spec.h"

namespace psbench::bench {

template <class Value>
struct ValueType {
  std::string placeholder;  ///< The help shows it. It is empty if the flag alone means "on".
  /// Throws UsageError, saying what would be valid.
  std::function<Value(const std::string&)> parse;
  /// Gives the value for the result file. parse() reads its text back.
  std::function<Scalar(const Value&)> record;
  std::vector<std::string> choices;  ///< The values, if they are fixed.
  bool has_commas = false;           ///< Whether one value may hold commas, and so is never a list.
  /// What a bare number at the end of a range counts, for a size; 0 if values may contain "..".
  std::uint64_t range_unit = 1;
  /// Spells out a range, given its ends, if those are neither counts nor sizes.
  std::function<std::vector<std::string>(const std::string&, const std::string&)> expand_range;
};

/// Both functions throw as parse() does.
std::size_t index_among(const std::vector<std::string>& names, const std::string& text);
std::uint64_t count_up_to(std::uint64_t most, const std::string& text);

template <class Value>
ValueType<Value> choice(const std::vector<std::pair<std::string, Value>>& choices) {
  std::vector<std::string> names;
  for (const auto& [name, value] : choices) names.push_back(name);
  return {"NAME", [=](const std::string& text) { return choices[index_among(names, text)].second; },
          [=](const Value& value) -> Scalar {
            return std::ranges::find(choices, value, &std::pair<std::string, Value>::second)->first;
          },
          names};
}

/// A whole number from 1 to `most`.
template <class Number>
ValueType<Number> count(Number most) {
  return {"N",
          [most](const std::string& text) { return static_cast<Number>(count_up_to(most, text)); },
          [](const Number& number) -> Scalar { return std::uint64_t{number}; }};
}

/// The value has a parse() and a text() of its own.
template <class Value>
ValueType<Value> spelled(const char* placeholder) {
  return {.placeholder = placeholder,
          .parse = Value::parse,
          .record = [](const Value& value) -> Scalar { return value.text(); },
          .range_unit = 0};
}

ValueType<std::optional<std::uint32_t>> count_or_auto(std::uint32_t most);
ValueType<bool> on_or_off();
ValueType<std::string> transport_name();
ValueType<std::string> strategy_name();
ValueType<std::string> algorithm_name();
ValueType<std::string> model_name();
ValueType<std::string> matrix_file();
/// The file is read only when the whole case is known.
ValueType<std::string> file_name(const char* placeholder);
ValueType<double> percentage();
ValueType<double> fraction();
/// The value is in MB/s.
ValueType<double> bandwidth();
ValueType<std::optional<double>> time_or_none();
/// Whole bytes, recorded in megabytes. They differ in what a bare number means.
ValueType<std::uint64_t> vector_megabytes();
ValueType<std::uint64_t> vector_bytes();
ValueType<std::optional<std::uint64_t>> chunk_bytes();
ValueType<std::uint64_t> bytes_or_off();
ValueType<std::vector<int>> cpu_list();
ValueType<std::vector<std::string>> gpu_list();
ValueType<std::optional<Straggler>> worker_delay();
ValueType<std::optional<OfferedRate>> offered_rate();
/// The flags of another case, in one spelling. combine() gives them their meaning.
ValueType<std::string> other_case();

/// Reads such as "ps:0@10s", given the '@'.
std::optional<std::pair<TaskId, double>> parse_task_and_time(const std::string& text, char between);

}  // namespace psbench::bench
