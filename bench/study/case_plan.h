// Describes a case in the result file before it runs.
#pragma once

#include "psbench/bench/control/job.h"
#include "psbench/bench/control/layout.h"
#include "psbench/bench/control/protocol.h"
#include "psbench/bench/spec/case_spec.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

/// Describes an agent's host. A host that has not been contacted has only a name, and 0 memory.
using AgentInfo = protocol::Welcome;

/// Adds the note unless the case already has it.
void add_note(results::Case& measured, const std::string& note);

bool on_one_host(const Layout& layout, const std::vector<AgentInfo>& agent_infos);

/// Returns a note if the agents on some host may together use only half of its CPUs, or fewer.
std::optional<std::string> few_cpus_note(const std::vector<AgentInfo>& agent_infos);

/// Fills in what is known of a case before it runs.
void describe_plan(const CaseSpec& spec, const Job& job, const Layout& layout,
                   const std::vector<AgentInfo>& agent_infos, results::Case& planned);
/// Warns of tasks whose GPU is far from their NIC.
void note_long_paths(results::Case& placed);

}  // namespace psbench::bench
