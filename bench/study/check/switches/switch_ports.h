// Matches the checked NICs with the cables of --switches.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "psbench/bench/study/check/switches/cabling.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

/// A host that the file has on several switches, without saying by which NIC, is on one of them.
constexpr const char* kBetweenAlternatives = " or ";

/// Finds where each host's NIC on the rail is plugged in: by its GUID, or else by the host's name
/// or address. The result's key is the host's name.
std::map<std::string, results::SwitchPort> find_switch_ports(
    const Cabling& cabling, const std::vector<results::Host>& hosts, const results::Rail& rail);

/// Fills in each rail's switches, and notes the hosts that the file lacks. Throws UsageError if it
/// lacks all.
void plug_into_switches(const Cabling& cabling, const std::vector<results::Host>& hosts,
                        results::Check& check);

}  // namespace psbench::bench
