#include "psbench/results/format/file.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <set>
#include <utility>

#include "psbench/base/errors.h"
#include "psbench/base/json.h"
#include "psbench/base/text.h"
#include "psbench/base/text_file.h"

namespace psbench::results {
namespace {

// No real figure comes near this, and its square does not overflow.
constexpr double kLargestFigure = 1e30;

bool is_possible(double figure, double least = 1 / kLargestFigure) {
  return figure > least && figure < kLargestFigure;
}

// A zero in an imported repetition is no measurement, but a figure that the log lacks.
Json json_of_case(const Case& one) {
  if (!one.source) return one;
  Case head = one;
  const std::vector<Repetition> repetitions = std::exchange(head.repetitions, {});
  Json json = head;
  Json& list = json["repetitions"];
  for (const Repetition& repetition : repetitions) {
    Json& stated = list.emplace_back(Json::object());
    for_each_field(repetition, [&](std::string_view key, const auto& value) {
      if constexpr (requires { value.has_value(); }) write_field(stated, key, value);
    });
    if (repetition.mb_per_s > 0) stated["mb_per_s"] = repetition.mb_per_s;
  }
  return json;
}

// A line for each number of a histogram would make a file several times as long.
std::string with_compact_histograms(const std::string& text) {
  std::string compact;
  std::size_t done = 0;
  for (std::size_t begin = 0; (begin = text.find(R"("ns": [)", done)) != std::string::npos;) {
    const std::size_t end = text.find(']', text.find(']', begin) + 1);
    compact.append(text, done, begin - done);
    for (done = begin; done < end; ++done) {
      if (text[done] != ' ' && text[done] != '\n') compact += text[done];
    }
  }
  return compact.append(text, done);
}

class Reader {
 public:
  explicit Reader(const std::string& text) : text_(text) {}

  Document read() {
    Json json = parse();
    if (!json.is_object() || json.value("format", Json()) != kFormatName) {
      throw FileError(
          fmt::format(R"(this is not a result file: it lacks "format": "{}")", kFormatName));
    }
    const Json& version = required(json, "version", "the file");
    if (!version.is_number()) throw FileError("its \"version\" must be a number, without quotes");
    if (version != kFormatVersion) {
      throw FileError(
          fmt::format("it has format version {}, and this psbench reads {}; upgrade psbench",
                      dump(version), kFormatVersion));
    }
    Json cases = std::move(required(json, "cases", "the file"));
    if (!cases.is_array()) throw FileError("\"cases\" must be a list");
    auto document = convert<Document>(json, "the context");
    std::set<std::string> names;
    for (Json& each : cases) {
      const Case& read =
          document.cases.emplace_back(read_case(each, fmt::format("case {}", names.size() + 1)));
      if (!names.insert(read.name).second)
        throw FileError(fmt::format("two cases are named '{}'", read.name));
    }
    return document;
  }

 private:
  [[nodiscard]] Json parse() const {
    if (text_.find_first_not_of(" \t\n") == std::string::npos) throw FileError("it is empty");
    try {
      return parse_json(text_);
    } catch (const JsonError& error) {
      const std::size_t line = line_at(text_, error.offset);
      if (error.offset >= text_.size())
        throw FileError(
            fmt::format("it is truncated at line {}; copy it again, or rerun it", line));
      throw FileError(fmt::format("line {} is not valid JSON: {}", line, error.what()));
    }
  }

  Json& required(Json& object, const std::string& key, const std::string& where) const {
    if (!object.is_object()) throw FileError(fmt::format("{} must be a JSON object", where));
    if (object.contains(key) && !object[key].is_null()) return object[key];
    for (const auto& [present, value] : object.items()) {
      if (present != key && edit_distance(boost::to_lower_copy(present), key) <=
                                std::min<std::size_t>(2, key.size() / 2)) {
        throw FileError(fmt::format("line {}: unknown key '{}' in {}; did you mean '{}'?",
                                    line_at(text_, text_.find('"' + present + '"')), present, where,
                                    key));
      }
    }
    throw FileError(fmt::format("{} has no \"{}\"", where, key));
  }

  template <class T>
  static T convert(const Json& json, const std::string& where) {
    try {
      return json.get<T>();
    } catch (const FieldError& error) {
      throw FileError(fmt::format("in {}, {}", where, error.what()));
    }
  }

  // Hand-written files may have strings such as "128 MB" and "4" in place of numbers.
  static void read_number_in_text(Json& value, const std::string& unit) {
    if (!value.is_string()) return;
    const std::string text = boost::to_lower_copy(boost::trim_copy(value.get<std::string>()));
    double number = 0;
    const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    const std::string suffix = boost::trim_copy(std::string(rest));
    if (error == std::errc() && std::isfinite(number) && (suffix.empty() || suffix == unit))
      value = number;
  }

  static void check_choice(const std::string& word, const std::vector<std::string>& choices,
                           const std::string& key, const std::string& where) {
    if (std::find(choices.begin(), choices.end(), word) != choices.end()) return;
    throw FileError(fmt::format("{} has the unknown {} '{}'; {}", where, key, word,
                                suggestion_for(word, choices)));
  }

  static void check_interval(const auto& interval, const std::string& where) {
    for (const double figure : {interval.mb_per_s, interval.busbw_mb_per_s.value_or(0),
                                interval.start_seconds, interval.seconds}) {
      if (figure < 0 || figure >= kLargestFigure)
        throw FileError(
            fmt::format("{} has an interval with the impossible figure {}", where, figure));
    }
  }

  Case read_case(Json& json, const std::string& where) const {
    required(json, "name", where);
    required(json, "status", where);
    Json& params = required(json, "params", where);
    for (const char* key : {"transport", "strategy"}) required(params, key, where);
    for (const char* key : {"ps", "workers"}) read_number_in_text(required(params, key, where), "");
    read_number_in_text(required(params, "data_mb", where), "mb");

    Case read = convert<Case>(json, where);
    const auto tidied = [](const std::string& word) { return lower_case(boost::trim_copy(word)); };
    read.status = tidied(read.status);
    read.verification = tidied(read.verification);
    for (const char* key : {"transport", "strategy", "op", "dtype", "pin", "memory"})
      read.params.set(key, tidied(read.params.text(key)));
    check_choice(read.status, {status::kOk, status::kSkipped, status::kFailed, status::kPlanned},
                 "status", where);
    check_choice(read.verification, {verification::kAll, verification::kLast}, "verification",
                 where);
    const bool lacks_size = (read.source || read.auto_size) && read.params.data_mb() == 0;
    if ((read.params.workers() == 0 && !read.source) ||
        !(lacks_size || is_possible(read.params.data_mb(), 1e-9))) {
      throw FileError(fmt::format("in {}, workers and data_mb must be above zero", where));
    }
    if (read.status == status::kOk && required(json, "repetitions", where).empty()) {
      throw FileError(fmt::format("{} is \"ok\" but has no repetitions", where));
    }
    for (std::size_t i = 0; i < read.repetitions.size(); ++i) {
      const double rate = read.repetitions[i].mb_per_s;
      if (read.source && rate == 0 && is_possible(typical_us(read.repetitions[i].latency_us)))
        continue;
      required(json["repetitions"][i], "mb_per_s", "a repetition of " + where);
      if (!is_possible(rate))
        throw FileError(fmt::format("{} has the impossible rate {}", where, rate));
      for (const Interval& each : read.repetitions[i].intervals.value_or(std::vector<Interval>{}))
        check_interval(each, where);
    }
    if (read.auto_size && !read.repetitions.empty() && operation_mb(read) == 0)
      throw FileError(fmt::format(R"({} has "auto_size" but no "operation_bytes")", where));
    const Soak soak = read.soak.value_or(Soak{});
    for (const SoakInterval& each : soak.intervals) check_interval(each, where);
    read.verified = read.verified && read.status == status::kOk;
    read.mb_per_s.reset();
    read.steps_per_s = read.operations_per_s = read.messages_per_s = read.algbw_mb_per_s =
        read.busbw_mb_per_s = std::nullopt;
    return read;
  }

  const std::string& text_;
};

}  // namespace

std::string to_json_text(const Document& document) {
  if (document.check || document.cases.empty()) return dump(document, 1) + "\n";
  std::vector<std::string> cases;
  for (const Case& each : document.cases) cases.push_back(to_json_text(each));
  return to_json_text(document, cases);
}

std::string to_json_text(const Case& one) {
  return boost::replace_all_copy("\n" + with_compact_histograms(dump(json_of_case(one), 1)), "\n",
                                 "\n  ");
}

std::string to_json_text(const Document& document, const std::vector<std::string>& cases) {
  if (cases.empty()) return to_json_text(document);
  std::string text = to_json_text(Document{.error = document.error, .context = document.context});
  const std::string ending = text.substr(text.rfind(']'));  // The cases come last.
  text.resize(text.size() - ending.size());
  for (const std::string& each : cases)
    text.append(each).append(&each != &cases.back() ? "," : "\n ");
  return text += ending;
}

Document from_json_text(const std::string& text, const std::string& name) {
  try {
    return Reader(text).read();
  } catch (const FileError& error) {
    throw FileError(fmt::format("{}: {}", name, error.what()));
  }
}

}  // namespace psbench::results
