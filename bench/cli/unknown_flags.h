#pragma once

#include <string>
#include <vector>

#include "psbench/bench/cli/command.h"

namespace psbench::bench {

/// Returns the error for words that the command did not expect. For a flag of iperf3, perftest or
/// nccl-tests, it names psbench's equivalent.
std::string explain_unknown_words(const std::vector<std::string>& words, const Command& command);

}  // namespace psbench::bench
