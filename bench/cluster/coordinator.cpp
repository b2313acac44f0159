#include "psbench/bench/cluster/coordinator.h"

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <map>
#include <set>

#include "psbench/bench/cluster/data_network.h"
#include "psbench/transport/net/socket.h"

namespace psbench::bench {

using protocol::Phase;

Coordinator::Coordinator(std::unique_ptr<Agents> agents, double timeout_seconds,
                         const std::string& interface)
    : fleet_(std::move(agents), timeout_seconds),
      data_addresses_(fleet_.agents().tunnel() != nullptr
                          ? std::vector(fleet_.size(), kLoopback)
                          : choose_data_addresses(fleet_.sites(), interface)),
      interface_chosen_(!interface.empty()) {}

DataNetwork Coordinator::network_of(std::size_t agent, bool one_host) const {
  return {data_addresses_[agent].address, data_addresses_[agent].name, interface_chosen_, one_host};
}

std::vector<protocol::Probed> Coordinator::probe(const Job& job, bool one_host) {
  for (std::size_t agent = 0; agent < fleet_.size(); ++agent) {
    fleet_.send(agent, protocol::Launch{.job = job,
                                        .postings = {Posting{}},
                                        .probe = true,
                                        .network = network_of(agent, one_host)});
  }
  std::vector<protocol::Probed> answers(fleet_.size());
  for (auto& [agent, answer] : fleet_.gather<protocol::Probed>(
           std::vector<std::size_t>(fleet_.size(), 1), "probing the transport")) {
    answers[agent] = std::move(answer);
  }
  end_tasks();
  return answers;
}

std::vector<protocol::Report> Coordinator::run(const Deployment& deployment) {
  start(deployment);
  std::vector<protocol::Report> reports = time_and_verify();
  finish();
  return reports;
}

void Coordinator::start(const Deployment& deployment) {
  launch(deployment);
  trade_addresses(deployment.job.workload, deployment.layout);
  fleet_.gather<protocol::Done>(tasks_under_, "connecting and warming up");
}

void Coordinator::rewind(std::uint64_t iters) {
  step({.phase = Phase::Rewind, .iters = iters}, "refilling the tensors");
}

void Coordinator::finish() {
  // Every task lets go of its peers' memory before any frees its own.
  step({.phase = Phase::Disconnect}, "disconnecting");
  end_tasks();
}

std::optional<std::string> Coordinator::abandon(const RunFailure& failure) {
  if (!fleet_.whole()) return failure.what();
  try {
    fleet_.halt({});
  } catch (const RunFailure& loss) {
    return loss.what();
  }
  return std::nullopt;
}

void Coordinator::launch(const Deployment& deployment) {
  const auto& [job, layout, probed] = deployment;
  // Agents in containers or MPI ranks may have the same CPUs, which they must share out alike.
  const auto cpus_of = [&](std::size_t agent) {
    return std::pair(sites()[agent].where.machine, sites()[agent].host.cpus);
  };
  std::map<decltype(cpus_of(0)), std::vector<TaskId>> neighbours;
  std::map<std::string, std::uint64_t> threads;
  std::set<std::string> hosts;
  tasks_under_.assign(fleet_.size(), 0);
  most_threads_ = 0;
  for (const TaskId task : job.tasks()) {
    const std::size_t agent = layout.seat_of(task).agent;
    ++tasks_under_[agent];
    neighbours[cpus_of(agent)].push_back(task);
    hosts.insert(sites()[agent].where.host);
    most_threads_ = std::max(
        most_threads_, threads[sites()[agent].where.machine] += job.workload.links_of(task.role));
  }
  for (std::size_t agent = 0; agent < fleet_.size(); ++agent) {
    if (tasks_under_[agent] == 0) continue;
    protocol::Launch request{.job = job,
                             .devices = probed[agent].devices,
                             .network = network_of(agent, hosts.size() == 1)};
    for (const TaskId task : neighbours[cpus_of(agent)]) {
      const Seat& seat = layout.seat_of(task);
      request.postings.push_back({task, seat.port, seat.gpu, seat.agent == agent});
    }
    fleet_.send(agent, request);
  }
}

void Coordinator::trade_addresses(const Workload& workload, const Layout& layout) {
  const auto offers = fleet_.gather<protocol::Addresses>(tasks_under_, "allocating");
  std::map<TaskId, const protocol::Addresses*> by_task;
  for (const auto& [agent, offer] : offers) by_task[offer.task] = &offer;
  for (const auto& [agent, offer] : offers) {
    const Role other = offer.task.role == Role::Server ? Role::Worker : Role::Server;
    const bool tunnelled = other == Role::Server && fleet_.agents().tunnel() != nullptr;
    protocol::Addresses peers{.task = offer.task};
    for (std::uint32_t index = 0; index < offer.links.size(); ++index) {
      const TaskId peer{other, workload.peer_of(index)};
      const std::string& address =
          by_task.at(peer)->links.at(workload.link_to(offer.task.index, workload.stream_of(index)));
      peers.links.push_back(tunnelled ? through_tunnel(address, layout, peer, offer.task)
                                      : address);
    }
    fleet_.send(agent, peers);
  }
}

std::string Coordinator::through_tunnel(const std::string& address, const Layout& layout,
                                        TaskId server, TaskId worker) {
  using transport::net::Address;
  const std::uint16_t entrance = fleet_.agents().tunnel()->open(
      layout.seat_of(worker).agent, layout.seat_of(server).agent, server.index,
      Address::unpack(boost::algorithm::unhex(address)).port());
  return boost::algorithm::hex(Address::resolve(kLoopback.address, entrance).pack());
}

std::vector<protocol::Report> Coordinator::time_and_verify(
    const std::function<void()>& while_timing) {
  // Time for every thread to hear of the start. One that hears late only lowers the rate.
  const std::chrono::nanoseconds notice =
      std::chrono::milliseconds(2) + std::chrono::microseconds(100 * most_threads_);
  step({.phase = Phase::Run, .start_ns = notice.count()}, "running", while_timing);
  // Only now, or a task that finished early would take CPU time from those still being timed.
  fleet_.broadcast(protocol::Proceed{.phase = Phase::Verify});
  std::vector<protocol::Report> reports;
  for (auto& [agent, report] : fleet_.gather<protocol::Report>(tasks_under_, "verifying")) {
    report.record.host = sites()[agent].host.name;
    reports.push_back(std::move(report));
  }
  std::sort(reports.begin(), reports.end(),
            [](const auto& a, const auto& b) { return a.task < b.task; });
  return reports;
}

void Coordinator::step(protocol::Proceed order, const char* activity,
                       const std::function<void()>& meanwhile) {
  fleet_.broadcast(order);
  fleet_.gather<protocol::Done>(tasks_under_, activity, meanwhile);
}

void Coordinator::end_tasks() {
  fleet_.broadcast(protocol::Proceed{.phase = Phase::Exit});
  fleet_.gather<protocol::Idle>(std::vector<std::size_t>(fleet_.size(), 1), "exiting");
}

}  // namespace psbench::bench
