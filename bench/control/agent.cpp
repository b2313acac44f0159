#include "psbench/bench/control/agent.h"

#include <fmt/format.h>

#include <csignal>
#include <map>
#include <sstream>
#include <utility>

#include <unistd.h>
#include "psbench/bench/control/child_process.h"
#include "psbench/bench/control/guest_orders.h"
#include "psbench/bench/machine/host.h"
#include "psbench/bench/machine/limits.h"
#include "psbench/bench/machine/nics.h"
#include "psbench/bench/system/pauses.h"
#include "psbench/bench/system/secret.h"
#include "psbench/bench/system/time.h"
#include "psbench/transport/rdma_ports.h"

namespace psbench::bench {
namespace {

// SSH_CONNECTION holds the client's address and port, and then the server's.
std::string address_that_ssh_reached() {
  const char* connection = std::getenv("SSH_CONNECTION");
  std::string client;
  std::string port;
  std::string own;
  std::istringstream(connection != nullptr ? connection : "") >> client >> port >> own;
  return canonical_address(own).value_or("");
}

protocol::Welcome welcome_from(const Topology& topology, const OwnMark& mark) {
  const HostIdentity here = HostIdentity::here();
  protocol::Welcome welcome{
      .psbench = psbench_version(),
      .host = describe_host(topology),
      .where = here,
      .reached_at = address_that_ssh_reached(),
      .memory_pools = memory_pools(),
      .machine_cpus = static_cast<std::uint32_t>(::sysconf(_SC_NPROCESSORS_ONLN)),
      .nics = describe_nics(here.interfaces),
      .mark = mark.describe()};
  if (const char* node = std::getenv("SLURMD_NODENAME")) welcome.scheduler_name = node;
  for (const transport::SysfsPort& port : transport::active_rdma_ports()) {
    welcome.rdma_ports.push_back(port.name());
    if (!port.can_be_opened()) welcome.inaccessible_rdma_ports.push_back(port.name());
  }
  return welcome;
}

// Places this job's tasks. The foreground gets the first choice of CPUs, whichever job asks.
PinPlan pin_tasks(const protocol::Launch& request, const std::vector<Cpu>& cpus) {
  const Job& job = request.job;
  const std::optional<double> quota = cpu_quota();
  if (!request.beside) return job.plan(request.local_tasks, cpus, quota);
  const Job& other = request.beside->job;
  std::vector<CpuDemand> demands = other.cpu_demands(request.beside->local_tasks, cpus, quota);
  const auto before = static_cast<std::ptrdiff_t>(job.is_background() ? demands.size() : 0);
  const std::vector<CpuDemand> own = job.cpu_demands(request.local_tasks, cpus, quota);
  demands.insert(demands.begin() + before, own.begin(), own.end());
  PinPlan plan = plan_pinning(cpus, demands, (job.is_background() ? other : job).pin, quota);
  plan.tasks.erase(plan.tasks.begin(), plan.tasks.begin() + before);
  return plan;
}

class Agent {
 public:
  Agent(Channel& coordinator, const protocol::Hello& hello, Trust trust)
      : coordinator_(coordinator), hello_(hello), trust_(trust) {
    coordinator_.send(welcome_from(topology_, mark_));
  }

  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  ~Agent() { kill_tasks(); }

  /// Returns if the coordinator falls silent.
  void serve() {
    Clock::time_point last_heard = Clock::now();
    while (hello_.patience_seconds == 0 ||
           pauses_.seconds_since(last_heard) < hello_.patience_seconds) {
      std::vector<Channel*> channels{&coordinator_};
      for (auto& [id, task] : tasks_) channels.push_back(&task.process.channel());
      Channel::wait_any(channels, protocol::kHeartbeatInterval);
      if (pauses_.look()) {  // The peers may have been paused too, so restart their timeouts.
        last_heard = Clock::now();
        for (auto& [id, task] : tasks_) task.last_heard = last_heard;
      }

      while (auto message = coordinator_.try_receive()) {
        if (const auto refusal =
                trust_ == Trust::Guest ? refusal_for_guest(*message) : std::nullopt) {
          coordinator_.send(protocol::Failed{*refusal});
        } else {
          std::visit([this](const auto& order) { handle(order); }, *message);
        }
        last_heard = Clock::now();
      }
      std::erase_if(tasks_,
                    [this](auto& task) { return !poll_task(task.first, tasks_.at(task.first)); });
      if (exiting_ &&
          std::ranges::none_of(tasks_, [this](auto& task) { return is_ordered(task.first); })) {
        exiting_ = false;
        coordinator_.send(protocol::Idle{});
      }
      beat();
    }
  }

 private:
  struct TaskKey {
    bool background = false;
    TaskId id;

    auto operator<=>(const TaskKey&) const = default;
  };

  struct RunningTask {
    explicit RunningTask(TaskKey key)
        : process({"task", (key.background ? "background-" : "") + key.id.name()}) {}

    ChildProcess process;
    Clock::time_point last_heard = Clock::now();
    std::uint64_t progress = 0;
  };

  // The coordinator waits for the job that it gave its last order to. Only that job's progress
  // counts, or the other's would hide a stall.
  [[nodiscard]] bool is_ordered(TaskKey key) const { return key.background == background_ordered_; }

  template <class Other>
  void handle(const Other& /*order*/) {
    throw protocol::ChannelError("the agent received an unexpected control message");
  }

  void handle(const protocol::Heartbeat& /*order*/) {}

  void handle(const protocol::Launch& request) {
    try {
      launch(request);
    } catch (const std::exception& error) {
      coordinator_.send(protocol::Failed{fmt::format("cannot start the tasks: {}", error.what())});
    }
  }

  void handle(const protocol::TryNeighbour& request) {
    coordinator_.send(protocol::TriedNeighbour{try_neighbour(request.mark)});
  }

  void handle(const protocol::Addresses& peers) {
    const TaskKey key{peers.background, peers.task};
    if (tasks_.contains(key)) tasks_.at(key).process.channel().send(peers);
  }

  void handle(protocol::Proceed order) {
    exiting_ = order.phase == protocol::Phase::Exit;
    order.start_ns += std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
    background_ordered_ = order.background;
    for (auto& [key, task] : tasks_) {
      if (is_ordered(key)) task.process.channel().send(order);
    }
  }

  void handle(const protocol::Count& request) {
    std::vector<int> pids;
    for (const auto& [id, task] : tasks_) pids.push_back(task.process.pid());
    protocol::Counted counted{nic_counters(request.nics), sample_cpus(pids)};
    counted.counters.merge(cgroup_counters());
    counted.counters["seconds"] = seconds_since(started_);
    coordinator_.send(counted);
  }

  void handle(const protocol::Halt& order) {
    exiting_ = false;
    if (!order.keep) kill_tasks();
    for (auto& [id, task] : tasks_) task.process.channel().send(order);
    await_halt();
    coordinator_.send(protocol::Halted{});
  }

  void handle(const protocol::Kill& order) {
    if (tasks_.contains({.id = order.task})) tasks_.at({.id = order.task}).process.kill();
  }

  // A task that does not stop its links in time is replaced, so that recovery stays quick.
  void await_halt() {
    const Clock::time_point deadline =
        Clock::now() + duration_of(std::min(1.0, hello_.silence_seconds));
    std::erase_if(tasks_, [&](auto& entry) {
      RunningTask& task = tasks_.at(entry.first);
      try {
        while (const auto message = task.process.channel().receive_by(deadline)) {
          task.last_heard = Clock::now();
          if (std::holds_alternative<protocol::Halted>(*message)) return false;
        }
      } catch (const protocol::ChannelError&) {
        return true;
      }
      return true;
    });
  }

  void kill_tasks() {
    // Signal all tasks before waiting for any, so that they die in parallel.
    for (auto& [id, task] : tasks_) task.process.kill();
    tasks_.clear();
  }

  void launch(const protocol::Launch& request) {
    const Job& job = request.job;
    background_ordered_ = job.is_background();
    const PinPlan plan = pin_tasks(request, topology_.cpus());
    protocol::Assignment assignment{.job = job,
                                    .probe = request.probe,
                                    .token = hello_.token,
                                    .may_spin = job.wait == WaitPolicy::Auto
                                                    ? plan.core_for_each_thread
                                                    : job.wait == WaitPolicy::Spin,
                                    .crowded = plan.crowded,
                                    .add_trial = request.add_trial};
    if (plan.note) assignment.notes.push_back(*plan.note);
    for (std::size_t i = 0; i < request.local_tasks.size(); ++i) {
      const LocalTask& local_task = request.local_tasks[i];
      if (!local_task.here) continue;
      assignment.task = local_task.task;
      assignment.port = local_task.port;
      assignment.binding = plan.tasks[i];
      assignment.devices = local_task.devices;
      assignment.network = request.network;
      if (const auto& own = local_task.devices.interface) {
        assignment.network.address = own->address;
        assignment.network.interface = own->name;
      }
      const TaskKey key{job.is_background(), local_task.task};
      tasks_.try_emplace(key, key).first->second.process.channel().send(assignment);
      ++progress_;
      beat();
    }
  }

  // Forwards the task's messages. Returns false once the task has ended or stopped responding.
  bool poll_task(TaskKey key, RunningTask& task) {
    try {
      while (auto message = task.process.channel().try_receive()) {
        task.last_heard = Clock::now();
        if (const auto* beat = std::get_if<protocol::Heartbeat>(&*message)) {
          if (std::exchange(task.progress, beat->progress) != beat->progress && is_ordered(key))
            ++progress_;
        } else if (const auto* failed = std::get_if<protocol::Failed>(&*message)) {
          pass_on(key, *failed);
        } else {
          if (auto* probed = std::get_if<protocol::Probed>(&*message))
            probed->link_events = count_link_events();
          coordinator_.send(*message);
        }
      }
    } catch (const protocol::ChannelError&) {
      const Subprocess::Ending ending = task.process.finish(duration_of(hello_.silence_seconds));
      if (const auto failure = describe_failure(ending); failure || !exiting_ || !is_ordered(key)) {
        const bool aborted = ending.signal == SIGABRT;
        report(key, failure.value_or("exited early"),
               {.blame = aborted ? protocol::Blame::Unclear : protocol::Blame::Cause,
                .crashed = !aborted});
      }
      return false;
    }
    if (pauses_.seconds_since(task.last_heard) < hello_.silence_seconds) return true;
    report(key, fmt::format("stopped responding for {:.1f} s", hello_.silence_seconds), {});
    return false;
  }

  void report(TaskKey key, const std::string& what_happened, protocol::Failed failed) {
    failed.reason = fmt::format("{} {}", key.id.name(), what_happened);
    failed.died = key.id;
    pass_on(key, failed);
  }

  void pass_on(TaskKey key, protocol::Failed failed) {
    failed.task = key.id;
    if (key.background) failed.reason.insert(0, "the background's ");
    coordinator_.send(failed);
  }

  void beat() {
    if (Clock::now() - last_beat_ < protocol::kHeartbeatInterval) return;
    last_beat_ = Clock::now();
    coordinator_.send(protocol::Heartbeat{progress_});
  }

  Channel& coordinator_;
  protocol::Hello hello_;
  Trust trust_;
  Topology topology_ = Topology::here();
  OwnMark mark_{random_token()};
  std::map<TaskKey, RunningTask> tasks_;
  bool background_ordered_ = false;
  PauseDetector pauses_;
  bool exiting_ = false;
  std::uint64_t progress_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point last_beat_;
};

}  // namespace

void run_agent(Channel& coordinator, double start_seconds, Trust trust) {
  raise_soft_limits();
  try {
    if (auto first = coordinator.receive_by(Clock::now() + duration_of(start_seconds))) {
      const auto& hello = protocol::as<protocol::Hello>(*first);
      if (hello.version != protocol::kVersion) {
        return coordinator.send(protocol::Failed{fmt::format(
            "psbench {} speaks protocol {}, and the coordinator {}; use one version on every host",
            psbench_version(), protocol::kVersion, hello.version)});
      }
      Agent(coordinator, hello, trust).serve();
    }
  } catch (const protocol::ChannelError&) {
    return;  // The coordinator has hung up.
  }
  throw protocol::ChannelError("the coordinator stopped responding");
}

}  // namespace psbench::bench
