#include "psbench/bench/suite/runner.h"

#include <fmt/format.h>

#include "psbench/bench/host/host.h"
#include "psbench/bench/suite/repetition.h"

namespace psbench::bench {
namespace {

void skip(results::Case& skipped, const std::string& why) {
  skipped.status = results::status::kSkipped;
  skipped.reason = fmt::format("{} cannot run here: {}", skipped.params.transport, why);
  skipped.tasks.clear();
}

}  // namespace

Runner::Runner(const RunnerSettings& settings)
    : settings_(settings), host_(describe_host(topology_)) {}

Coordinator& Runner::coordinator() {
  if (!coordinator_) {
    coordinator_ = std::make_unique<Coordinator>(
        launch_local_agent(), std::chrono::duration<double>(settings_.timeout_seconds));
  }
  return *coordinator_;
}

void Runner::plan(results::Case& planned) const {
  try {
    const Job job = make_job(planned.params, settings_.starting_port);
    check_fit(job, job.tasks(), host_);
    describe_plan(job, host_, topology_, planned);
  } catch (const transport::Unavailable& error) {
    skip(planned, error.what());
  }
}

const protocol::Probed& Runner::probe(const results::Params& params) {
  const results::Params tried{.transport = params.transport,
                              .memory = params.memory,
                              .gpus = params.gpus,
                              .options = params.options};
  const std::string key = results::case_name(tried);
  if (!probes_.contains(key)) {
    try {
      probes_[key] = coordinator().probe(make_job(tried, 0)).front();
    } catch (const RunFailure& failure) {
      coordinator_.reset();
      throw RunFailure(fmt::format("the trial of {} failed: {}", params.transport, failure.what()));
    }
  }
  return probes_[key];
}

void Runner::measure(results::Case& measured) {
  try {
    const protocol::Probed& probed = probe(measured.params);
    if (probed.unavailable) return skip(measured, *probed.unavailable);
    const Job job = make_job(measured.params, settings_.starting_port);
    add_repetition(job.workload, coordinator().run(job, {probed}), measured);
  } catch (const RunFailure& failure) {
    coordinator_.reset();
    // Earlier repetitions stay on record, but a failed case has no rate.
    measured = {.name = measured.name,
                .params = measured.params,
                .status = results::status::kFailed,
                .reason = failure.what(),
                .tasks = measured.tasks,
                .repetitions = measured.repetitions};
  }
}

}  // namespace psbench::bench
