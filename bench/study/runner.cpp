#include "psbench/bench/study/runner.h"

#include <fmt/format.h>

#include <set>

#include "psbench/base/errors.h"
#include "psbench/bench/control/start_barrier.h"
#include "psbench/bench/machine/device_choice.h"
#include "psbench/bench/machine/host.h"
#include "psbench/bench/machine/limits.h"
#include "psbench/bench/machine/nics.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/study/background.h"
#include "psbench/bench/study/iterations.h"
#include "psbench/bench/study/make_job.h"
#include "psbench/bench/study/placement_plan.h"
#include "psbench/bench/study/reach.h"
#include "psbench/transport/net/socket.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

std::nullopt_t skip(results::Case& skipped, const std::string& where, const std::string& why) {
  skipped.status = results::status::kSkipped;
  skipped.reason = fmt::format("{} cannot run {}: {}", skipped.params.transport(), where, why);
  skipped.tasks.clear();
  return std::nullopt;
}

// What the user has listed is used, or else the case fails.
bool lists_nics(const CaseSpec& spec) {
  const auto listed = spec.options.find(transport::find_traits(spec.transport).nic_option);
  return listed != spec.options.end() && listed->second != "auto";
}

CaseSpec probed_part(const CaseSpec& spec) {
  return {.transport = spec.transport,
          .memory = spec.memory,
          .gpus = spec.gpus,
          .options = spec.options};
}

std::pair<std::string, bool> probe_key(const CaseSpec& spec, bool one_host) {
  return {case_of(probed_part(spec)).name, one_host};
}

std::string timing_of(const std::string& length, const Deployment& deployment) {
  return length + (needs_start_barrier(deployment.layout) ? "+barrier" : "");
}

void check_pauses(const Workload& workload, double timeout_seconds) {
  // Random arrivals are this many mean gaps apart once in a few million.
  constexpr double kLongestGap = 15;
  if (workload.straggler && workload.straggler->seconds > timeout_seconds / 2)
    throw UsageError("the others would take this --straggler for a stall; raise --timeout");
  if (workload.pacing && workload.pacing->times.empty() &&
      kLongestGap / workload.pacing->operations_per_s > timeout_seconds) {
    throw UsageError(fmt::format(
        "at {:.3g} operations a second, a gap between two could be taken for a stall; raise --rate "
        "or --timeout, or lower --size",
        workload.pacing->operations_per_s));
  }
}

}  // namespace

Runner::Runner(RunnerSettings settings)
    : settings_(std::move(settings)),
      topology_(settings_.topology_file ? Topology::from_file(*settings_.topology_file)
                                        : Topology::here()) {
  if (!settings_.launcher && !settings_.topology_file) {
    agent_infos_.push_back({.host = describe_host(topology_),
                            .memory_pools = memory_pools(),
                            .nics = describe_nics({})});
    return;
  }
  for (const ClusterHost& host : settings_.cluster.hosts) {
    std::string name = host.name;
    if (name.empty())
      name = settings_.launcher ? fmt::format("agent {}", agent_infos_.size()) : "described";
    AgentInfo& agent_info = agent_infos_.emplace_back(AgentInfo{.where = {.host = name}});
    if (settings_.topology_file) {
      agent_info.host = describe_cpus(topology_);
      agent_info.where.machine = name;
    }
    agent_info.host.name = name;
  }
}

std::vector<results::Host> Runner::hosts() const {
  std::vector<results::Host> hosts;
  std::set<std::string> names;
  for (const AgentInfo& agent_info : agent_infos_) {
    if (names.insert(agent_info.host.name).second) hosts.push_back(agent_info.host);
  }
  return hosts;
}

void Runner::start() {
  if (coordinator_) return;
  if (loss_ && !settings_.relaunches) throw LaunchFailure(*loss_);
  check_descriptors_for_agents(agent_infos_.size());
  raise_soft_limits();
  coordinator_ = std::make_unique<Coordinator>(settings_.launch(needs_), settings_.timeout_seconds,
                                               chosen_interfaces(), settings_.absences);
  if (settings_.starting_port == 0)
    settings_.starting_port = coordinator_->supervisor().agents().starting_port();
  probes_.clear();
  usable_.clear();
  if (!settings_.launcher) return;
  agent_infos_ = coordinator_->agent_infos();
  for (std::size_t agent = 0; agent < agent_infos_.size(); ++agent) {
    agent_infos_[agent].host.address = coordinator_->data_addresses()[agent].address;
    agent_infos_[agent].host.interface = coordinator_->data_addresses()[agent].name;
  }
}

std::vector<std::string> Runner::chosen_interfaces() const {
  std::vector<std::string> interfaces;
  for (const ClusterHost& host : settings_.cluster.hosts) {
    std::string& chosen = interfaces.emplace_back(settings_.interface);
    if (!chosen.empty() || host.data_address.empty() || settings_.tunnelled) continue;
    try {
      chosen = transport::net::Address::resolve(host.data_address, 0).host();
    } catch (const transport::Error& error) {
      throw UsageError(fmt::format("{}'s ifhn: {}; give an address", host.name, error.what()));
    }
  }
  return interfaces;
}

Layout Runner::layout_of(const CaseSpec& spec, const Job& job) const {
  std::vector<std::string> host_of_agent;
  for (const AgentInfo& agent_info : agent_infos_) host_of_agent.push_back(agent_info.where.host);
  Layout layout = lay_out(settings_.cluster, host_of_agent, job.workload.servers,
                          job.workload.workers, settings_.starting_port, spec.colocate);
  if (spec.has_collective() || spec.job) group_by_host(layout.workers, host_of_agent);
  return layout;
}

// A case is resolved in a straight line: its parameters, its hosts, its devices, and then the
// algorithm and the streams that those call for.
std::optional<Deployment> Runner::resolve(const CaseSpec& spec, results::Case& resolved,
                                          bool to_run) {
  Deployment deployment{make_job(spec)};
  deployment.job.workload.higher_rank_accepts = settings_.higher_rank_accepts;
  deployment.layout = layout_of(spec, deployment.job);
  const bool one_host = on_one_host(deployment.layout, agent_infos_);
  const transport::Traits& traits = transport::find_traits(spec.transport);
  if (settings_.tunnelled && !traits.can_tunnel)
    return skip(resolved, "through --tunnel", "ssh forwards only the tcp transport's sockets");
  if (!one_host && transport::find_transport(spec.transport).describe().one_host_only) {
    return skip(resolved, "between hosts",
                "its tasks share memory; use tcp, ucx or verbs, or name a single host");
  }
  if (const auto shared = to_run ? coordinator_->shared_subnet() : std::nullopt;
      shared && !one_host && !traits.keeps_to_interface) {
    return skip(resolved, "on this --interface",
                *shared + ", and the module cannot keep to one of them; give each its own subnet");
  }

  deployment.probe_by_agent = to_run ? usable_devices(spec, deployment.layout, one_host).probes
                                     : probes_to_plan_by(spec, one_host);
  for (const TaskId task : deployment.job.workload.tasks()) {
    const std::size_t agent = deployment.layout.location_of(task).agent;
    const std::optional<std::string>& why = deployment.probe_by_agent[agent].unavailable;
    if (why && settings_.topology_file) return skip(resolved, "on that machine", *why);
    if (why && to_run)
      return skip(resolved, settings_.launcher ? "on " + agent_infos_[agent].host.name : "here",
                  *why);
  }
  adapt(deployment.job.workload, spec, {one_host, streams_for_ports(deployment, agent_infos_)});
  if (const auto lack = to_run ? lack_of_dev_shm(deployment, agent_infos_) : std::nullopt)
    return skip(resolved, "with this /dev/shm", *lack);
  return deployment;
}

void Runner::plan(const CaseSpec& spec, results::Case& planned) {
  if (const auto background = plan_background(spec, planned)) plan_job(spec, *background, planned);
}

std::optional<Fit> Runner::plan_background(const CaseSpec& spec, results::Case& planned) {
  if (!spec.background) return Fit{};
  results::Case outcome = case_of(*spec.background);
  try {
    if (auto fit = plan_job(*spec.background, {}, outcome)) return fit;
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("in --background, {}", error.what()));
  }
  adopt_background_status(outcome, planned);
  return std::nullopt;
}

std::optional<Fit> Runner::plan_job(const CaseSpec& spec, const Fit& beside,
                                    results::Case& planned) {
  try {
    const auto deployment = resolve(spec, planned, false);
    if (!deployment) return std::nullopt;
    check_pauses(deployment->job.workload, settings_.timeout_seconds);
    return describe(spec, *deployment, beside, planned);
  } catch (const transport::Unavailable& error) {
    return skip(planned, "here", error.what());
  }
}

Fit Runner::describe(const CaseSpec& spec, const Deployment& deployment, const Fit& beside,
                     results::Case& planned) {
  const protocol::Probed& probed = deployment.probe_by_agent.front();
  Fit fit = fit_of(deployment.job, deployment.layout, agent_infos_, beside);
  if (fit.problem && !settings_.dry) throw UsageError(*fit.problem);
  needs_ = {std::max(needs_.memory_bytes, fit.memory_bytes), std::max(needs_.cpus, fit.cpus)};
  describe_plan(spec, deployment.job, deployment.layout, agent_infos_, planned);
  planned.memory_needed_bytes = fit.memory_bytes;
  for (const auto& problem : {fit.problem, probed.unavailable}) {
    if (problem) planned.notes.push_back("it could not run here: " + *problem);
  }
  if (settings_.topology_file && probed.devices.nics.empty() &&
      !transport::find_traits(spec.transport).nic_option.empty())
    planned.notes.emplace_back("that machine has no active RDMA port");
  if (!settings_.launcher || settings_.topology_file)
    describe_placement(deployment, agent_infos_, topology_, planned);
  if (settings_.tunnelled) planned.tunnelled = true;
  return fit;
}

std::vector<protocol::Probed> Runner::probes_to_plan_by(const CaseSpec& spec, bool one_host) {
  if (settings_.topology_file)
    return {agent_infos_.size(), probe_described(topology_, spec, one_host, settings_.interface)};
  const bool has_devices =
      spec.on_gpu() || !transport::find_traits(spec.transport).nic_option.empty();
  if (settings_.dry && !settings_.launcher && has_devices) {
    std::vector<protocol::Probed> probes = probe(spec, one_host);
    if (!lists_nics(spec)) keep_common_fabric({&probes.front().devices});
    return probes;
  }
  const auto known = usable_.find(probe_key(spec, one_host));
  return known != usable_.end() ? known->second.probes
                                : std::vector<protocol::Probed>(agent_infos_.size());
}

const Runner::Usable& Runner::usable_devices(const CaseSpec& spec, const Layout& layout,
                                             bool one_host) {
  const auto key = probe_key(spec, one_host);
  if (const auto known = usable_.find(key); known != usable_.end()) return known->second;
  Usable usable{probe(spec, one_host)};
  if (lists_nics(spec)) return usable_[key] = std::move(usable);
  std::vector<HostDevices*> hosts;
  for (protocol::Probed& each : usable.probes) hosts.push_back(&each.devices);
  keep_common_fabric(hosts);
  const TaskLocation& listener = (layout.servers.empty() ? layout.workers : layout.servers).front();
  usable.note = keep_nics_in_reach(*coordinator_, spec, listener.agent, layout.workers.back().agent,
                                   listener.port, usable.probes);
  return usable_[key] = std::move(usable);
}

const std::vector<protocol::Probed>& Runner::probe(const CaseSpec& spec, bool one_host) {
  const CaseSpec tried = probed_part(spec);
  const auto key = probe_key(spec, one_host);
  start();
  if (!probes_.contains(key)) {
    try {
      probes_[key] = coordinator_->probe(make_job(tried), one_host);
    } catch (const RunFailure& failure) {
      throw RunFailure(fmt::format("the trial of {} failed: {}", spec.transport, abandon(failure)));
    }
  }
  return probes_[key];
}

void Runner::measure(CaseSpec spec, results::Case& measured, double min_seconds) {
  const char* length = min_seconds > 0 ? "min-time" : "auto";
  if (spec.has_requests && !spec.is_timed()) spec.iters_fixed = true;
  if (spec.iters_fixed || spec.is_timed()) {
    const auto try_size = [this](const CaseSpec& tried, results::Case& trial) {
      repeat(tried, "duration", trial);
    };
    if (const auto sized = sizes_.choose(spec, measured, try_size))
      repeat(*sized, spec.iters_fixed ? "iters" : "duration", measured, interval_reports_);
    return;
  }
  if (measured.repetitions.empty()) {
    size_iterations(spec, measured, min_seconds,
                    [&](results::Case& trial) { repeat(spec, length, trial); });
    if (measured.status != results::status::kPlanned || !measured.repetitions.empty()) return;
  }
  spec.iters = measured.params.iters();
  repeat(spec, length, measured);
}

void Runner::repeat(const CaseSpec& spec, const char* length, results::Case& measured,
                    const IntervalReports& reports) {
  int tries = 0;
  const auto try_once = [&] {
    if (++tries > 1 && loss_ && !settings_.relaunches)
      loss_ = "psbench was paused for longer than --timeout, and its agents left: " + *loss_;
    start();
    const std::optional<Deployment> deployment = prepare(spec, measured);
    if (!deployment) return true;
    if (tries > 1)
      add_note(measured, "a repetition was thrown away and run again, because the run was paused");
    measured.timing = timing_of(length, *deployment);
    const std::optional<Deployment> background = prepare_background(spec, measured);
    if (spec.background && !background) return true;
    return launch_once(*coordinator_, spec, *deployment, background, reports, measured);
  };
  std::string reason;
  try {
    if (launches_.run(try_once, [&](const RunFailure& failure) { reason = abandon(failure); }))
      return;
    fail(measured, fmt::format("the run was paused in each of {} tries; let it run undisturbed, or "
                               "shorten it with --iters",
                               LaunchLoop::kMostTries));
  } catch (const RunFailure& failure) {
    fail(measured, reason, failure.corrupt);
  }
}

void Runner::deploy(const CaseSpec& spec, results::Case& measured,
                    const std::function<void(Coordinator&, const Deployment&)>& use) {
  start();
  try {
    const std::optional<Deployment> deployment = prepare(spec, measured);
    if (!deployment) return;
    if (!measured.timing) measured.timing = timing_of("duration", *deployment);
    use(*coordinator_, *deployment);
  } catch (const RunFailure& failure) {
    fail(measured, abandon(failure), failure.corrupt);
  }
}

std::optional<Deployment> Runner::prepare(const CaseSpec& spec, results::Case& measured) {
  try {
    std::optional<Deployment> deployment = resolve(spec, measured, true);
    if (!deployment) return std::nullopt;
    // Neither a chosen size nor the devices were known when the case was planned. Fast devices
    // call for more streams.
    if (const PortStreams ports = streams_for_ports(*deployment, agent_infos_);
        measured.repetitions.empty() &&
        (spec.sizes_itself() || std::max(ports.to_fill, ports.nics) > 1)) {
      const std::optional<Fit> background = plan_background(spec, measured);
      if (!background) return std::nullopt;
      describe(spec, *deployment, *background, measured);
    }
    const bool one_host = on_one_host(deployment->layout, agent_infos_);
    if (const auto& note = usable_devices(spec, deployment->layout, one_host).note)
      add_note(measured, *note);
    return deployment;
  } catch (const UsageError& error) {
    throw RunFailure(error.what());  // Other cases may have run by now, and still can.
  }
}

std::optional<Deployment> Runner::prepare_background(const CaseSpec& spec,
                                                     results::Case& measured) {
  if (!spec.background) return std::nullopt;
  results::Case outcome = case_of(*spec.background);
  std::optional<Deployment> background = prepare(*spec.background, outcome);
  if (!background) adopt_background_status(outcome, measured);
  return background;
}

// Earlier repetitions stay on record, but a failed case has no rate.
void Runner::fail(results::Case& failed, const std::string& reason, bool corrupt) const {
  const auto shared = coordinator_ ? coordinator_->shared_subnet() : std::nullopt;
  failed = {.name = failed.name,
            .params = failed.params,
            .named_params = failed.named_params,
            .status = results::status::kFailed,
            .reason = shared ? fmt::format("{}; note that {}, which needs the sysctls "
                                           "net.ipv4.conf.all.arp_ignore=1 and rp_filter=2",
                                           reason, *shared)
                             : reason,
            .corrupt = corrupt,
            .verification = failed.verification,
            .pattern = failed.pattern,
            .timing = failed.timing,
            .tunnelled = failed.tunnelled,
            .auto_size = failed.auto_size,
            .operation_bytes = failed.operation_bytes,
            .tasks = failed.tasks,
            .fact_keys = failed.fact_keys,
            .counters = failed.counters,
            .soak = failed.soak,
            .repetitions = failed.repetitions};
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
