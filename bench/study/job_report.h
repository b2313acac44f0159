// Describes a schedule in the result file, and records what its steps took.
#pragma once

#include "psbench/bench/control/protocol.h"
#include "psbench/bench/spec/case_spec.h"
#include "psbench/bench/study/pair_traffic.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

void describe_job(const CaseSpec& spec, const Replay& replay, results::Case& planned);

/// `compute_seconds` is how long the compute gaps alone would make a step.
results::StepTimes step_times_of(const Replay& replay, double compute_seconds,
                                 const std::vector<protocol::Report>& reports,
                                 const std::vector<PairTraffic>& traffic);

}  // namespace psbench::bench
