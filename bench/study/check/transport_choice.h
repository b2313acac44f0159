#pragma once

#include "psbench/bench/study/check/fleet.h"

namespace psbench::bench {

/// The best transport that drives NICs of its own on every host, or else the spec's. Notes in
/// `check` why a better one was passed over.
std::string choose_transport(Fleet& fleet, const CaseSpec& spec, results::Check& check);

/// For a check that drives no RDMA port, although it was meant to. Reports the hosts whose ports
/// can be opened, or those whose ports cannot.
void report_unused_rdma_ports(const Fleet& fleet, bool accessible, results::Check& check);

}  // namespace psbench::bench
