#include "psbench/bench/suite/runner.h"

#include <fmt/format.h>

#include <set>

#include "psbench/bench/error.h"
#include "psbench/bench/host/host.h"
#include "psbench/bench/host/limits.h"
#include "psbench/bench/suite/fit.h"
#include "psbench/bench/suite/make_job.h"
#include "psbench/bench/suite/repetition.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

void skip(results::Case& skipped, const std::string& where, const std::string& why) {
  skipped.status = results::status::kSkipped;
  skipped.reason = fmt::format("{} cannot run {}: {}", skipped.params.transport, where, why);
  skipped.tasks.clear();
}

}  // namespace

Runner::Runner(RunnerSettings settings) : settings_(std::move(settings)) {
  if (!settings_.launcher) {
    sites_.push_back({.host = describe_host(topology_)});
    return;
  }
  for (const ClusterHost& host : settings_.cluster.hosts) {
    const std::string name = host.name.empty() ? fmt::format("agent {}", sites_.size()) : host.name;
    sites_.push_back({.host = {.name = name}, .where = {.host = name}});
  }
}

std::vector<results::Host> Runner::hosts() const {
  std::vector<results::Host> hosts;
  std::set<std::string> names;
  for (const Site& site : sites_) {
    if (names.insert(site.host.name).second) hosts.push_back(site.host);
  }
  return hosts;
}

void Runner::start() {
  if (coordinator_) return;
  if (loss_ && !settings_.relaunches) throw LaunchFailure(*loss_);
  check_descriptors_for_agents(sites_.size());
  raise_soft_limits();
  coordinator_ = std::make_unique<Coordinator>(settings_.launch(), settings_.timeout_seconds,
                                               settings_.interface);
  probes_.clear();
  if (!settings_.launcher) return;
  sites_ = coordinator_->sites();
  for (std::size_t agent = 0; agent < sites_.size(); ++agent) {
    sites_[agent].host.address = coordinator_->data_addresses()[agent].address;
    sites_[agent].host.interface = coordinator_->data_addresses()[agent].name;
  }
}

Layout Runner::layout_of(const Job& job) const {
  std::vector<std::string> host_of_agent;
  for (const Site& site : sites_) host_of_agent.push_back(site.where.host);
  return lay_out(settings_.cluster, host_of_agent, job.workload.servers, job.workload.workers,
                 settings_.starting_port);
}

void Runner::plan(results::Case& planned) const {
  try {
    const Job job = make_job(planned.params);
    const Layout layout = layout_of(job);
    if (const auto& late = job.workload.straggler;
        late && late->seconds > settings_.timeout_seconds / 2)
      throw UsageError("the others would take this --straggler for a stall; raise --timeout");
    if (settings_.tunnelled && job.transport != "tcp")
      return skip(planned, "through --tunnel", "ssh forwards only the tcp transport's sockets");
    if (!on_one_host(layout, sites_) &&
        transport::find_transport(job.transport).describe().one_host_only) {
      return skip(planned, "between hosts",
                  "its tasks share memory; use tcp, ucx or verbs, or name a single host");
    }
    check_fit(job, layout, sites_);
    describe_plan(job, layout, sites_, planned);
    if (!settings_.launcher) describe_pinning(job, sites_.front().host, topology_, planned);
    if (settings_.tunnelled) planned.tunnelled = true;
  } catch (const transport::Unavailable& error) {
    skip(planned, "here", error.what());
  }
}

const std::vector<protocol::Probed>& Runner::probe(const results::Params& params, bool one_host) {
  const results::Params tried{.transport = params.transport,
                              .memory = params.memory,
                              .gpus = params.gpus,
                              .options = params.options};
  const std::pair key(results::case_name(tried), one_host);
  start();
  if (!probes_.contains(key)) {
    try {
      probes_[key] = coordinator_->probe(make_job(tried), one_host);
    } catch (const RunFailure& failure) {
      throw RunFailure(
          fmt::format("the trial of {} failed: {}", params.transport, abandon(failure)));
    }
  }
  return probes_[key];
}

void Runner::measure(results::Case& measured) {
  deploy(measured, [&](Coordinator& coordinator, const Deployment& deployment) {
    add_repetition(deployment.job.workload, coordinator.run(deployment), measured);
  });
}

void Runner::deploy(results::Case& measured,
                    const std::function<void(Coordinator&, const Deployment&)>& use) {
  start();
  try {
    Deployment deployment{make_job(measured.params)};
    deployment.layout = layout_of(deployment.job);
    deployment.probed = probe(measured.params, on_one_host(deployment.layout, sites_));
    for (const TaskId task : deployment.job.tasks()) {
      const std::size_t agent = deployment.layout.seat_of(task).agent;
      if (const auto& why = deployment.probed[agent].unavailable)
        return skip(measured, settings_.launcher ? "on " + sites_[agent].host.name : "here", *why);
    }
    use(*coordinator_, deployment);
  } catch (const RunFailure& failure) {
    // Earlier repetitions stay on record, but a failed case has no rate.
    measured = {.name = measured.name,
                .params = measured.params,
                .status = results::status::kFailed,
                .reason = abandon(failure),
                .tunnelled = measured.tunnelled,
                .tasks = measured.tasks,
                .soak = measured.soak,
                .repetitions = measured.repetitions};
  }
}

std::string Runner::abandon(const RunFailure& failure) {
  const auto loss = coordinator_ ? coordinator_->abandon(failure) : std::nullopt;
  if (!loss) return failure.what();
  coordinator_.reset();
  loss_ = loss;
  // A peer may notice that a host has gone before its silence does.
  return *loss == failure.what() ? *loss : fmt::format("{}; {}", failure.what(), *loss);
}

}  // namespace psbench::bench
