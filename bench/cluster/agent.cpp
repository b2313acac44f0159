#include "psbench/bench/cluster/agent.h"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "psbench/bench/cluster/child_process.h"
#include "psbench/bench/host/host.h"
#include "psbench/bench/host/limits.h"

namespace psbench::bench {
namespace {

using transport::Clock;

class Agent {
 public:
  Agent(Channel& coordinator, const protocol::Hello& hello)
      : coordinator_(coordinator),
        token_(hello.token),
        silence_(static_cast<std::int64_t>(hello.silence_seconds * 1000)) {
    coordinator_.send(protocol::Welcome{describe_host(topology_)});
  }

  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  // All at once, before each is waited for.
  ~Agent() {
    for (auto& [id, task] : tasks_) task.process.kill();
  }

  [[noreturn]] void serve() {
    for (;;) {
      std::vector<Channel*> channels{&coordinator_};
      for (auto& [id, task] : tasks_) channels.push_back(&task.process.channel());
      Channel::wait_any(channels, protocol::kBeatInterval);

      while (auto message = coordinator_.try_receive()) obey(*message);
      std::erase_if(tasks_,
                    [this](auto& task) { return !attend(task.first, tasks_.at(task.first)); });
      if (exiting_ && tasks_.empty()) {
        exiting_ = false;
        coordinator_.send(protocol::Idle{});
      }
      beat();
    }
  }

 private:
  struct Supervised {
    explicit Supervised(TaskId id) : process({"task", id.name()}) {}

    ChildProcess process;
    Clock::time_point heard = Clock::now();
    std::uint64_t progress = 0;
  };

  void obey(protocol::Message& message) {
    if (const auto* request = std::get_if<protocol::Launch>(&message)) {
      try {
        launch(*request);
      } catch (const std::exception& error) {
        coordinator_.send(
            protocol::Failed{fmt::format("cannot start the tasks: {}", error.what())});
      }
    } else if (const auto* peers = std::get_if<protocol::Addresses>(&message)) {
      if (tasks_.contains(peers->task)) tasks_.at(peers->task).process.channel().send(message);
    } else {
      proceed(protocol::as<protocol::Proceed>(message));
    }
  }

  void launch(const protocol::Launch& request) {
    const PinPlan plan =
        request.job.plan(request.tasks, topology_.cpus(), cpu_quota(), request.devices);
    const WaitPolicy wait = request.job.wait;
    protocol::Assignment assignment{.job = request.job,
                                    .probe = request.probe,
                                    .token = token_,
                                    .may_spin = wait == WaitPolicy::Auto
                                                    ? plan.core_for_each_thread
                                                    : wait == WaitPolicy::Spin};
    if (plan.note) assignment.notes.push_back(*plan.note);
    threads_ = 0;
    for (std::size_t i = 0; i < request.tasks.size(); ++i) {
      assignment.task = request.tasks[i];
      assignment.placement = plan.tasks[i];
      const TaskDevices devices = request.job.devices_of(assignment.task, i, request.devices);
      assignment.nic = devices.nic.name;
      assignment.gpu = devices.gpu.name;
      tasks_.try_emplace(assignment.task, assignment.task)
          .first->second.process.channel()
          .send(assignment);
      threads_ += request.job.workload.links_of(assignment.task.role);
      ++progress_;
      beat();
    }
  }

  void proceed(protocol::Proceed order) {
    exiting_ = order.phase == protocol::Phase::Exit;
    // Time for every thread to hear of the start. One that hears late only lowers the rate.
    const auto notice = std::chrono::milliseconds(2) + threads_ * std::chrono::microseconds(100);
    order.start_ns = std::chrono::nanoseconds((Clock::now() + notice).time_since_epoch()).count();
    for (auto& [id, task] : tasks_) task.process.channel().send(order);
  }

  // False once the task has ended.
  bool attend(TaskId id, Supervised& task) {
    try {
      while (auto message = task.process.channel().try_receive()) {
        task.heard = Clock::now();
        if (const auto* beat = std::get_if<protocol::Beat>(&*message)) {
          if (std::exchange(task.progress, beat->progress) != beat->progress) ++progress_;
        } else {
          coordinator_.send(*message);
        }
      }
    } catch (const protocol::ChannelError&) {
      const auto ending = task.process.finish(silence_);
      if (ending || !exiting_)
        report(id, ending.value_or("exited early"),
               task.process.aborted() ? protocol::Blame::Unclear : protocol::Blame::Cause);
      return false;
    }
    if (Clock::now() - task.heard < silence_) return true;
    report(id, fmt::format("stopped responding for {:.1f} s",
                           std::chrono::duration<double>(silence_).count()));
    return false;
  }

  void report(TaskId id, const std::string& fate, protocol::Blame blame = protocol::Blame::Cause) {
    coordinator_.send(protocol::Failed{fmt::format("{} {}", id.name(), fate), blame});
  }

  void beat() {
    if (Clock::now() - last_beat_ < protocol::kBeatInterval) return;
    last_beat_ = Clock::now();
    coordinator_.send(protocol::Beat{progress_});
  }

  Channel& coordinator_;
  std::string token_;
  std::chrono::milliseconds silence_;
  Topology topology_ = Topology::here();
  std::map<TaskId, Supervised> tasks_;
  std::int64_t threads_ = 0;
  bool exiting_ = false;
  std::uint64_t progress_ = 0;
  Clock::time_point last_beat_;
};

}  // namespace

void run_agent(Channel& coordinator) {
  raise_soft_limits();
  try {
    protocol::Message first = coordinator.receive();
    const auto& hello = protocol::as<protocol::Hello>(first);
    if (hello.version != protocol::kVersion) {
      coordinator.send(protocol::Failed{fmt::format(
          "psbench {} speaks protocol {}, and the coordinator {}; use one version on every host",
          psbench_version(), protocol::kVersion, hello.version)});
      return;
    }
    Agent(coordinator, hello).serve();
  } catch (const protocol::ChannelError&) {
    return;  // The coordinator has hung up.
  }
}

}  // namespace psbench::bench
