// The words for what a check finds.
#pragma once

#include <string>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

std::string sentence_of(const FleetFinding& finding);
std::string sentence_of(const HostDifference& difference);
/// Its hosts and its rail, and then why.
std::string sentence_of(const Unchecked& unchecked);

/// The transport, the hosts, and whether anything was found.
std::string check_headline(const Document& document, const Check& check);
/// Its usual rate and latency, alone and under load.
/// It gives the age of the pairs that are from before `date`, the start of the run.
std::string rail_summary(const Rail& rail, const std::string& date);

/// Such as "a, b, c and 12 more".
std::string some_names(const std::vector<std::string>& names);

}  // namespace psbench::results
