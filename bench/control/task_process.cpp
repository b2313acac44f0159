#include "psbench/bench/control/task_process.h"

#include <fmt/format.h>

#include <boost/algorithm/hex.hpp>
#include <filesystem>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/bench/control/add_trial.h"
#include "psbench/bench/control/command_queue.h"
#include "psbench/bench/control/run_monitor.h"
#include "psbench/bench/control/task_counters.h"
#include "psbench/bench/control/task_heartbeat.h"
#include "psbench/bench/engine/task.h"
#include "psbench/bench/machine/gpus.h"
#include "psbench/bench/machine/libraries.h"
#include "psbench/bench/machine/nics.h"
#include "psbench/transport/gpu/staging.h"
#include "psbench/transport/net/route.h"
#include "psbench/transport/rdma_ports.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

using Waiters = std::deque<transport::Waiter>;

// A module that has no code for this GPU fails only when a kernel is launched.
void try_kernels(const transport::Gpu& gpu) {
  try {
    make_kernels(&gpu);
  } catch (const std::runtime_error& error) {
    throw transport::Unavailable(error.what());
  }
}

class TaskProcess {
 public:
  TaskProcess(Channel& agent, CommandQueue& commands, const Topology& topology,
              const LoadedLibraries& libraries, protocol::Assignment assignment)
      : agent_(agent),
        commands_(commands),
        topology_(topology),
        libraries_(libraries),
        assignment_(std::move(assignment)),
        id_(assignment_.task) {
    const std::size_t links = make_pattern(job().workload)->plan(id_).links.size();
    while (waiters_.size() < links) waiters_.emplace_back(assignment_.may_spin);
    heartbeat_ = std::make_unique<TaskHeartbeat>(agent_, commands_, waiters_);
  }

  void probe() {
    if (const auto& trial = assignment_.add_trial) {
      agent_.send(
          protocol::Probed{.add_mb_per_s = run_add_trial(*trial, job().workload.dtype, topology_)});
    } else {
      try_transport();
    }
    commands_.expect<protocol::Proceed>();
  }

  void try_transport() {
    protocol::Probed answer;
    try {
      const transport::Transport& chosen = transport::find_transport(job().transport);
      std::vector<transport::Device> gpus;
      if (job().on_gpu) {
        gpus = select_gpus(job().gpus);
        gpu_ = transport::find_gpu_driver().open(gpus.front().name, false);
        try_kernels(*gpu_);
      }
      transport::Settings tried = settings(chosen);
      if (chosen.describe().memory == transport::MemorySupport::Host) tried.gpu = nullptr;
      const transport::Probe found = chosen.probe(tried);
      answer.facts = found.facts;
      answer.dev_shm_bytes = found.dev_shm_bytes;
      std::error_code absent;
      answer.dev_shm_free_bytes = std::filesystem::space("/dev/shm", absent).available;
      // A library that was given RDMA ports by name sends nothing through the interface.
      const bool may_bypass = !transport::find_traits(job().transport).nic_option.empty() &&
                              !transport::active_rdma_ports().empty();
      answer.devices =
          locate_devices(found.devices, gpus, tried.one_host || may_bypass ? "" : tried.interface);
    } catch (const transport::Unavailable& error) {
      answer.unavailable = error.what();
    }
    agent_.send(answer);
  }

  void run() {
    // Bind first, so that the threads which libraries start inherit this task's CPUs.
    if (pinned()) topology_.bind_thread(assignment_.binding.cpus);
    const transport::Transport& chosen = transport::find_transport(job().transport);
    if (job().on_gpu)
      gpu_ = transport::find_gpu_driver().open(assignment_.devices.gpu.name, assignment_.may_spin);
    transport::Settings in_force = settings(chosen);
    for (const HostDevice& nic : assignment_.devices.nics) {
      if (assignment_.devices.drives_nic) in_force.device = nic.name;
      endpoints_.push_back(transport::open_endpoint(chosen, in_force));
    }
    kernels_ = make_kernels(gpu_.get());
    if (transport::find_traits(job().transport).cooperative != job().cooperative) {
      throw std::runtime_error(fmt::format(
          "its {} module is not the coordinator's; use one build on every host, as --copy does",
          job().transport));
    }
    Task& task = task_.emplace(job().workload, id_,
                               TaskResources{.endpoints = endpoints_,
                                             .kernels = *kernels_,
                                             .waiters = waiters_,
                                             .threads = assignment_.binding.threads,
                                             .cooperative = job().cooperative,
                                             .on_gpu = job().on_gpu});
    bind_threads(task);
    if (assignment_.crowded)
      task.on_each_thread([this](std::uint32_t) { batch_scheduled_ = stop_preempting_others(); });
    if (gpu_) task.on_each_thread([this](std::uint32_t) { gpu_->attach_thread(); });

    const std::vector<std::string> addresses = task.prepare();
    own_shared_ = shared_mappings();  // Read these before any peer's memory is mapped.
    task.connect_and_warm_up(trade_addresses(addresses));
    TaskCounters counters(task);
    // Count pauses from before the order to run arrives, since that order fixes the start time.
    std::uint64_t pauses = heartbeat_->pauses();
    agent_.send(protocol::Done{nics_in_use(task.facts(), assignment_.network)});
    for (;;) {
      const auto order = commands_.expect<protocol::Proceed>();
      if (order.phase == protocol::Phase::Exit) return;
      if (order.phase == protocol::Phase::Stop) continue;  // A peer's last round came first.
      if (order.phase == protocol::Phase::Verify) {
        TaskCounters::Counted counted = counters.counted();
        task.verify();
        agent_.send(report(task, in_force, std::move(counted)));
        continue;
      }
      if (order.phase == protocol::Phase::Run) {
        run_timed_part(task, counters, Clock::time_point(std::chrono::nanoseconds(order.start_ns)));
        paused_ = heartbeat_->pauses() != pauses;
      }
      if (order.phase == protocol::Phase::Rewind) {
        task.rewind(order.iters);
        counters = TaskCounters(task);
      }
      if (order.phase == protocol::Phase::Disconnect) disconnect();
      pauses = heartbeat_->pauses();
      agent_.send(protocol::Done{});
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
  [[nodiscard]] bool pinned() const { return !assignment_.binding.cpus.empty(); }

  [[nodiscard]] transport::Settings settings(const transport::Transport& chosen) const {
    const DataNetwork& network = assignment_.network;
    return {.options = transport::Options(chosen.describe().options, job().options),
            .token = assignment_.token,
            .host = network.address,
            .interface = network.interface,
            .interface_chosen = network.interface_chosen,
            .one_host = network.one_host,
            .port = assignment_.port,
            .gpu = gpu_.get(),
            .may_spin = assignment_.may_spin,
            .cache_bytes = topology_.cache_bytes_per_core(),
            .shares_dev_shm = network.sharing.dev_shm,
            .reaches_peer_processes = network.sharing.processes};
  }

  // Background traffic says Done twice: when it starts, and when it has stopped.
  void run_timed_part(Task& task, TaskCounters& counters, Clock::time_point ordered) {
    const Clock::time_point start = task.agree_on_start(ordered);
    if (job().is_background()) agent_.send(protocol::Done{});
    RunMonitor monitor(job(), id_, task, counters, agent_, commands_, start);
    task.run(start);
    monitor.finish();
  }

  void bind_threads(Task& task) {
    if (!pinned()) return;
    task.on_each_thread([this](std::uint32_t thread) {
      topology_.bind_thread({assignment_.binding.cpus.at(thread)});
      if (!topology_.bind_memory(assignment_.binding.nodes.at(thread))) memory_bound_ = false;
    });
  }

  std::vector<std::string> trade_addresses(std::vector<std::string> addresses) {
    for (std::string& address : addresses) address = boost::algorithm::hex(address);
    agent_.send(protocol::Addresses{id_, addresses});
    addresses = commands_.expect<protocol::Addresses>().links;
    has_peers_ = true;
    for (std::string& address : addresses) address = boost::algorithm::unhex(address);
    return addresses;
  }

  void read_binding_back(Task& task, results::TaskRecord& record) {
    std::vector<std::vector<int>> bindings(assignment_.binding.threads);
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

  // A library may use a different NIC from the one that it was given, or none.
  void read_devices_back(protocol::Report& report) const {
    const TaskDevices& given = assignment_.devices;
    results::TaskRecord& record = report.record;
    std::set<std::string> names;
    for (const HostDevice& nic : given.nics) names.insert(nic.name);
    const bool as_given =
        names == names_in(record.in_force,
                          given.drives_nic ? transport::kRdmaPortsFact : transport::kInterfaceFact);
    if (as_given) {
      given.describe_nics(record);
      if (given.drives_nic) report.nics = given.nics;
    } else if (record.in_force.contains(transport::kRdmaPortsFact)) {
      record.nic = record.in_force.at(transport::kRdmaPortsFact);
    }
    if (!gpu_) return;
    record.gpu = given.gpu.name;
    record.gpu_pci = transport::lower_case(gpu_->facts().at(transport::kGpuPciFact));
  }

  protocol::Report report(Task& task, const transport::Settings& in_force,
                          TaskCounters::Counted counted) {
    protocol::Report report{.task = id_,
                            .measurement = task.measurement(),
                            .memory = measure_process_memory(own_shared_),
                            .notes = assignment_.notes,
                            .pid = ::getpid(),
                            .descriptors = heartbeat_->count_descriptors(),
                            .paused = paused_,
                            .counters = std::move(counted.totals),
                            .connections = std::move(counted.connections)};
    results::TaskRecord& record = report.record;
    read_binding_back(task, record);
    if (in_force.port != 0 && task.listens()) record.port = in_force.port;
    record.links = waiters_.size();
    record.huge_page_bytes = report.memory.huge_pages;
    record.libraries = libraries_.list();
    record.in_force = task.facts();
    read_devices_back(report);
    record.in_force.erase(transport::kRdmaPortsFact);  // The counters' keys name them.
    if (auto note = record.in_force.extract(transport::kNoteFact))
      report.notes.push_back(std::move(note.mapped()));
    if (const auto used = record.in_force.find(transport::kInterfaceFact);
        used != record.in_force.end() && used->second != in_force.interface &&
        !transport::net::only_holds_addresses(in_force.interface)) {
      report.notes.push_back(fmt::format(
          "data left by {}, and not only by {}, which has the host's address; see --interface",
          used->second, in_force.interface));
    }
    if (gpu_) {
      for (const auto& [key, value] : gpu_->facts()) record.in_force[key] = value;
    }
    for (const auto& [key, value] : in_force.options.values()) {
      if (value != "auto") record.in_force.emplace(key, value);
    }
    if (const auto key = transport::streams_key(job().transport);
        in_force.options.values().contains(key))
      record.in_force[key] = std::to_string(job().workload.streams);
    if (job().workload.in_flight > 1)
      record.in_force["in_flight"] = std::to_string(job().workload.in_flight);
    record.in_force["kernels"] = kernels_->name();
    record.in_force["wait"] = assignment_.may_spin ? "spin" : "block";
    if (batch_scheduled_) record.in_force["scheduling_policy"] = "batch";
    record.in_force["memory_policy"] = pinned() && memory_bound_ ? "bound" : "first-touch";
    return report;
  }

  std::atomic<bool> batch_scheduled_ = false;
  Channel& agent_;
  CommandQueue& commands_;
  const Topology& topology_;
  const LoadedLibraries& libraries_;
  protocol::Assignment assignment_;
  TaskId id_;
  Waiters waiters_;
  std::unique_ptr<TaskHeartbeat> heartbeat_;

  std::atomic<bool> memory_bound_ = true;
  bool has_peers_ = false;
  bool paused_ = false;
  std::vector<std::span<std::byte>> own_shared_;
  std::unique_ptr<transport::Gpu> gpu_;
  std::vector<std::unique_ptr<transport::Endpoint>> endpoints_;
  std::unique_ptr<kernels::Kernels> kernels_;
  std::optional<Task> task_;
};

}  // namespace

void run_task_process(Channel& agent) {
  CommandQueue commands(agent);
  // Read it before this thread is bound to a subset of the CPUs.
  const Topology topology = Topology::here();
  const LoadedLibraries libraries;
  for (protocol::Message next = commands.next();;) {
    const auto assignment = protocol::as<protocol::Assignment>(next);
    TaskProcess process(agent, commands, topology, libraries, assignment);
    try {
      return assignment.probe ? process.probe() : process.run();
    } catch (const CommandQueue::HaltRequested&) {
      next = protocol::Halt{};
    } catch (const std::exception& error) {
      agent.send(
          protocol::Failed{.reason = fmt::format("{}: {}", assignment.task.name(), error.what()),
                           .blame = process.blame_for(error),
                           .corrupt = dynamic_cast<const VerificationError*>(&error) != nullptr});
    }
    // Wait for Halt, since closing the links any sooner would make the peers fail too.
    while (!std::holds_alternative<protocol::Halt>(next)) next = commands.next();
    // The memory stays mapped until the next assignment, when no peer can still be reading it.
    for (; std::holds_alternative<protocol::Halt>(next); next = commands.next()) {
      process.disconnect();
      agent.send(protocol::Halted{});
    }
  }
}

}  // namespace psbench::bench
