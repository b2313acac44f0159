#include "psbench/results/json.h"

#include <algorithm>

namespace psbench::results {

Json parse_json(std::string_view text) {
  constexpr int kDeepest = 200;
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quoted && c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    // A string ends on its line, so a quote in a comment hides no more than that.
    if (c == '\n') quoted = false;
    if (quoted) continue;
    if (c == ']' || c == '}') depth = std::max(depth - 1, 0);
    if ((c == '[' || c == '{') && ++depth > kDeepest) throw JsonError("it is nested too deeply", i);
  }
  try {
    return Json::parse(text, nullptr, true, /*ignore_comments=*/true);
  } catch (const Json::parse_error& error) {
    const std::string what = error.what();
    throw JsonError(what.substr(what.find(": ") + 2), error.byte - 1);
  } catch (const Json::exception& error) {
    throw JsonError(error.what(), 0);
  }
}

}  // namespace psbench::results
