#pragma once

#include <string>
#include <vector>

#include "psbench/bench/cli/command.h"

namespace psbench::bench {

/// The error for words that the command did not expect. For the flags of iperf3, perftest and
/// nccl-tests, it gives psbench's own.
std::string explain_unknown_words(const std::vector<std::string>& words, const Command& command);

}  // namespace psbench::bench
