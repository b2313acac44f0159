#include "psbench/bench/cluster/task_process.h"

#include <fmt/format.h>

#include <boost/algorithm/hex.hpp>
#include <filesystem>
#include <set>

#include "psbench/bench/cluster/gpus.h"
#include "psbench/bench/cluster/orders.h"
#include "psbench/bench/error.h"
#include "psbench/bench/system/ticker.h"
#include "psbench/transport/gpu/staging.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

using Waiters = std::deque<transport::Waiter>;

std::uint64_t count_descriptors() {
  std::error_code unreadable;
  const std::filesystem::directory_iterator listing("/proc/self/fd", unreadable);
  return std::distance(begin(listing), end(listing));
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
  TaskProcess(Channel& agent, Orders& orders, const Topology& topology,
              protocol::Assignment assignment)
      : agent_(agent),
        orders_(orders),
        topology_(topology),
        assignment_(std::move(assignment)),
        id_(assignment_.task) {
    for (std::uint32_t i = 0; i < job().workload.links_of(id_.role); ++i) {
      waiters_.emplace_back(assignment_.may_spin);
    }
    // Tells the agent that this process is alive, and whether its links are getting anywhere.
    heartbeat_.emplace(protocol::kBeatInterval, [this] {
      protocol::Beat beat;
      for (const transport::Waiter& waiter : waiters_) beat.progress += waiter.progress();
      agent_.send(beat);
      if (!orders_.halt_pending()) return;
      for (transport::Waiter& waiter : waiters_) waiter.cancel();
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
    orders_.expect<protocol::Proceed>();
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
    for (;;) {
      const auto order = orders_.expect<protocol::Proceed>();
      if (order.phase == protocol::Phase::Exit) return;
      if (order.phase == protocol::Phase::Verify) {
        task_->verify();
        agent_.send(report(*task_, in_force));
        continue;
      }
      if (order.phase == protocol::Phase::Run)
        task_->run(transport::Clock::time_point(std::chrono::nanoseconds(order.start_ns)));
      if (order.phase == protocol::Phase::Rewind) task_->rewind(order.iters);
      if (order.phase == protocol::Phase::Disconnect) disconnect();
      agent_.send(protocol::Done{id_});
    }
  }

  void disconnect() {
    if (task_) task_->disconnect();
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
    addresses = orders_.expect<protocol::Addresses>().links;
    has_peers_ = true;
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
                            .notes = assignment_.notes,
                            .pid = ::getpid(),
                            .descriptors = count_descriptors()};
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
    if (const auto key = transport::streams_key(job().transport);
        in_force.options.values().contains(key))
      record.in_force[key] = std::to_string(job().workload.streams);
    record.in_force["kernels"] = kernels_->name();
    record.in_force["wait"] = assignment_.may_spin ? "spin" : "block";
    record.in_force["memory_policy"] = pinned() && memory_bound_ ? "bound" : "first-touch";
    return report;
  }

  Channel& agent_;
  Orders& orders_;
  const Topology& topology_;
  protocol::Assignment assignment_;
  TaskId id_;
  Waiters waiters_;
  std::optional<Ticker> heartbeat_;

  std::atomic<bool> memory_bound_ = true;
  bool has_peers_ = false;
  std::unique_ptr<transport::Gpu> gpu_;
  std::unique_ptr<transport::Endpoint> endpoint_;
  std::unique_ptr<kernels::Kernels> kernels_;
  std::optional<Task> task_;
};

}  // namespace

void run_task_process(Channel& agent) {
  Orders orders(agent);
  const Topology topology = Topology::here();  // Before this thread is bound to a part of it.
  for (protocol::Message next = orders.next();;) {
    const auto assignment = protocol::as<protocol::Assignment>(next);
    TaskProcess process(agent, orders, topology, assignment);
    try {
      return assignment.probe ? process.probe() : process.run();
    } catch (const Orders::HaltOrdered&) {
      next = protocol::Halt{};
    } catch (const std::exception& error) {
      agent.send(
          protocol::Failed{.reason = fmt::format("{}: {}", assignment.task.name(), error.what()),
                           .blame = process.blame_for(error),
                           .spoilt = dynamic_cast<const VerificationError*>(&error) != nullptr});
    }
    // Closing the links any sooner would give the peers failures of their own.
    while (!std::holds_alternative<protocol::Halt>(next)) next = orders.next();
    // The memory stays until the next assignment, by when no peer is reading it.
    for (; std::holds_alternative<protocol::Halt>(next); next = orders.next()) {
      process.disconnect();
      agent.send(protocol::Halted{});
    }
  }
}

}  // namespace psbench::bench
