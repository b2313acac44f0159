// The pages of docs/reference that the program writes, as Markdown.
#pragma once

#include <string>

namespace psbench::bench {

std::string commands_page();

/// It has a section for each transport whose module loads.
std::string transport_options_page();

}  // namespace psbench::bench
