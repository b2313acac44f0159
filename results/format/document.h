// The result file, as structs. docs/reference/results.md defines each key.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "psbench/base/fields.h"
#include "psbench/base/units.h"
#include "psbench/results/format/check.h"
#include "psbench/results/format/counters.h"
#include "psbench/results/format/job_step.h"
#include "psbench/results/format/latency.h"
#include "psbench/results/format/params.h"
#include "psbench/results/format/pattern_traits.h"

namespace psbench::results {

constexpr const char* kFormatName = "psbench-results";
constexpr int kFormatVersion = 1;

namespace status {
constexpr const char* kOk = "ok";
constexpr const char* kSkipped = "skipped";
constexpr const char* kFailed = "failed";
constexpr const char* kPlanned = "planned";
}  // namespace status

namespace verification {
constexpr const char* kAll = "all";
constexpr const char* kLast = "last";
}  // namespace verification

using Facts = std::map<std::string, std::string>;
/// A row for each worker, and in it an entry for each server.
using RateMatrix = std::vector<std::vector<double>>;

struct Host {
  std::string name;
  std::string cpu;
  std::string kernel;
  std::string os;
  std::uint32_t cores = 0;
  std::uint32_t numa_nodes = 0;
  std::vector<int> cpus;
  std::optional<double> cpu_quota;
  std::uint64_t memory_bytes = 0;
  std::uint64_t available_memory_bytes = 0;
  Facts settings;
  Facts libraries;
  std::optional<std::string> address;
  std::optional<std::string> interface;
  /// A check lists the interfaces and RDMA ports here.
  std::optional<std::map<std::string, Facts>> nics;
  PSBENCH_FIELDS(name, cpu, kernel, os, cores, numa_nodes, cpus, cpu_quota, memory_bytes,
                 available_memory_bytes, settings, libraries, address, interface, nics)
};

/// The key in Context::sweep of --max-latency, in seconds.
constexpr const char* kMaxLatencyKey = "max_latency";

struct Context {
  std::string psbench;
  std::string date;
  std::optional<std::string> label;
  std::vector<std::string> command;
  Facts sweep;
  std::optional<std::string> launcher;
  std::vector<Host> hosts;
  PSBENCH_FIELDS(psbench, date, label, command, sweep, launcher, hosts)
};

struct TaskRecord {
  std::string role;
  std::uint32_t index = 0;
  std::string host;
  std::optional<std::uint16_t> port;
  std::vector<int> cpus;
  std::vector<int> thread_cpus;
  std::vector<int> memory_nodes;
  std::uint64_t bytes = 0;
  std::uint64_t huge_page_bytes = 0;
  Facts in_force;
  std::uint32_t links = 0;
  std::optional<std::string> nic;
  std::optional<std::vector<std::string>> nics;  ///< Stream s uses NIC s modulo their number.
  std::optional<std::string> nearer_down_port;   ///< A port that would be nearer to its GPU.
  std::optional<std::string> gpu;
  std::optional<std::string> gpu_pci;
  std::optional<std::string> gpu_nic_path;
  std::optional<Facts> libraries;  ///< The real path of each shared library, by its file name.
  PSBENCH_FIELDS(role, index, host, port, links, cpus, thread_cpus, memory_nodes, nic, nics,
                 nearer_down_port, gpu, gpu_pci, gpu_nic_path, bytes, huge_page_bytes, in_force,
                 libraries)

  [[nodiscard]] std::string name() const { return role + ":" + std::to_string(index); }
};

/// What one role's tasks spent.
struct RoleCost {
  double cpu_seconds_per_gb = 0;
  double moving_share = 0;
  double adding_share = 0;
  std::optional<double> verifying_share;
  double waiting_share = 0;
  std::uint64_t peak_memory_bytes = 0;
  std::uint64_t peak_rss_bytes = 0;
  PSBENCH_FIELDS(cpu_seconds_per_gb, moving_share, adding_share, verifying_share, waiting_share,
                 peak_memory_bytes, peak_rss_bytes)
};

/// The shares of CPU time that were lost around a timed part, each on the worst host or CPU.
struct Disturbance {
  std::optional<double> throttled_share;
  std::optional<double> neighbour_share;
  PSBENCH_FIELDS(throttled_share, neighbour_share)
};

/// The payload from one task to another.
struct Link {
  std::string from;
  std::string to;
  std::uint64_t bytes = 0;  ///< The bytes of one operation.
  double mb_per_s = 0;
  double blocked_share =
      0;  ///< A lower bound on the share of the run in which the data waited for the network.
  PSBENCH_FIELDS(from, to, bytes, mb_per_s, blocked_share)
};

/// The payload through one NIC's port.
struct NicTraffic {
  std::string host;
  std::string name;
  std::uint64_t bytes_in = 0;  ///< Both are the bytes of one operation.
  std::uint64_t bytes_out = 0;
  double mb_per_s = 0;               ///< Both directions together.
  std::optional<double> gbit_per_s;  ///< The port's own rate, if that is known to be true.
  PSBENCH_FIELDS(host, name, bytes_in, bytes_out, mb_per_s, gbit_per_s)
};

/// A part of a launch that --duration timed.
struct Interval {
  double start_seconds = 0;
  double seconds = 0;
  double mb_per_s = 0;
  std::optional<double> busbw_mb_per_s;
  /// The next two are set if the data went through TCP sockets.
  std::optional<std::uint64_t> retransmissions;
  std::optional<double> rtt_us;
  PSBENCH_FIELDS(start_seconds, seconds, mb_per_s, busbw_mb_per_s, retransmissions, rtt_us)
};

struct Repetition {
  double mb_per_s = 0;  ///< It is 0 if an imported test has only a latency.
  double seconds = 0;
  std::uint64_t payload_bytes = 0;
  std::uint64_t wire_bytes = 0;
  std::vector<double> worker_mb_per_s;
  RateMatrix link_mb_per_s;
  std::optional<Latency> latency_us;
  std::map<std::string, RoleCost> roles;
  std::optional<double> algbw_mb_per_s;
  std::optional<double> busbw_mb_per_s;
  std::optional<std::uint64_t> messages;
  std::optional<double> messages_per_s;  ///< Other tools state this in place of the count.
  std::optional<Disturbance> disturbance;
  /// One minus the median operation's time over the mean's, on the link that finished last.
  std::optional<double> stalled_share;
  /// The shortest operation on the link that finished last took this long.
  std::optional<double> shortest_operation_us;
  /// Both vectors have an entry for each of the case's links.
  std::vector<double> link_rates;
  std::vector<double> link_blocked_shares;
  std::optional<std::vector<double>> nic_rates;  ///< It has an entry for each of the case's NICs.
  std::optional<LatencyHistogram> latency_histogram;
  /// Each worker's share of the rate while all were running, and Jain's index of those shares.
  std::optional<std::vector<double>> worker_shares;
  std::optional<double> fairness;
  std::optional<std::vector<Interval>> intervals;
  std::optional<OpenLoop> open_loop;
  std::optional<Background> background;
  std::optional<StepTimes> step;
  PSBENCH_FIELDS(mb_per_s, algbw_mb_per_s, busbw_mb_per_s, seconds, payload_bytes, wire_bytes,
                 messages, messages_per_s, worker_mb_per_s, link_mb_per_s, latency_us, roles,
                 disturbance, stalled_share, shortest_operation_us, link_rates, link_blocked_shares,
                 nic_rates, worker_shares, fairness, intervals, open_loop, background, step,
                 latency_histogram)

  /// A repetition from an earlier release has no figures for the links.
  [[nodiscard]] bool describes(const std::vector<Link>& links) const {
    return link_rates.size() == links.size() && link_blocked_shares.size() == links.size();
  }
};

struct Estimate {
  double median = 0;
  double ci_low = 0;
  double ci_high = 0;
  double confidence = 0;
  PSBENCH_FIELDS(median, ci_low, ci_high, confidence)
};

/// Samples of what a case could reach at best.
struct Ceilings {
  std::vector<double> add_mb_per_s;
  std::vector<double> assign_mb_per_s;
  PSBENCH_FIELDS(add_mb_per_s, assign_mb_per_s)
};

struct Limit {
  std::string cause;
  std::string sentence;
  std::optional<std::string> ceiling;
  std::optional<double> ceiling_mb_per_s;
  std::optional<double> share;
  std::map<std::string, double> evidence;
  PSBENCH_FIELDS(cause, sentence, ceiling, ceiling_mb_per_s, share, evidence)
};

/// A slow host, or a slow link between two hosts.
struct SlowPart {
  std::vector<std::string> hosts;
  /// The ranks on those hosts, if only some of several groups are slow there.
  std::optional<std::vector<std::string>> tasks;
  double mb_per_s = 0;
  std::uint64_t links = 0;
  double usual_mb_per_s = 0;  ///< The rate of the fastest host of its role, or of usual pairs.
  /// The next three are set if blocked time, rather than the rate, shows that the part is slow.
  std::optional<std::string> direction;
  std::optional<double> blocked_share;
  std::optional<double> usual_blocked_share;
  std::string sentence;
  PSBENCH_FIELDS(hosts, tasks, mb_per_s, links, usual_mb_per_s, direction, blocked_share,
                 usual_blocked_share, sentence)
};

/// The keys of the tasks' `in_force` that reports interpret. The transport declares them.
struct FactKeys {
  std::string route;
  std::string link_rate;
  std::vector<std::string> port;
  std::vector<std::string> varying;
  std::vector<std::string> window;
  PSBENCH_FIELDS(route, link_rate, port, varying, window)
};

struct ModelPlan {
  std::uint64_t tensors = 0;
  std::uint64_t elements = 0;
  std::uint64_t messages = 0;  ///< The messages in one worker's push or read of the model.
  double imbalance = 0;        ///< The largest shard over the mean, less one.
  PSBENCH_FIELDS(tensors, elements, messages, imbalance)
};

/// The scattered blocks of the vector, or the rows of a model's sparse tensors.
struct Blocks {
  std::uint64_t count = 0;
  std::uint64_t touched = 0;          ///< The blocks that one operation moves.
  std::optional<std::string> method;  ///< "gathered" in place, "packed" first, or both.
  PSBENCH_FIELDS(count, touched, method)
};

/// The traffic of one host in one step.
struct HostTraffic {
  std::string name;
  std::uint64_t bytes_in = 0;
  std::uint64_t bytes_out = 0;
  PSBENCH_FIELDS(name, bytes_in, bytes_out)
};

struct SoakInterval {
  double start_seconds = 0;
  double seconds = 0;
  double timed_seconds = 0;
  std::uint64_t payload_bytes = 0;
  double mb_per_s = 0;
  std::optional<double> busbw_mb_per_s;
  bool outage = false;
  std::uint32_t workers = 0;
  std::uint64_t resident_bytes = 0;
  std::uint64_t descriptors = 0;
  PSBENCH_FIELDS(start_seconds, seconds, timed_seconds, payload_bytes, mb_per_s, busbw_mb_per_s,
                 outage, workers, resident_bytes, descriptors)
};

struct Outage {
  std::string task;
  std::string reason;
  double at_seconds = 0;
  double seconds = 0;
  double recovery_seconds = 0;
  std::vector<std::string> restarted;
  PSBENCH_FIELDS(task, reason, at_seconds, seconds, recovery_seconds, restarted)
};

struct Soak {
  double interval_seconds = 0;
  std::optional<SoakInterval> worst;
  std::vector<Outage> outages;
  std::vector<SoakInterval> intervals;
  PSBENCH_FIELDS(interval_seconds, worst, outages, intervals)
};

/// Something that a reader must know before trusting a case's figures.
struct Warning {
  std::string kind;
  std::string sentence;
  PSBENCH_FIELDS(kind, sentence)
};

struct Case {
  std::string name;
  /// The tool that measured an imported case. Its ranks and its size are 0 if the log lacks them.
  std::optional<std::string> source;
  std::optional<Facts> source_facts;  ///< What the log says of the set-up, such as the device.
  Params params;
  /// The parameters that appear in the case's name, besides the five main ones.
  std::optional<std::vector<std::string>> named_params;
  std::string status = status::kPlanned;
  std::optional<std::string> reason;
  bool verified = false;
  std::optional<bool> corrupt;  ///< For a failed case: whether wrong data was the cause.
  /// Files without this key verified only the last round.
  std::string verification = verification::kLast;
  std::optional<PatternTraits> pattern;
  std::optional<std::string> timing;  ///< How a repetition's length was chosen and measured.
  std::vector<Warning> warnings;
  std::optional<std::string> emulated;
  std::optional<bool> shared_gpu;
  std::optional<bool> tunnelled;
  std::optional<std::uint32_t> host_count;  ///< A host that has two names counts once.
  std::uint64_t chunk_bytes = 0;
  std::uint64_t warmup_iters = 0;
  /// The most memory that any one machine needs.
  std::optional<std::uint64_t> memory_needed_bytes;
  std::vector<std::string> notes;
  std::optional<ModelPlan> model;
  std::optional<std::string> matrix_checksum;  ///< It tells an edited --matrix file from the old.
  std::optional<std::string> algorithm;
  std::optional<Blocks> blocks;
  std::optional<bool> auto_size;  ///< Whether psbench chose the size. data_mb is then 0.
  /// A worker's payload, unless that is data_mb. For a KV cache, it is a whole request's.
  std::optional<std::uint64_t> operation_bytes;
  std::optional<JobStep> step;
  std::optional<std::vector<ScheduleRow>> schedule;
  std::optional<HostTraffic> busiest_host;
  std::vector<TaskRecord> tasks;
  std::optional<FactKeys> fact_keys;
  std::optional<std::string> receiver;  ///< The role that adds, or would with `--op add`.
  std::optional<Estimate> mb_per_s;
  std::optional<double> algbw_mb_per_s;
  std::optional<double> busbw_mb_per_s;
  std::optional<double> steps_per_s;
  std::optional<double> operations_per_s;
  std::optional<double> messages_per_s;
  std::vector<double> worker_mb_per_s;
  RateMatrix link_mb_per_s;
  std::vector<Link> links;
  std::optional<std::vector<NicTraffic>> nics;  ///< It is present if some task uses several.
  std::optional<Latency> latency_us;
  std::optional<std::vector<double>> worker_shares;
  std::optional<double> fairness;
  std::optional<OpenLoop> open_loop;
  std::optional<Background> background;
  std::map<std::string, RoleCost> roles;
  Ceilings ceilings;
  std::map<std::string, Counters> counters;  ///< The key is the host's name.
  std::optional<Limit> limit;
  std::vector<SlowPart> slow;
  /// The slow parts that an extra launch found, with the tasks in reverse order.
  std::optional<std::vector<SlowPart>> slow_when_reversed;
  std::optional<Soak> soak;
  std::vector<Repetition> repetitions;
  PSBENCH_FIELDS(name, source, source_facts, params, named_params, status, reason, verified,
                 corrupt, verification, pattern, timing, warnings, emulated, shared_gpu, tunnelled,
                 host_count, chunk_bytes, warmup_iters, memory_needed_bytes, notes, model,
                 matrix_checksum, algorithm, blocks, auto_size, operation_bytes, step, schedule,
                 busiest_host, tasks, fact_keys, receiver, mb_per_s, algbw_mb_per_s, busbw_mb_per_s,
                 steps_per_s, operations_per_s, messages_per_s, worker_mb_per_s, link_mb_per_s,
                 links, nics, latency_us, worker_shares, fairness, open_loop, background, roles,
                 ceilings, counters, limit, slow, slow_when_reversed, soak, repetitions)
};

struct Document {
  std::string format = kFormatName;
  int version = kFormatVersion;
  std::optional<std::string> error;
  Context context;
  std::optional<std::vector<FleetFinding>> findings;
  std::optional<Check> check;
  std::vector<Case> cases;
  PSBENCH_FIELDS(format, version, error, context, findings, check, cases)
};

/// Returns the parameters in the case's name, other than the five main ones and the options.
ParamTexts named_params_of(const Case& shown);

/// Returns an empty string if the task has no such fact.
std::string fact_of(const TaskRecord& task, const std::string& key);

/// One worker's payload in one operation.
double operation_mb(const Case& measured);

bool has_servers(const Case& measured);

/// Whether the case's figures may be compared and exported. psbench's own must be verified, but
/// most other tools check no data.
bool has_usable_figures(const Case& measured);

/// Whether the user has set the case's rate, by a straggler, compute gaps, --rate or other traffic.
/// The rate then says nothing about what limits the path.
bool is_held_back(const Case& measured);

/// Returns the median latency, or else the mean, or else 0.
double typical_us(const std::optional<Latency>& latency);

/// Returns the sum over all roles.
double cpu_seconds_per_gb(const std::map<std::string, RoleCost>& roles);

}  // namespace psbench::results
