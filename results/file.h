#pragma once

#include <string>

#include "psbench/results/model.h"

namespace psbench::results {

std::string to_json_text(const Document& document);

}  // namespace psbench::results
