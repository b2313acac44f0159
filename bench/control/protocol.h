// The control messages between the coordinator, its agents and their tasks.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "psbench/bench/control/job.h"
#include "psbench/bench/engine/measurement.h"
#include "psbench/bench/machine/cpu_counters.h"
#include "psbench/bench/machine/limits.h"
#include "psbench/bench/machine/network.h"
#include "psbench/bench/machine/nic_counters.h"
#include "psbench/bench/machine/process_memory.h"
#include "psbench/bench/machine/tcp_traffic.h"
#include "psbench/results/format/document.h"

namespace psbench::bench::protocol {

constexpr int kVersion = 5;
constexpr std::chrono::milliseconds kHeartbeatInterval{100};

/// The coordinator's first message to an agent. Hello and Failed may gain members, but never lose
/// any.
struct Hello {
  static constexpr std::string_view kType = "hello";
  int version = kVersion;
  std::string token;
  double silence_seconds = 0;   ///< How long a task may go without a Heartbeat.
  double patience_seconds = 0;  ///< How long the coordinator may be silent; 0 is no limit.
  PSBENCH_FIELDS(version, token, silence_seconds, patience_seconds)
};

struct Welcome {
  static constexpr std::string_view kType = "welcome";
  std::string psbench;
  results::Host host;
  HostIdentity where;
  std::string reached_at;  ///< The address that control traffic uses, if it is known.
  std::vector<MemoryPool> memory_pools;
  std::uint32_t machine_cpus = 0;  ///< The online CPUs, even those that the agent may not use.
  std::map<std::string, results::Facts> nics;
  std::string scheduler_name;           ///< What the batch scheduler calls this host, if it says.
  std::vector<std::string> rdma_ports;  ///< The active ports that sysfs lists.
  std::vector<std::string> inaccessible_rdma_ports;  ///< The active ports that cannot be opened.
  ProcessMark mark;
  PSBENCH_FIELDS(psbench, host, where, reached_at, memory_pools, machine_cpus, nics, scheduler_name,
                 rdma_ports, inaccessible_rdma_ports, mark)
};

/// Coordinator to agent: try to reach this agent on your machine.
struct TryNeighbour {
  static constexpr std::string_view kType = "try_neighbour";
  ProcessMark mark;
  PSBENCH_FIELDS(mark)
};

struct TriedNeighbour {
  static constexpr std::string_view kType = "tried_neighbour";
  Sharing sharing;
  PSBENCH_FIELDS(sharing)
};

/// Measures the add alone, with no transport. Two vectors of `bytes` are divided among the CPUs.
struct AddTrial {
  std::vector<int> cpus;
  std::uint64_t bytes = 0;
  PSBENCH_FIELDS(cpus, bytes)
};

/// The other half of a case that has background traffic. The two divide each host's CPUs.
struct OtherJob {
  Job job;
  std::vector<LocalTask> local_tasks;
  PSBENCH_FIELDS(job, local_tasks)
};

/// Coordinator to agent: start these tasks. A probe only tries the job's transport, or its add.
struct Launch {
  static constexpr std::string_view kType = "launch";
  Job job;
  std::vector<LocalTask> local_tasks;
  bool probe = false;
  DataNetwork network;
  std::optional<AddTrial> add_trial;
  std::optional<OtherJob> beside;
  PSBENCH_FIELDS(job, local_tasks, probe, network, add_trial, beside)
};

/// An agent's first message to a task.
struct Assignment {
  static constexpr std::string_view kType = "assignment";
  Job job;
  TaskId task;
  bool probe = false;
  std::string token;
  CpuBinding binding;
  bool may_spin = false;
  bool crowded = false;  ///< This is as in PinPlan.
  std::vector<std::string> notes;
  TaskDevices devices;
  DataNetwork network;
  std::uint16_t port = 0;
  std::optional<AddTrial> add_trial;
  PSBENCH_FIELDS(job, task, probe, token, binding, may_spin, crowded, notes, devices, network, port,
                 add_trial)
};

struct Probed {
  static constexpr std::string_view kType = "probed";
  std::optional<std::string> unavailable;
  results::Facts facts;
  HostDevices devices;
  double add_mb_per_s = 0;
  LinkEvents link_events;           ///< The agent adds this.
  std::uint64_t dev_shm_bytes = 0;  ///< The room that each end of a link needs in /dev/shm.
  std::uint64_t dev_shm_free_bytes = 0;
  PSBENCH_FIELDS(unavailable, facts, devices, add_mb_per_s, link_events, dev_shm_bytes,
                 dev_shm_free_bytes)
};

/// A task sends its links' addresses in this, and receives its peers'. They are in hexadecimal.
struct Addresses {
  static constexpr std::string_view kType = "addresses";
  TaskId task;
  std::vector<std::string> links;
  bool background = false;
  PSBENCH_FIELDS(task, links, background)
};

/// Two of these come during Run. Stop ends an endless job, and LastRound answers the Proposals.
enum class Phase : std::uint8_t { Run, Stop, LastRound, Verify, Rewind, Disconnect, Exit };

/// Orders every task of a job into the next phase. The coordinator gives the start as a delay, and
/// each agent adds its own monotonic clock, so the hosts' clocks need not be synchronised.
struct Proceed {
  static constexpr std::string_view kType = "proceed";
  Phase phase = Phase::Run;
  std::int64_t start_ns = 0;
  std::uint64_t iters = 0;  ///< Only Rewind uses this.
  std::uint64_t last_round = 0;
  bool background = false;
  PSBENCH_FIELDS(phase, start_ns, iters, last_round, background)
};

/// Task to coordinator: the last round that this task would like to run. See TimeLimit.
struct Proposal {
  static constexpr std::string_view kType = "proposal";
  std::uint64_t last_round = 0;
  PSBENCH_FIELDS(last_round)
};

/// Task to coordinator, at the end of each of the job's intervals. The figures cover that interval.
struct Sample {
  static constexpr std::string_view kType = "sample";
  TaskId task;
  double end_seconds = 0;
  bool is_last = false;
  std::uint64_t received_bytes = 0;
  std::uint64_t bytes_per_round = 0;  ///< What the task receives in one operation.
  /// The next three cover the task's TCP connections. The RTT is that of the one that sent most.
  std::uint64_t retransmissions = 0;
  std::uint64_t tcp_bytes_sent = 0;
  std::optional<double> rtt_us;
  PSBENCH_FIELDS(task, end_seconds, is_last, received_bytes, bytes_per_round, retransmissions,
                 tcp_bytes_sent, rtt_us)
};

struct Done {
  static constexpr std::string_view kType = "done";
  NicNames nics;  ///< The NICs that the task's links use, once they are connected.
  PSBENCH_FIELDS(nics)
};

/// Coordinator to agent, before and after a timed part: read the counters.
struct Count {
  static constexpr std::string_view kType = "count";
  NicNames nics;
  PSBENCH_FIELDS(nics)
};

/// An agent's answer to Count, with the totals so far.
struct Counted {
  static constexpr std::string_view kType = "counted";
  results::Counters counters;
  CpuSample cpus;
  PSBENCH_FIELDS(counters, cpus)
};

/// A task's answer to Verify.
struct Report {
  static constexpr std::string_view kType = "report";
  TaskId task;
  Measurement measurement;
  ProcessMemory memory;
  results::TaskRecord record;
  std::vector<std::string> notes;
  int pid = 0;
  std::uint64_t descriptors = 0;
  bool paused = false;  ///< Whether the process was stopped or frozen in the timed part.
  results::Counters counters;
  std::vector<TcpConnection> connections;
  std::vector<HostDevice> nics;  ///< The NICs that its streams drove, if they used those given.
  PSBENCH_FIELDS(task, measurement, memory, record, notes, pid, descriptors, paused, counters,
                 connections, nics)
};

/// Agent to coordinator, after Exit: no task of the job is left.
struct Idle {
  static constexpr std::string_view kType = "idle";
  PSBENCH_FIELDS()  // NOLINT(readability-redundant-string-init)
};

/// Coordinator to agent: stop the tasks, whatever they are doing.
struct Halt {
  static constexpr std::string_view kType = "halt";
  /// If set, the tasks close their links and wait for the next Launch. Otherwise they are killed.
  bool keep = false;
  PSBENCH_FIELDS(keep)
};

/// Coordinator to agent: kill this task, to inject a failure.
struct Kill {
  static constexpr std::string_view kType = "kill";
  TaskId task;
  PSBENCH_FIELDS(task)
};

struct Halted {
  static constexpr std::string_view kType = "halted";
  PSBENCH_FIELDS()  // NOLINT(readability-redundant-string-init)
};

/// The sender is alive. The number changes whenever work gets done.
struct Heartbeat {
  static constexpr std::string_view kType = "beat";
  std::uint64_t progress = 0;
  PSBENCH_FIELDS(progress)
};

/// How likely a failure is to be the root cause, from the most likely to the least.
enum class Blame : std::uint8_t {
  Cause,
  Unclear,  ///< Libraries may fail in any way, or abort, when a peer dies mid-transfer.
  LostPeer,
};

struct Failed {
  static constexpr std::string_view kType = "failed";
  std::string reason;
  Blame blame = Blame::Cause;
  std::optional<TaskId> died;
  bool corrupt = false;        ///< Data did not arrive as it was sent.
  std::optional<TaskId> task;  ///< The task that failed. The agent adds this.
  bool crashed = false;        ///< Its process ended by itself or was killed, and did not abort.
  PSBENCH_FIELDS(reason, blame, died, corrupt, task, crashed)
};

using Message = std::variant<Hello, Welcome, Launch, Assignment, Probed, Addresses, Proceed, Done,
                             Count, Counted, Report, Idle, Halt, Halted, Kill, Heartbeat, Failed,
                             TryNeighbour, TriedNeighbour, Proposal, Sample>;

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
