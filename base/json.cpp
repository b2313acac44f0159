#include "psbench/base/json.h"

#include <cmath>
#include <vector>

namespace psbench {

namespace {

// Limits nesting and key counts. Copying a deep value would overflow the stack, and inserting a key
// searches all of the object's keys.
void check_shape(std::string_view text) {
  constexpr std::size_t kDeepest = 200;
  constexpr int kMostKeys = 4096;
  std::vector<int> keys{0};  // The key count of each open object or list.
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quoted && c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    // A string cannot span lines, so a stray quote in a comment hides only the rest of its line.
    if (c == '\n') quoted = false;
    if (quoted) continue;
    if ((c == ']' || c == '}') && keys.size() > 1) keys.pop_back();
    if (c == '[' || c == '{') keys.push_back(0);
    if (keys.size() > kDeepest) throw JsonError("it is nested too deeply", i);
    if (c == ':' && ++keys.back() > kMostKeys)
      throw JsonError("an object has more than " + std::to_string(kMostKeys) + " keys", i);
  }
}

bool closes_after_comma(std::string_view text, std::size_t at) {
  if (at >= text.size() || (text[at] != ']' && text[at] != '}')) return false;
  const std::size_t last = text.substr(0, at).find_last_not_of(" \t\n");
  return last != std::string_view::npos && text[last] == ',';
}

}  // namespace

void set_member(Json& object, std::string_view name, Json&& value) {
  object[std::string(name)] = std::move(value);
}

const Json* find_member(const Json& object, std::string_view name) {
  const auto& members = object.get_ref<const Json::object_t&>();
  const auto found = members.find(std::string(name));
  return found == members.end() || found->second.is_null() ? nullptr : &found->second;
}

void check_whole_number(const Json& json, int bits, bool is_signed) {
  const auto number = json.get<double>();
  const double limit = std::ldexp(1, bits);
  if (number < (is_signed ? -limit : 0) || number >= limit || number != std::floor(number)) {
    throw FieldError(is_signed ? "must be a whole number that is not huge"
                               : "must be a whole number that is not negative or huge");
  }
}

void rethrow_with_key(std::string_view name) {
  const std::string key = '"' + std::string(name) + "\" ";
  try {
    throw;
  } catch (const Json::exception&) {
    throw FieldError(key + "holds the wrong kind of value");
  } catch (const FieldError& inner) {
    throw FieldError(key + inner.what());
  }
}

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json parse_json(std::string_view text) {
  check_shape(text);
  try {
    return Json::parse(text, nullptr, true, /*ignore_comments=*/true);
  } catch (const Json::parse_error& error) {
    if (closes_after_comma(text, error.byte - 1))
      throw JsonError("JSON allows no comma after the last item; remove it", error.byte - 1);
    const std::string what = error.what();
    throw JsonError(what.substr(what.find(": ") + 2), error.byte - 1);
  } catch (const Json::exception& error) {
    throw JsonError(error.what(), 0);
  }
}

}  // namespace psbench
