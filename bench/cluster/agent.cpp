#include "psbench/bench/cluster/agent.h"

#include <fmt/format.h>

#include <csignal>
#include <map>
#include <sstream>
#include <utility>

#include "psbench/bench/cluster/child_process.h"
#include "psbench/bench/host/host.h"
#include "psbench/bench/host/limits.h"
#include "psbench/bench/system/time.h"

namespace psbench::bench {
namespace {

// sshd tells its children the client's address and port, and then its own.
std::string address_that_ssh_reached() {
  const char* connection = std::getenv("SSH_CONNECTION");
  std::string client;
  std::string port;
  std::string own;
  std::istringstream(connection != nullptr ? connection : "") >> client >> port >> own;
  return canonical_address(own).value_or("");
}

class Agent {
 public:
  Agent(Channel& coordinator, const protocol::Hello& hello)
      : coordinator_(coordinator), hello_(hello) {
    coordinator_.send(protocol::Welcome{psbench_version(), describe_host(topology_),
                                        Whereabouts::here(), address_that_ssh_reached()});
  }

  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  ~Agent() { kill_tasks(); }

  /// Returns if the coordinator falls silent.
  void serve() {
    Clock::time_point heard = Clock::now();
    while (hello_.patience_seconds == 0 || seconds_since(heard) < hello_.patience_seconds) {
      std::vector<Channel*> channels{&coordinator_};
      for (auto& [id, task] : tasks_) channels.push_back(&task.process.channel());
      Channel::wait_any(channels, protocol::kBeatInterval);

      while (auto message = coordinator_.try_receive()) {
        std::visit([this](const auto& order) { obey(order); }, *message);
        heard = Clock::now();
      }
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

  template <class Other>
  void obey(const Other& /*order*/) {
    throw protocol::ChannelError("an agent takes no such message");
  }

  void obey(const protocol::Beat& /*order*/) {}

  void obey(const protocol::Launch& request) {
    try {
      launch(request);
    } catch (const std::exception& error) {
      coordinator_.send(protocol::Failed{fmt::format("cannot start the tasks: {}", error.what())});
    }
  }

  void obey(const protocol::Addresses& peers) {
    if (tasks_.contains(peers.task)) tasks_.at(peers.task).process.channel().send(peers);
  }

  void obey(protocol::Proceed order) {
    exiting_ = order.phase == protocol::Phase::Exit;
    order.start_ns += std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
    for (auto& [id, task] : tasks_) task.process.channel().send(order);
  }

  void obey(const protocol::Halt& order) {
    exiting_ = false;
    if (!order.keep) kill_tasks();
    for (auto& [id, task] : tasks_) task.process.channel().send(order);
    await_halt();
    coordinator_.send(protocol::Halted{});
  }

  void obey(const protocol::Kill& order) {
    if (tasks_.contains(order.task)) tasks_.at(order.task).process.kill();
  }

  // A task that cannot let go of its links in time is replaced, so that recovery stays quick.
  void await_halt() {
    const Clock::time_point deadline =
        Clock::now() + duration_of(std::min(1.0, hello_.silence_seconds));
    std::erase_if(tasks_, [&](auto& entry) {
      Supervised& task = tasks_.at(entry.first);
      try {
        while (const auto message = task.process.channel().receive_by(deadline)) {
          task.heard = Clock::now();
          if (std::holds_alternative<protocol::Halted>(*message)) return false;
        }
      } catch (const protocol::ChannelError&) {
        return true;
      }
      return true;
    });
  }

  void kill_tasks() {
    // All at once, before each is waited for.
    for (auto& [id, task] : tasks_) task.process.kill();
    tasks_.clear();
  }

  void launch(const protocol::Launch& request) {
    const Job& job = request.job;
    const PinPlan plan = job.plan(request.postings, topology_.cpus(), cpu_quota(), request.devices);
    protocol::Assignment assignment{.job = job,
                                    .probe = request.probe,
                                    .token = hello_.token,
                                    .may_spin = job.wait == WaitPolicy::Auto
                                                    ? plan.core_for_each_thread
                                                    : job.wait == WaitPolicy::Spin,
                                    .network = request.network};
    if (plan.note) assignment.notes.push_back(*plan.note);
    for (std::size_t i = 0; i < request.postings.size(); ++i) {
      const Posting& posting = request.postings[i];
      if (!posting.here) continue;
      const TaskDevices devices = job.devices_of(posting, i, request.devices);
      assignment.task = posting.task;
      assignment.port = posting.port;
      assignment.placement = plan.tasks[i];
      assignment.nic = devices.nic.name;
      assignment.gpu = devices.gpu.name;
      tasks_.try_emplace(posting.task, posting.task)
          .first->second.process.channel()
          .send(assignment);
      ++progress_;
      beat();
    }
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
      const Subprocess::Ending ending = task.process.finish(duration_of(hello_.silence_seconds));
      if (const auto failure = describe_failure(ending); failure || !exiting_) {
        report(id, failure.value_or("exited early"),
               ending.signal == SIGABRT ? protocol::Blame::Unclear : protocol::Blame::Cause);
      }
      return false;
    }
    if (seconds_since(task.heard) < hello_.silence_seconds) return true;
    report(id, fmt::format("stopped responding for {:.1f} s", hello_.silence_seconds));
    return false;
  }

  void report(TaskId id, const std::string& fate, protocol::Blame blame = protocol::Blame::Cause) {
    coordinator_.send(protocol::Failed{fmt::format("{} {}", id.name(), fate), blame, id});
  }

  void beat() {
    if (Clock::now() - last_beat_ < protocol::kBeatInterval) return;
    last_beat_ = Clock::now();
    coordinator_.send(protocol::Beat{progress_});
  }

  Channel& coordinator_;
  protocol::Hello hello_;
  Topology topology_ = Topology::here();
  std::map<TaskId, Supervised> tasks_;
  bool exiting_ = false;
  std::uint64_t progress_ = 0;
  Clock::time_point last_beat_;
};

}  // namespace

void run_agent(Channel& coordinator, double start_seconds) {
  raise_soft_limits();
  try {
    if (auto first = coordinator.receive_by(Clock::now() + duration_of(start_seconds))) {
      const auto& hello = protocol::as<protocol::Hello>(*first);
      if (hello.version != protocol::kVersion) {
        return coordinator.send(protocol::Failed{fmt::format(
            "psbench {} speaks protocol {}, and the coordinator {}; use one version on every host",
            psbench_version(), protocol::kVersion, hello.version)});
      }
      Agent(coordinator, hello).serve();
    }
  } catch (const protocol::ChannelError&) {
    return;  // The coordinator has hung up.
  }
  throw protocol::ChannelError("the coordinator stopped responding");
}

}  // namespace psbench::bench
