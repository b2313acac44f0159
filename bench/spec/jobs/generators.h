// Works out a job's schedule from its model. docs/reference/jobs.md has the formulas. All of it
// throws UsageError.
#pragma once

#include "psbench/bench/spec/jobs/job_shape.h"
#include "psbench/bench/spec/models/transformer.h"
#include "psbench/bench/traces/job_schedule.h"
#include "psbench/bench/traces/requests.h"

namespace psbench::bench {

struct GeneratedJob {
  const Transformer& model;
  Parallelism degrees;  ///< None of them is 0.
  std::uint64_t element_bytes = 2;
  std::uint64_t tokens = 0;
  std::uint32_t micro_batches = 1;
  Skew skew;
  std::vector<InferenceRequest> requests;
};

JobSchedule training_step(const GeneratedJob& job);
JobSchedule expert_layer(const GeneratedJob& job);
/// The first half of the ranks prefills, and the second decodes.
JobSchedule kv_transfer(const GeneratedJob& job);

/// Returns what all prefill ranks together send for a request of this length.
std::uint64_t kv_bytes(const GeneratedJob& job, std::uint64_t tokens);

}  // namespace psbench::bench
