#include "psbench/results/file.h"

#include "psbench/results/json.h"

namespace psbench::results {

std::string to_json_text(const Document& document) { return dump(document, 1) + "\n"; }

}  // namespace psbench::results
