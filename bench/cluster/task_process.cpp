#include "psbench/bench/cluster/task_process.h"

#include <fmt/format.h>

#include <boost/algorithm/hex.hpp>
#include <future>
#include <set>

#include "psbench/bench/cluster/gpus.h"
#include "psbench/bench/system/ticker.h"
#include "psbench/transport/gpu/staging.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

using Waiters = std::deque<transport::Waiter>;

protocol::Message next_order(Channel& agent) {
  return agent.receive_by(transport::Clock::time_point::max()).value_or(protocol::Beat{});
}

std::vector<HostDevice> locate(const std::vector<transport::Device>& devices) {
  if (devices.empty()) return {};
  const Topology topology = Topology::here(true);
  std::vector<HostDevice> located;
  for (const transport::Device& device : devices)
    located.push_back({device.name, topology.cpus_near(device.pci_address)});
  return located;
}

class TaskProcess {
 public:
  TaskProcess(Channel& agent, protocol::Assignment assignment)
      : agent_(agent), assignment_(std::move(assignment)), id_(assignment_.task) {
    for (std::uint32_t i = 0; i < job().workload.links_of(id_.role); ++i) {
      waiters_.emplace_back(assignment_.may_spin);
    }
    // Tells the agent that this process is alive, and whether its links are getting anywhere.
    heartbeat_.emplace(protocol::kBeatInterval, [this] {
      protocol::Beat beat;
      for (const transport::Waiter& waiter : waiters_) beat.progress += waiter.progress();
      agent_.send(beat);
    });
  }

  void probe() {
    protocol::Probed answer{.task = id_};
    try {
      const transport::Transport& chosen = transport::find_transport(job().transport);
      std::vector<transport::Device> gpus;
      if (job().on_gpu) {
        gpus = select_gpus(job().gpus);
        gpu_ = transport::find_gpu_driver().open(gpus.front().name, false);
      }
      transport::Settings tried = settings(chosen);
      if (chosen.describe().memory == transport::MemorySupport::Host) tried.gpu = nullptr;
      const transport::Probe found = chosen.probe(tried);
      answer.facts = found.facts;
      answer.devices = {locate(found.devices), locate(gpus)};
    } catch (const transport::Unavailable& error) {
      answer.unavailable = error.what();
    }
    agent_.send(answer);
    await(protocol::Phase::Exit);
  }

  void run() {
    // First, so that the threads which libraries start stay on this task's CPUs.
    if (pinned()) topology_.bind_thread(assignment_.placement.cpus);
    const transport::Transport& chosen = transport::find_transport(job().transport);
    if (job().on_gpu)
      gpu_ = transport::find_gpu_driver().open(assignment_.gpu, assignment_.may_spin);
    const transport::Settings in_force = settings(chosen);
    endpoint_ = transport::open_endpoint(chosen, in_force);
    kernels_ = make_kernels(gpu_.get());
    task_.emplace(job().workload, id_, *endpoint_, *kernels_, waiters_);
    bind_threads(*task_);
    if (gpu_) task_->on_each_thread([this](std::uint32_t) { gpu_->attach_thread(); });

    task_->connect_and_warm_up(trade_addresses(task_->prepare()));
    agent_.send(protocol::Done{id_});
    const std::chrono::nanoseconds start(await(protocol::Phase::Run).start_ns);
    task_->run(transport::Clock::time_point(start));
    agent_.send(protocol::Done{id_});
    await(protocol::Phase::Verify);
    task_->verify();
    agent_.send(report(*task_, in_force));
    await(protocol::Phase::Disconnect);
    task_->disconnect();
    agent_.send(protocol::Done{id_});
    await(protocol::Phase::Exit);
  }

  [[nodiscard]] protocol::Blame blame_for(const std::exception& error) const {
    if (dynamic_cast<const transport::PeerLost*>(&error) != nullptr)
      return protocol::Blame::LostPeer;
    const bool in_transport = dynamic_cast<const transport::Error*>(&error) != nullptr;
    return in_transport && has_peers_ ? protocol::Blame::Unclear : protocol::Blame::Cause;
  }

 private:
  [[nodiscard]] const Job& job() const { return assignment_.job; }
  [[nodiscard]] bool pinned() const { return !assignment_.placement.cpus.empty(); }

  [[nodiscard]] transport::Settings settings(const transport::Transport& chosen) const {
    const DataNetwork& network = assignment_.network;
    return {.options = transport::Options(chosen.describe().options, job().options),
            .token = assignment_.token,
            .host = network.address,
            .interface = network.interface,
            .interface_chosen = network.interface_chosen,
            .one_host = network.one_host,
            .port = id_.role == Role::Server ? assignment_.port : std::uint16_t{0},
            .device = assignment_.nic,
            .gpu = gpu_.get(),
            .may_spin = assignment_.may_spin};
  }

  protocol::Proceed await(protocol::Phase phase) {
    protocol::Message message = next_order(agent_);
    const auto& order = protocol::as<protocol::Proceed>(message);
    if (order.phase != phase) throw protocol::ChannelError("the steps came out of order");
    return order;
  }

  void bind_threads(Task& task) {
    if (!pinned()) return;
    task.on_each_thread([this](std::uint32_t thread) {
      topology_.bind_thread({assignment_.placement.cpus.at(thread)});
      if (!topology_.bind_memory(assignment_.placement.nodes.at(thread))) memory_bound_ = false;
    });
  }

  std::vector<std::string> trade_addresses(std::vector<std::string> addresses) {
    for (std::string& address : addresses) address = boost::algorithm::hex(address);
    agent_.send(protocol::Addresses{id_, addresses});
    protocol::Message reply = next_order(agent_);
    has_peers_ = true;
    addresses = protocol::as<protocol::Addresses>(reply).links;
    for (std::string& address : addresses) address = boost::algorithm::unhex(address);
    return addresses;
  }

  void read_binding_back(Task& task, results::Task& record) {
    std::vector<std::vector<int>> bindings(waiters_.size());
    task.on_each_thread(
        [&](std::uint32_t thread) { bindings[thread] = topology_.thread_binding(); });
    std::set<int> cpus;
    for (const auto& binding : bindings) {
      cpus.insert(binding.begin(), binding.end());
      record.thread_cpus.push_back(binding.size() == 1 ? binding.front() : -1);
    }
    std::set<int> nodes;
    for (const transport::Region* region : task.regions()) {
      if (region->kind() != transport::MemoryKind::Host) continue;
      for (const int node : topology_.nodes_holding(region->bytes())) nodes.insert(node);
    }
    record.cpus.assign(cpus.begin(), cpus.end());
    record.memory_nodes.assign(nodes.begin(), nodes.end());
  }

  protocol::Report report(Task& task, const transport::Settings& in_force) {
    std::uint64_t shared = 0;
    for (const transport::Region* region : task.regions()) {
      if (region->shared()) shared += region->bytes().size();
    }
    protocol::Report report{.task = id_,
                            .measurement = task.measurement(),
                            .memory = measure_process_memory(shared),
                            .notes = assignment_.notes};
    results::Task& record = report.record;
    read_binding_back(task, record);
    if (in_force.port != 0) record.port = in_force.port;
    record.huge_page_bytes = report.memory.huge_pages;
    record.in_force = task.facts();
    if (gpu_) {
      for (const auto& [key, value] : gpu_->facts()) record.in_force[key] = value;
    }
    for (const auto& [key, value] : in_force.options.values()) {
      if (value != "auto") record.in_force.emplace(key, value);
    }
    record.in_force["kernels"] = kernels_->name();
    record.in_force["wait"] = assignment_.may_spin ? "spin" : "block";
    record.in_force["memory_policy"] = pinned() && memory_bound_ ? "bound" : "first-touch";
    return report;
  }

  Channel& agent_;
  protocol::Assignment assignment_;
  TaskId id_;
  Waiters waiters_;
  std::optional<Ticker> heartbeat_;
  Topology topology_ = Topology::here();
  std::atomic<bool> memory_bound_ = true;
  bool has_peers_ = false;
  std::unique_ptr<transport::Gpu> gpu_;
  std::unique_ptr<transport::Endpoint> endpoint_;
  std::unique_ptr<kernels::Kernels> kernels_;
  std::optional<Task> task_;
};

}  // namespace

void run_task_process(Channel& agent) {
  protocol::Message first = next_order(agent);
  const auto& assignment = protocol::as<protocol::Assignment>(first);
  TaskProcess process(agent, assignment);
  try {
    if (assignment.probe) {
      process.probe();
    } else {
      process.run();
    }
  } catch (const std::exception& error) {
    agent.send(
        protocol::Failed{.reason = fmt::format("{}: {}", assignment.task.name(), error.what()),
                         .blame = process.blame_for(error)});
    // Stays until the agent kills it: leaving would give its peers failures of their own.
    for (;;) next_order(agent);
  }
}

}  // namespace psbench::bench
