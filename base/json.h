// JSON for structs with PSBENCH_FIELDS. An empty optional is left out; a key that is missing
// keeps the member's default; an unknown key is ignored.
#pragma once

#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "psbench/base/fields.h"

namespace psbench {

using Json = nlohmann::ordered_json;

template <class T>
concept HasFields = requires { T::kFieldNames; };

// The templates below are compiled for hundreds of members, so they leave their work to these.
void set_member(Json& object, std::string_view name, Json&& value);
const Json* find_member(const Json& object, std::string_view name);
void check_whole_number(const Json& json, int bits, bool is_signed);
[[noreturn]] void rethrow_with_key(std::string_view name);

template <class T>
void write_field(Json& json, std::string_view name, const T& value) {
  set_member(json, name, Json(value));
}

template <class T>
void write_field(Json& json, std::string_view name, const std::optional<T>& value) {
  if (value) write_field(json, name, *value);
}

/// A key holds the wrong kind of value. The message names the key.
struct FieldError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The JSON library would silently wrap a number that does not fit, and truncate a fraction.
template <class T>
void check_whole_numbers(const Json& json) {
  if constexpr (std::is_enum_v<T>) {
    check_whole_numbers<std::underlying_type_t<T>>(json);
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    check_whole_number(json, std::numeric_limits<T>::digits, std::is_signed_v<T>);
  } else if constexpr (requires { typename T::first_type; }) {
    check_whole_numbers<std::remove_const_t<typename T::first_type>>(json.at(0));
    check_whole_numbers<typename T::second_type>(json.at(1));
  } else if constexpr (requires { typename T::value_type; } && !std::is_same_v<T, std::string>) {
    for (std::size_t i = 0; json.is_array() && i < json.size(); ++i)
      check_whole_numbers<typename T::value_type>(json[i]);
  }
}

template <class T>
void read_field(const Json& json, T& value) {
  check_whole_numbers<T>(json);
  json.get_to(value);
}

// This fills the items in place. The library would also compile code to copy and insert them.
template <HasFields T>
void read_field(const Json& json, std::vector<T>& values) {
  values.clear();
  for (const Json& item : json.get_ref<const Json::array_t&>()) item.get_to(values.emplace_back());
}

template <class T>
void read_field(const Json& json, std::optional<T>& value) {
  read_field(json, value.emplace());
}

inline Json json_of(const Scalar& scalar) {
  return std::visit([](const auto& value) { return Json(value); }, scalar);
}

/// Reads one key of an object, unless it is missing or null. Throws FieldError.
template <class T>
void read_member(const Json& object, std::string_view name, T& value) {
  const Json* member = find_member(object, name);
  try {
    if (member != nullptr) read_field(*member, value);
  } catch (...) {
    rethrow_with_key(name);
  }
}

struct JsonError : std::runtime_error {
  JsonError(const std::string& problem, std::size_t at) : std::runtime_error(problem), offset(at) {}

  std::size_t offset;  ///< The error's byte offset; past the end if the text is truncated.
};

/// Allows comments, and refuses what is nested very deeply or has very many keys.
Json parse_json(std::string_view text);

/// Never throws: bytes that are not UTF-8 become U+FFFD.
std::string dump(const Json& json, int indent = -1);

}  // namespace psbench

namespace nlohmann {

template <psbench::HasFields T>
struct adl_serializer<T, void> {
  static void to_json(ordered_json& json, const T& object) {
    json = ordered_json::object();
    psbench::for_each_field(object, [&](std::string_view name, const auto& value) {
      psbench::write_field(json, name, value);
    });
  }

  static void from_json(const ordered_json& json, T& object) {
    psbench::for_each_field(object, [&](std::string_view name, auto& value) {
      psbench::read_member(json, name, value);
    });
  }
};

}  // namespace nlohmann
