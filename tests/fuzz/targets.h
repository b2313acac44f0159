// Each target gives some text to a parser. Only the parser's own error may come of it.
#pragma once

#include <map>
#include <string>

namespace psbench::test {

/// By the name of their folder in corpus/.
const std::map<std::string, void (*)(const std::string&)>& fuzz_targets();

}  // namespace psbench::test
