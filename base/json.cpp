#include "psbench/base/json.h"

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
