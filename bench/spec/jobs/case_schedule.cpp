#include "psbench/bench/spec/jobs/case_schedule.h"

#include <fmt/format.h>

#include <map>
#include <numeric>

#include "psbench/base/errors.h"
#include "psbench/base/text_file.h"
#include "psbench/bench/patterns/schedule/traffic.h"
#include "psbench/bench/spec/jobs/generators.h"
#include "psbench/bench/traces/replay_files.h"

namespace psbench::bench {
namespace {

// This is the length of DeepEP's and Megatron's usual benchmarks.
constexpr std::uint64_t kUsualTokens = 4096;

// A sweep has many cases of one job, and a trace may take seconds to read.
template <class Make>
std::shared_ptr<const JobSchedule> cached(const std::string& key, Make make) {
  static std::map<std::string, std::shared_ptr<const JobSchedule>> known;
  if (!known.contains(key)) known[key] = std::make_shared<const JobSchedule>(make());
  return known.at(key);
}

JobSchedule read_job(const CaseSpec& spec, std::uint32_t ranks) {
  if (spec.replay.empty())
    throw UsageError(spec.strategy + " needs a schedule or a trace; add --replay PATH");
  try {
    return read_replay(spec.replay, ranks);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("--replay cannot be '{}': {}", spec.replay, error.what()));
  }
}

std::vector<InferenceRequest> requests_of(const CaseSpec& spec) {
  if (spec.requests.empty()) return {};
  try {
    return parse_requests(read_text_file(spec.requests, kRequestsFile));
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("--requests cannot be '{}': {}", spec.requests, error.what()));
  }
}

// Without --parallelism, the workers are all replicas, experts, or shards of the cache.
Parallelism degrees_of(const CaseSpec& spec, bool ranks_given) {
  Parallelism given = spec.parallelism;
  const bool is_given = !given.text().empty();
  if (spec.schedule_source() == ScheduleSource::KvCache) {
    if (!is_given && ranks_given) given.tensor = std::max(spec.workers / 2, 1U);
    return given.completed(0);
  }
  if (!is_given && spec.schedule_source() == ScheduleSource::Experts) given.expert = spec.workers;
  return given.completed(ranks_given || !is_given ? spec.workers : 0);
}

JobSchedule generate_job(const CaseSpec& spec, const Parallelism& degrees) {
  if (spec.model.empty())
    throw UsageError(spec.strategy + " needs a model; add --model with its config.json");
  const GeneratedJob job{find_transformer(spec.model),
                         degrees,
                         kernels::element_bytes(spec.dtype),
                         spec.tokens.value_or(kUsualTokens),
                         spec.micro_batches.value_or(degrees.pipeline),
                         spec.skew,
                         requests_of(spec)};
  const ScheduleSource source = spec.schedule_source();
  if (source == ScheduleSource::Training && job.skew.kind != Skew::Kind::Uniform &&
      degrees.expert == 1)
    throw UsageError(
        "--skew has no effect without expert groups; add such as ep8 to --parallelism");
  static const std::map<ScheduleSource, JobSchedule (*)(const GeneratedJob&)> generators{
      {ScheduleSource::Training, training_step},
      {ScheduleSource::Experts, expert_layer},
      {ScheduleSource::KvCache, kv_transfer}};
  JobSchedule made = generators.at(source)(job);
  if (!job.model.is_known) {
    made.notes.push_back(
        fmt::format("psbench does not know the family '{}', so these sizes are estimates for a "
                    "usual transformer",
                    job.model.family));
  }
  if (!spec.requests.empty()) made.files = {spec.requests};
  if (source != ScheduleSource::KvCache) return made;
  std::uint64_t bytes = job.requests.empty() ? kv_bytes(job, job.tokens) : 0;
  for (const InferenceRequest& request : job.requests) bytes += kv_bytes(job, request.tokens);
  made.request_bytes = bytes / std::max<std::size_t>(job.requests.size(), 1);
  return made;
}

// The size only names the case. The links have the exact bytes.
std::uint64_t to_three_digits(std::uint64_t bytes) {
  std::uint64_t unit = 1;
  while (bytes / unit >= 1000) unit *= 10;
  return (bytes + unit / 2) / unit * unit;
}

std::shared_ptr<const JobSchedule> job_of(const CaseSpec& spec, bool ranks_given) {
  if (spec.schedule_source() == ScheduleSource::File) {
    const std::uint32_t ranks = ranks_given ? spec.workers : 0;
    return cached(fmt::format("{} {}", ranks, spec.replay), [&] { return read_job(spec, ranks); });
  }
  const Parallelism degrees = degrees_of(spec, ranks_given);
  const std::string key =
      fmt::format("{} {} {} {} {} {} {:?} {}", spec.strategy, degrees.text(),
                  kernels::element_bytes(spec.dtype), spec.tokens.value_or(0),
                  spec.micro_batches.value_or(0), spec.skew.text(), spec.requests, spec.model);
  return cached(key, [&] { return generate_job(spec, degrees); });
}

}  // namespace

void add_schedule(CaseSpec& spec, bool ranks_given) {
  spec.job = job_of(spec, ranks_given);
  const Schedule& schedule = *spec.job->schedule;
  if (ranks_given && spec.workers != schedule.ranks) {
    throw UsageError(
        fmt::format("the job has {} ranks, not {}; drop --workers", schedule.ranks, spec.workers));
  }
  spec.workers = schedule.ranks;
  const std::vector<std::uint64_t> sent = sent_bytes_by_rank(schedule, spec.reduction());
  const std::uint64_t sum = std::reduce(sent.begin(), sent.end());
  if (sum == 0) {
    throw UsageError(
        spec.job_ranks_per_host > 1
            ? "all of the job's traffic stays within its hosts; lower --job-ranks-per-host"
            : "the job's ranks send each other nothing; add an operation among several");
  }
  spec.bytes = to_three_digits(std::max<std::uint64_t>(
      sum / (spec.workers - std::ranges::count(sent, 0)), kernels::kWordBytes));
  spec.has_requests = !schedule.request_times().empty();
  if (!spec.has_requests) return;
  // Unless the user says how long, a launch runs each request once.
  if (!spec.iters_fixed) spec.iters = schedule.sequence_of(0).steps();
  spec.seconds = 0;
}

}  // namespace psbench::bench
