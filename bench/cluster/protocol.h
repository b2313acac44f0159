// The control messages between the coordinator, its agents and their tasks.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "psbench/bench/cluster/job.h"
#include "psbench/bench/host/process_memory.h"
#include "psbench/bench/workload/task.h"
#include "psbench/results/model.h"

namespace psbench::bench::protocol {

constexpr int kVersion = 1;
constexpr std::chrono::milliseconds kBeatInterval{100};

/// Coordinator to agent, first of all. This and Failed keep their shape in every version.
struct Hello {
  static constexpr std::string_view kType = "hello";
  int version = kVersion;
  std::string token;
  double silence_seconds = 0;  ///< How long a task may go without a Beat.
  PSBENCH_FIELDS(version, token, silence_seconds)
};

struct Welcome {
  static constexpr std::string_view kType = "welcome";
  results::Host host;
  PSBENCH_FIELDS(host)
};

/// Coordinator to agent: start these tasks. A probe only tries the job's transport.
struct Launch {
  static constexpr std::string_view kType = "launch";
  Job job;
  std::vector<TaskId> tasks;
  bool probe = false;
  HostDevices devices;
  PSBENCH_FIELDS(job, tasks, probe, devices)
};

/// Agent to task, first of all.
struct Assignment {
  static constexpr std::string_view kType = "assignment";
  Job job;
  TaskId task;
  bool probe = false;
  std::string token;
  Placement placement;
  bool may_spin = false;
  std::vector<std::string> notes;
  std::string nic;
  std::string gpu;
  PSBENCH_FIELDS(job, task, probe, token, placement, may_spin, notes, nic, gpu)
};

struct Probed {
  static constexpr std::string_view kType = "probed";
  TaskId task;
  std::optional<std::string> unavailable;
  results::Facts facts;
  HostDevices devices;
  PSBENCH_FIELDS(task, unavailable, facts, devices)
};

/// From a task, its links' addresses; to a task, its peers'. In hexadecimal.
struct Addresses {
  static constexpr std::string_view kType = "addresses";
  TaskId task;
  std::vector<std::string> links;
  PSBENCH_FIELDS(task, links)
};

enum class Phase : std::uint8_t { Run, Verify, Disconnect, Exit };

/// To every task. The agent sets the start, on its host's monotonic clock.
struct Proceed {
  static constexpr std::string_view kType = "proceed";
  Phase phase = Phase::Run;
  std::int64_t start_ns = 0;
  PSBENCH_FIELDS(phase, start_ns)
};

struct Done {
  static constexpr std::string_view kType = "done";
  TaskId task;
  PSBENCH_FIELDS(task)
};

/// A task's answer to Verify.
struct Report {
  static constexpr std::string_view kType = "report";
  TaskId task;
  Measurement measurement;
  ProcessMemory memory;
  results::Task record;
  std::vector<std::string> notes;
  PSBENCH_FIELDS(task, measurement, memory, record, notes)
};

/// Agent to coordinator, after Exit: no task is left.
struct Idle {
  static constexpr std::string_view kType = "idle";
  PSBENCH_FIELDS()  // NOLINT(readability-redundant-string-init)
};

/// The sender is alive. The number changes whenever work gets done.
struct Beat {
  static constexpr std::string_view kType = "beat";
  std::uint64_t progress = 0;
  PSBENCH_FIELDS(progress)
};

/// How far a failure can be taken for the cause, from the most to the least.
enum class Blame : std::uint8_t {
  Cause,
  Unclear,  ///< Libraries may fail in any way, or abort, when a peer dies mid-transfer.
  LostPeer,
};

struct Failed {
  static constexpr std::string_view kType = "failed";
  std::string reason;
  Blame blame = Blame::Cause;
  PSBENCH_FIELDS(reason, blame)
};

using Message = std::variant<Hello, Welcome, Launch, Assignment, Probed, Addresses, Proceed, Done,
                             Report, Idle, Beat, Failed>;

/// The peer is gone, or does not speak this protocol.
struct ChannelError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string encode(const Message& message);
/// Throws ChannelError.
Message decode(std::string_view text);

/// Throws ChannelError if the message is of another type.
template <class Expected>
Expected& as(Message& message) {
  auto* expected = std::get_if<Expected>(&message);
  if (expected == nullptr)
    throw ChannelError("expected a '" + std::string(Expected::kType) + "' message");
  return *expected;
}

}  // namespace psbench::bench::protocol
