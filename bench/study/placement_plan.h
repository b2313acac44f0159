// Where a case's tasks would run, on this machine or on a described one.
#pragma once

#include <string>

#include "psbench/bench/control/deployment.h"
#include "psbench/bench/study/case_plan.h"

namespace psbench::bench {

/// What a probe would find on a machine that is known only by its topology. `interface` is the
/// user's choice, if any.
protocol::Probed probe_described(const Topology& machine, const CaseSpec& spec, bool one_host,
                                 const std::string& interface);

/// The cores of the host that are beside the device, if that is known, and else all of them.
std::uint32_t cores_beside(const HostDevice& device, const results::Host& host);

/// The streams for each peer that would fill the port which limits the job.
std::uint32_t streams_for_ports(const Deployment& deployment,
                                const std::vector<AgentInfo>& agent_infos);

/// After describe_plan(), where every agent has this topology.
void describe_placement(const Deployment& deployment, const std::vector<AgentInfo>& agent_infos,
                        const Topology& topology, results::Case& planned);

}  // namespace psbench::bench
