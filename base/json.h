// JSON for structs with PSBENCH_FIELDS. An empty optional is left out; a key that is missing
// keeps the member's default; an unknown key is ignored.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "psbench/base/fields.h"

namespace psbench {

using Json = nlohmann::ordered_json;

template <class T>
concept HasFields = requires { T::kFieldNames; };

template <class T>
void write_field(Json& json, const std::string& name, const T& value) {
  json[name] = value;
}

template <class T>
void write_field(Json& json, const std::string& name, const std::optional<T>& value) {
  if (value) json[name] = *value;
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
    const auto number = json.get<double>();
    const double limit = std::ldexp(1, std::numeric_limits<T>::digits);
    if (number < (std::is_signed_v<T> ? -limit : 0) || number >= limit ||
        number != std::floor(number)) {
      throw FieldError(std::is_signed_v<T> ? "must be a whole number that is not huge"
                                           : "must be a whole number that is not negative or huge");
    }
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

template <class T>
void read_field(const Json& json, std::optional<T>& value) {
  read_field(json, value.emplace());
}

inline Json json_of(const Scalar& scalar) {
  return std::visit([](const auto& value) { return Json(value); }, scalar);
}

/// Reads one key of an object, unless it is missing or null. Throws FieldError.
template <class T>
void read_member(const Json& object, const std::string& name, T& value) {
  const auto& members = object.get_ref<const Json::object_t&>();
  const auto found = members.find(name);
  if (found == members.end() || found->second.is_null()) return;
  try {
    read_field(found->second, value);
  } catch (const Json::exception&) {
    throw FieldError('"' + name + "\" holds the wrong kind of value");
  } catch (const FieldError& inner) {
    throw FieldError('"' + name + "\" " + inner.what());
  }
}

struct JsonError : std::runtime_error {
  JsonError(const std::string& problem, std::size_t at) : std::runtime_error(problem), offset(at) {}

  std::size_t offset;  ///< The error's byte offset; past the end if the text is truncated.
};

/// Allows comments, and refuses what is nested very deeply or has very many keys.
Json parse_json(std::string_view text);

/// Never throws: bytes that are not UTF-8 become U+FFFD.
inline std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace psbench

namespace nlohmann {

template <psbench::HasFields T>
struct adl_serializer<T, void> {
  static void to_json(ordered_json& json, const T& object) {
    json = ordered_json::object();
    psbench::for_each_field(object, [&](const std::string& name, const auto& value) {
      psbench::write_field(json, name, value);
    });
  }

  static void from_json(const ordered_json& json, T& object) {
    psbench::for_each_field(object, [&](const std::string& name, auto& value) {
      psbench::read_member(json, name, value);
    });
  }
};

}  // namespace nlohmann
