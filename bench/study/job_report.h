// Describes a schedule in the result file, and records what its steps took. The workload must have
// one.
#pragma once

#include "psbench/bench/control/protocol.h"
#include "psbench/bench/spec/case_spec.h"
#include "psbench/bench/study/pair_traffic.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

void describe_job(const CaseSpec& spec, const Workload& workload, results::Case& planned);

results::StepTimes step_times_of(const Workload& workload,
                                 const std::vector<protocol::Report>& reports,
                                 const std::vector<PairTraffic>& traffic);

}  // namespace psbench::bench
