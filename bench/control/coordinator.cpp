#include "psbench/bench/control/coordinator.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <map>
#include <numeric>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/bench/control/data_network.h"
#include "psbench/bench/control/host_counters.h"
#include "psbench/bench/control/start_barrier.h"
#include "psbench/transport/net/socket.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {

using protocol::Phase;

Coordinator::Coordinator(std::unique_ptr<Agents> agents, double timeout_seconds,
                         std::vector<std::string> interfaces, Absences absences)
    : supervisor_(std::move(agents), timeout_seconds, absences),
      absences_(absences),
      data_addresses_(supervisor_.agents().tunnel() != nullptr
                          ? std::vector(supervisor_.size(), kLoopback)
                          : choose_data_addresses(supervisor_.agent_infos(), interfaces, absences)),
      interfaces_(std::move(interfaces)) {
  supervisor_.set_listener([this](const protocol::Message& notice) { hear(notice); });
}

void Coordinator::use_interfaces(std::vector<Interface> interfaces) {
  data_addresses_ = std::move(interfaces);
  for (std::size_t agent = 0; agent < supervisor_.size(); ++agent)
    interfaces_[agent] = data_addresses_[agent].name;
}

DataNetwork Coordinator::network_of(std::size_t agent, bool one_host) const {
  const auto sharing = sharing_on_.find(agent_infos()[agent].where.machine);
  return {data_addresses_[agent].address, data_addresses_[agent].name, !interfaces_[agent].empty(),
          one_host, sharing != sharing_on_.end() ? sharing->second : Sharing{}};
}

// The agents of a machine form a ring, and each tries the next. Their tasks inherit their
// namespaces, and must all choose alike, so one failure counts for the whole machine.
void Coordinator::try_neighbours() {
  std::map<std::string, std::vector<std::size_t>> agents_on;
  for (std::size_t agent = 0; agent < supervisor_.size(); ++agent) {
    if (!loss_of(agent)) agents_on[agent_infos()[agent].where.machine].push_back(agent);
  }
  for (const auto& [machine, agents] : agents_on) {
    for (std::size_t i = 0; i < agents.size(); ++i) {
      supervisor_.send(agents[i],
                       protocol::TryNeighbour{agent_infos()[agents[(i + 1) % agents.size()]].mark});
    }
  }
  for (const auto& [agent, tried] :
       supervisor_.gather_from_all<protocol::TriedNeighbour>("trying the neighbours")) {
    const std::string& machine = agent_infos()[agent].where.machine;
    Sharing& sharing = sharing_on_[machine];
    if (agents_on[machine].size() > 1)
      sharing = {sharing.dev_shm && tried.sharing.dev_shm,
                 sharing.processes && tried.sharing.processes};
  }
}

std::optional<std::string> Coordinator::shared_subnet() const {
  for (std::size_t agent = 0; agent < supervisor_.size(); ++agent) {
    const Interface& chosen = data_addresses_[agent];
    if (interfaces_[agent].empty() || chosen.is_loopback()) continue;
    for (const Interface& other : agent_infos()[agent].where.interfaces) {
      if (other.name != chosen.name && other.matches(chosen.network())) {
        return fmt::format("on {}, {} shares its subnet with {}", agent_infos()[agent].host.name,
                           chosen.name, other.name);
      }
    }
  }
  return std::nullopt;
}

std::vector<protocol::Probed> Coordinator::probe(const Job& job, bool one_host) {
  if (sharing_on_.empty()) try_neighbours();
  for (std::size_t agent = 0; agent < supervisor_.size(); ++agent) {
    supervisor_.send(agent, protocol::Launch{.job = job,
                                             .local_tasks = {LocalTask{}},
                                             .probe = true,
                                             .network = network_of(agent, one_host)});
  }
  std::vector<protocol::Probed> answers(supervisor_.size());
  for (auto& [agent, answer] :
       supervisor_.gather_from_all<protocol::Probed>("probing the transport")) {
    answers[agent] = std::move(answer);
  }
  end_tasks();
  return answers;
}

double Coordinator::time_adds(const Job& job,
                              const std::map<std::size_t, protocol::AddTrial>& trials) {
  std::vector<std::size_t> due(supervisor_.size());
  for (const auto& [agent, trial] : trials) {
    due[agent] = 1;
    supervisor_.send(agent, protocol::Launch{.job = job,
                                             .local_tasks = {{job.workload.tasks().front()}},
                                             .probe = true,
                                             .add_trial = trial});
  }
  double sum = 0;
  for (const auto& [agent, answer] : supervisor_.gather<protocol::Probed>(due, "timing the add"))
    sum += answer.add_mb_per_s;
  end_tasks();
  return sum;
}

Timing Coordinator::run(const Deployment& deployment, const OnSample& on_sample) {
  start(deployment);
  on_sample_ = on_sample;
  Timing timing = time_and_verify();
  on_sample_ = nullptr;
  finish();
  return timing;
}

Clock::time_point Coordinator::start_background(const Deployment& deployment) {
  start(deployment);
  run_step(background_, "starting the background");
  return Clock::now();
}

std::vector<protocol::Report> Coordinator::stop_background() {
  stopping_background_ = true;
  step(background_, {.phase = Phase::Stop}, "stopping the background");
  stopping_background_ = false;
  std::vector<protocol::Report> reports = verify(background_);
  finish(background_);
  return reports;
}

void Coordinator::start(const Deployment& deployment,
                        const std::function<void()>& while_warming_up) {
  Launched& tasks = launch(deployment);
  trade_addresses(deployment, tasks);
  for (auto& [agent, done] : supervisor_.gather<protocol::Done>(
           tasks.tasks_under, "connecting and warming up", while_warming_up)) {
    tasks.nics_under[agent].interfaces.merge(done.nics.interfaces);
    tasks.nics_under[agent].rdma_ports.merge(done.nics.rdma_ports);
  }
}

void Coordinator::rewind(std::uint64_t iters) {
  step(foreground_, {.phase = Phase::Rewind, .iters = iters}, "refilling the tensors");
}

void Coordinator::finish(const Launched& tasks) {
  // Every task lets go of its peers' memory before any frees its own.
  step(tasks, {.phase = Phase::Disconnect}, "disconnecting");
  end_tasks(tasks.background);
}

std::optional<std::string> Coordinator::abandon(const RunFailure& failure) {
  on_sample_ = nullptr;
  stopping_background_ = false;
  if (!supervisor_.whole() && absences_ == Absences::Fail) return failure.what();
  try {
    supervisor_.halt({});
  } catch (const RunFailure& loss) {
    return loss.what();
  }
  return std::nullopt;
}

std::vector<std::vector<LocalTask>> Coordinator::local_tasks(const Deployment& deployment) const {
  const Layout& layout = deployment.layout;
  const Workload& workload = deployment.job.workload;
  std::vector<TaskDevices> devices;
  try {
    devices = deployment.devices(agent_infos(), workload.streams);
  } catch (const UsageError& error) {
    throw RunFailure(fmt::format("cannot start the tasks: {}", error.what()));
  }
  // Agents in containers or MPI ranks may share their CPUs, and must then all divide them alike.
  const auto cpus_of = [&](std::size_t agent) {
    return std::pair(agent_infos()[agent].where.machine, agent_infos()[agent].host.cpus);
  };
  std::map<decltype(cpus_of(0)), std::vector<LocalTask>> neighbours;
  for (std::size_t index = 0; const TaskId task : workload.tasks()) {
    const TaskLocation& location = layout.location_of(task);
    neighbours[cpus_of(location.agent)].push_back(
        {task, location.port, std::move(devices[index++])});
  }
  std::vector<std::vector<LocalTask>> by_agent;
  for (std::size_t agent = 0; agent < supervisor_.size(); ++agent) {
    for (LocalTask& each : by_agent.emplace_back(neighbours[cpus_of(agent)]))
      each.here = layout.location_of(each.task).agent == agent;
  }
  return by_agent;
}

Coordinator::Launched& Coordinator::launch(const Deployment& deployment) {
  Job job = deployment.job;
  if (needs_start_barrier(deployment.layout))
    job.workload.barrier_rounds = start_barrier_rounds(job.workload);
  const std::unique_ptr<Pattern> pattern = make_pattern(job.workload);
  Launched& tasks = job.is_background() ? background_ : foreground_;
  tasks = {job.is_background(), pattern->accounting().lockstep,
           std::vector<std::size_t>(supervisor_.size()), std::vector<NicNames>(supervisor_.size())};
  supervisor_.set_lockstep(tasks.lockstep);
  std::map<std::string, std::uint64_t> threads;
  std::set<std::string> hosts;
  for (const TaskId task : job.workload.tasks()) {
    const std::size_t agent = deployment.layout.location_of(task).agent;
    const protocol::Welcome& info = agent_infos()[agent];
    ++tasks.tasks_under[agent];
    hosts.insert(info.where.host);
    threads[info.where.machine] += job.threads_for(pattern->plan(task), info.host.cores);
    tasks.most_threads = std::max(tasks.most_threads, threads[info.where.machine]);
  }
  const auto own = local_tasks(deployment);
  const auto others =
      deployment.beside != nullptr ? local_tasks(*deployment.beside) : decltype(own)();
  for (std::size_t agent = 0; agent < supervisor_.size(); ++agent) {
    if (tasks.tasks_under[agent] == 0) continue;
    protocol::Launch request{
        .job = job, .local_tasks = own[agent], .network = network_of(agent, hosts.size() == 1)};
    if (deployment.beside != nullptr) request.beside = {deployment.beside->job, others[agent]};
    supervisor_.send(agent, request);
  }
  return tasks;
}

void Coordinator::trade_addresses(const Deployment& deployment, const Launched& tasks) {
  const auto offers = supervisor_.gather<protocol::Addresses>(tasks.tasks_under, "allocating");
  const std::unique_ptr<Pattern> pattern = make_pattern(deployment.job.workload);
  std::map<std::pair<std::uint64_t, bool>, const std::string*> by_end;
  for (const auto& [agent, offer] : offers) {
    for (std::size_t index = 0; const LinkPlan& link : pattern->plan(offer.task).links)
      by_end[{link.id, link.listens}] = &offer.links.at(index++);
  }
  for (const auto& [agent, offer] : offers) {
    protocol::Addresses peers{.task = offer.task, .background = tasks.background};
    for (const LinkPlan& link : pattern->plan(offer.task).links) {
      const std::string& address = *by_end.at({link.id, !link.listens});
      peers.links.push_back(
          link.accepts ? address : reachable_address(address, deployment, link.peer, offer.task));
    }
    supervisor_.send(agent, peers);
  }
}

std::string Coordinator::reachable_address(const std::string& address, const Deployment& deployment,
                                           TaskId listener, TaskId caller) {
  using transport::net::Address;
  const std::size_t from = deployment.layout.location_of(caller).agent;
  const std::size_t to = deployment.layout.location_of(listener).agent;
  const auto port = [&] { return Address::unpack(boost::algorithm::unhex(address)).port(); };
  if (Tunnel* tunnel = supervisor_.agents().tunnel()) {
    // The background's listeners are numbered after the foreground's.
    const std::size_t number =
        deployment.job.workload.position_of(listener) +
        (deployment.job.is_background() ? deployment.beside->job.workload.tasks().size() : 0);
    return boost::algorithm::hex(
        Address::resolve(kLoopback.address, tunnel->open(from, to, number, port())).pack());
  }
  const auto outside = supervisor_.agents().public_address(to);
  if (!outside || from == to || !interfaces_[to].empty() ||
      !transport::find_traits(deployment.job.transport).can_tunnel)
    return address;
  return boost::algorithm::hex(Address::resolve(*outside, port()).pack());
}

std::map<std::size_t, protocol::Counted> Coordinator::count() {
  std::vector<std::size_t> due(supervisor_.size());
  for (std::size_t agent = 0; agent < due.size(); ++agent) {
    if (foreground_.tasks_under[agent] == 0) continue;
    due[agent] = 1;
    supervisor_.send(agent, protocol::Count{foreground_.nics_under[agent]});
  }
  std::map<std::size_t, protocol::Counted> counts;
  for (auto& [agent, counted] : supervisor_.gather<protocol::Counted>(due, "reading counters"))
    counts[agent] = std::move(counted);
  return counts;
}

Timing Coordinator::time_and_verify(const std::function<void()>& while_timing) {
  std::map<std::size_t, protocol::Counted> before = count();
  run_step(foreground_, "running", while_timing);
  const Clock::time_point ended = Clock::now();
  std::vector<AgentCounts> counts;
  for (auto& [agent, after] : count())
    counts.push_back({&agent_infos()[agent], std::move(before[agent]), std::move(after)});
  // Verification starts only now, or a task that finished early would take CPU time from the
  // others.
  std::vector<protocol::Report> reports = verify(foreground_);
  auto counters = counters_by_host(counts, reports);
  return {std::move(reports), std::move(counters), ended};
}

void Coordinator::run_step(const Launched& tasks, const char* activity,
                           const std::function<void()>& meanwhile) {
  // This delay lets the start order reach every thread. A thread that is late only lowers the rate.
  const std::chrono::nanoseconds notice =
      std::chrono::milliseconds(2) + std::chrono::microseconds(100 * tasks.most_threads);
  step(tasks, {.phase = Phase::Run, .start_ns = notice.count()}, activity, meanwhile);
}

void Coordinator::hear(const protocol::Message& notice) {
  if (const auto* sample = std::get_if<protocol::Sample>(&notice)) {
    if (on_sample_) on_sample_(*sample);
    return;
  }
  Launched& tasks = stopping_background_ ? background_ : foreground_;
  tasks.proposals.push_back(std::get<protocol::Proposal>(notice).last_round);
  if (tasks.proposals.size() == std::reduce(tasks.tasks_under.begin(), tasks.tasks_under.end()))
    order(tasks, {.phase = Phase::LastRound, .last_round = std::ranges::max(tasks.proposals)});
}

std::vector<protocol::Report> Coordinator::verify(const Launched& tasks) {
  order(tasks, {.phase = Phase::Verify});
  std::vector<protocol::Report> reports;
  for (auto& [agent, report] :
       supervisor_.gather<protocol::Report>(tasks.tasks_under, "verifying")) {
    report.record.host = agent_infos()[agent].host.name;
    reports.push_back(std::move(report));
  }
  std::ranges::sort(reports, {}, &protocol::Report::task);
  return reports;
}

void Coordinator::order(const Launched& tasks, protocol::Proceed next) {
  next.background = tasks.background;
  supervisor_.set_lockstep(tasks.lockstep);
  supervisor_.broadcast(next);
}

void Coordinator::step(const Launched& tasks, protocol::Proceed next, const char* activity,
                       const std::function<void()>& meanwhile) {
  order(tasks, next);
  supervisor_.gather<protocol::Done>(tasks.tasks_under, activity, meanwhile);
}

void Coordinator::end_tasks(bool background) {
  supervisor_.broadcast(protocol::Proceed{.phase = Phase::Exit, .background = background});
  supervisor_.gather_from_all<protocol::Idle>("exiting");
}

}  // namespace psbench::bench
