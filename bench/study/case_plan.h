// What a case says of itself before it runs.
#pragma once

#include "psbench/bench/control/job.h"
#include "psbench/bench/control/layout.h"
#include "psbench/bench/control/protocol.h"
#include "psbench/bench/spec/case_spec.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

/// An agent's host. One that has not been reached yet has only a name, and no memory.
using AgentInfo = protocol::Welcome;

/// Unless the case has it already.
void add_note(results::Case& measured, const std::string& note);

bool on_one_host(const Layout& layout, const std::vector<AgentInfo>& agent_infos);

/// A note, if on some host the agents together may use no more than half of the CPUs.
std::optional<std::string> few_cpus_note(const std::vector<AgentInfo>& agent_infos);

/// Fills in what is known of a case before it runs.
void describe_plan(const CaseSpec& spec, const Job& job, const Layout& layout,
                   const std::vector<AgentInfo>& agent_infos, results::Case& planned);
/// Warns of tasks whose GPU is far from their NIC.
void note_long_paths(results::Case& placed);

}  // namespace psbench::bench
