#include "psbench/results/report/advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <vector>

#include "psbench/base/units.h"
#include "psbench/results/analysis/evidence.h"
#include "psbench/results/format/released.h"

namespace psbench::results {
namespace {

// Makes one sentence of the alternatives that are not empty.
std::string one_of(std::vector<std::string> alternatives) {
  std::erase(alternatives, "");
  if (alternatives.empty()) return "";
  std::string sentence = fmt::format("{}.", fmt::join(alternatives, ", or "));
  sentence.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(sentence.front())));
  return sentence;
}

std::string only_if(bool possible, const std::string& step) { return possible ? step : ""; }

class Adviser {
 public:
  explicit Adviser(const Case& measured) : measured_(measured), params_(measured.params) {}

  std::string operator()(const finding::Throttled& /*found*/) const {
    return "Raise its cpu.max, as with `docker run --cpus` or the pod's CPU limit.";
  }

  std::string operator()(const finding::CpuTaken& found) const {
    return found.by_hypervisor()
               ? "Watch the steal time in `vmstat 1`, or use dedicated cores."
               : "Find them with `top`, and stop them or move them to other CPUs with `taskset`.";
  }

  std::string operator()(const finding::FullNic& found) const {
    return one_of({"use a faster link", spread_tasks(found.host)});
  }

  std::string operator()(const finding::StandingQueue& found) const {
    return one_of({only_if(found.is_lossy(), "look for drops with `ip -s link`"),
                   "look for shaping with `tc -s qdisc`",
                   only_if(can_choose_interface(), "choose a faster --interface")});
  }

  std::string operator()(const finding::Backpressure& /*found*/) const {
    return one_of({"look for a slower hop or other traffic",
                   only_if(can_choose_interface(), "choose another --interface")});
  }

  std::string operator()(const finding::Retransmissions& /*found*/) const {
    return "Look for drops with `ip -s link` and `nft list ruleset`, and for a policer.";
  }

  std::string operator()(const finding::RdmaRetries& /*found*/) const {
    return "Check the cables and, on RoCE, that the traffic class is lossless. On InfiniBand and "
           "RoCE, `rdma statistic` shows the counters.";
  }

  std::string operator()(const finding::LinkErrors& /*found*/) const {
    return "Reseat or replace the cable and its transceivers, and look at `ibqueryerrors`.";
  }

  std::string operator()(const finding::ReceiveWindow& found) const {
    return larger_socket_buffer("rcvbuf", "rmem", found.buffer_bytes);
  }

  std::string operator()(const finding::SendBuffer& found) const {
    return larger_socket_buffer("sndbuf", "wmem", found.buffer_bytes);
  }

  std::string operator()(const finding::CreditWindow& found) const {
    std::vector<std::string> steps;
    for (const std::string& option : fact_keys_of(measured_).window)
      steps.push_back("raise --set " + option);
    // A window that splits a chunk does not grow with it.
    if (found.window_bytes >= static_cast<double>(measured_.chunk_bytes))
      steps.push_back(larger_chunks());
    return one_of(steps);
  }

  std::string operator()(const finding::RoundTrips& /*found*/) const {
    return one_of({larger_size(), overlap()});
  }

  std::string operator()(const finding::SmallMessages& /*found*/) const {
    if (measured_.blocks)
      return params_.text("model").empty() ? larger_blocks()
                                           : "Each row of a sparse tensor is one of them.";
    if (!larger_chunks().empty()) return one_of({larger_chunks()});
    if (params_.text("fuse") == "off" && measured_.model &&
        measured_.model->tensors > 2 * servers() + 1 && !has_small_chunks())
      return "Try --fuse 4MiB, which joins the small tensors.";
    return larger_operations();
  }

  std::string operator()(const finding::Crowded& /*found*/) const {
    return one_of({only_if(servers() > 1 && servers() == params_.ps(), "lower --ps"),
                   only_if(params_.workers() > fewest_workers(), "lower --workers"),
                   only_if(can_cross_hosts(), spread_tasks("")), "give the tasks more CPUs"});
  }

  std::string operator()(const finding::Adding& /*found*/) const {
    const bool can_assign = params_.text("op") == "add" && only_servers();
    if (!can_assign) return one_of({more_threads()});
    return more_threads().empty() ? "Try --op assign, which leaves the add out."
                                  : one_of({more_threads() + "; --op assign leaves the add out"});
  }

  std::string operator()(const finding::Copying& /*found*/) const {
    if (!larger_chunks().empty()) return one_of({larger_chunks()});
    if (!measured_.blocks && transfer_bytes() < kLargeChunk) return larger_operations();
    return one_of({more_threads()});
  }

  std::string operator()(const finding::Verifying& /*found*/) const {
    return "Try --verify last, which checks only the last round in full.";
  }

  std::string operator()(const finding::GpuStaging& /*found*/) const {
    return "`psbench info` lists the transports that reach GPU memory directly.";
  }

  std::string operator()(const finding::GpuSwitching& /*found*/) const {
    return "Give each task its own GPU, or run them under NVIDIA's MPS.";
  }

  std::string operator()(const finding::UnclearQueue& found) const {
    return one_of({"look for shaping with `tc -s qdisc`",
                   found.short_of_cpu ? "run it again on idle CPUs" : larger_size()});
  }

  std::string operator()(const finding::UnseenPath& /*found*/) const {
    return "Run it again on idle CPUs.";
  }

  std::string operator()(const finding::Nothing& /*found*/) const {
    return "Record a timeline with `psbench run --trace trace.json`.";
  }

 private:
  static constexpr double kLargeChunk = 256 << 10;

  // Servers that would hold nothing are not started.
  [[nodiscard]] std::uint32_t servers() const {
    return std::ranges::count(measured_.tasks, std::string("ps"), &TaskRecord::role);
  }

  // Groups must stay whole, and without groups a matrix sets the number of ranks.
  [[nodiscard]] std::uint64_t fewest_workers() const {
    const std::optional<std::uint64_t> in_group = params_.group_size();
    if (measured_.step || (measured_.matrix_checksum && !in_group)) return params_.workers();
    return in_group.value_or(measured_.algorithm ? 2 : 1) * params_.group_stride();
  }

  // A hybrid step has servers too, but always adds, and mostly on the workers.
  [[nodiscard]] bool only_servers() const { return pattern_of(measured_).only_servers(); }

  // Gives the transport's option for parallel streams and its value, if it has one.
  [[nodiscard]] std::pair<std::string, double> streams() const {
    const std::string key = params_.transport() + ".streams";
    const auto count = parse_count(fact_of(measured_.tasks.at(0), key));
    return {count ? key : "", static_cast<double>(count.value_or(1))};
  }

  // Gives the bytes that one link sends at a time, before they are cut into chunks.
  [[nodiscard]] double transfer_bytes() const {
    const std::uint32_t segments = std::max(1U, pattern_of(measured_).segments);
    return operation_mb(measured_) * kBytesPerMb / streams().second /
           (only_servers() ? std::max(1U, servers()) : segments);
  }

  [[nodiscard]] double given_chunk() const {
    return static_cast<double>(parse_bytes(params_.text("chunk")).value_or(UINT64_MAX));
  }

  [[nodiscard]] bool has_small_chunks() const { return given_chunk() < kLargeChunk; }

  [[nodiscard]] std::string larger_chunks() const {
    const bool cuts = given_chunk() <= static_cast<double>(measured_.chunk_bytes) &&
                      transfer_bytes() >= 2 * given_chunk();
    return only_if(!measured_.blocks && has_small_chunks() && cuts, "try --chunk 1MiB");
  }

  [[nodiscard]] std::string larger_operations() const {
    const bool drops_chunk = has_small_chunks() && !larger_size().empty();
    return one_of({larger_size() + only_if(drops_chunk, " and drop --chunk"), overlap()});
  }

  // A job's sizes are its own.
  [[nodiscard]] std::string larger_size() const {
    return measured_.step ? only_if(measured_.step->scale < 1, "raise --scale") : "raise --size";
  }

  [[nodiscard]] std::string larger_blocks() const {
    const bool has_room = measured_.blocks.value_or(Blocks{}).count >=
                          2 * static_cast<std::uint64_t>(params_.ps() * streams().second);
    return fmt::format("Raise --block{}{}.", only_if(!has_room, " and raise --size"),
                       only_if(has_small_chunks(), " and drop --chunk"));
  }

  [[nodiscard]] std::string overlap() const {
    constexpr std::uint64_t kDeepQueue = 1024;
    return only_if(pattern_of(measured_).one_way() && !params_.is_on("sync") && !measured_.blocks &&
                       parse_count(params_.text("in_flight")).value_or(1) < kDeepQueue,
                   "raise --in-flight to overlap operations");
  }

  [[nodiscard]] std::string more_threads() const {
    if (params_.text("memory") == "cuda" || measured_.blocks || transfer_bytes() < kLargeChunk)
      return "";
    const bool divides =
        params_.text("model").empty() || params_.text("placement") == "partitioned";
    if (only_servers() && divides) return "with idle cores, raise --ps";
    if (streams().first.empty() || parse_count(params_.text("threads"))) return "";
    return fmt::format("with idle cores, raise --set {}", streams().first);
  }

  [[nodiscard]] bool can_choose_interface() const {
    return measured_.counters.size() > 1 && !measured_.tunnelled.value_or(false);
  }

  // A transport that has used neither sockets nor an RDMA port may need its tasks on one host.
  [[nodiscard]] bool can_cross_hosts() const {
    const Evidence evidence(measured_);
    return measured_.counters.size() > 1 || evidence.total("tcp/bytes_sent") > 0 ||
           evidence.largest([](const std::string& key) { return key.starts_with("rdma/"); }).value >
               0;
  }

  // Advises spreading the tasks of the named host, or of any host if the name is empty. With
  // --colocate, a server and a worker stay together.
  [[nodiscard]] std::string spread_tasks(const std::string& host) const {
    const bool colocated = params_.text("colocate") == "true";
    std::map<std::pair<std::string, std::string>, int> tasks;
    for (const TaskRecord& task : measured_.tasks) {
      if ((host.empty() || task.host == host) &&
          ++tasks[{task.host, only_if(colocated, task.role)}] > 1)
        return "spread the tasks over more hosts";
    }
    return "";
  }

  // The kernel doubles the size that it is given, after capping it.
  [[nodiscard]] std::string larger_socket_buffer(const char* option, const char* sysctl,
                                                 double buffer_bytes) const {
    for (const auto& [key, value] : params_.options) {
      const auto given = parse_bytes(value);
      if (!key.ends_with(option) || !given) continue;
      if (buffer_bytes < static_cast<double>(*given))
        return fmt::format("Raise `sysctl net.core.{}_max`, which caps {}.", sysctl, key);
      return fmt::format("Raise --set {}, or leave the buffer to the kernel's autotuning.", key);
    }
    return fmt::format("Raise `sysctl net.ipv4.tcp_{}`.", sysctl);
  }

  const Case& measured_;
  const Params& params_;
};

}  // namespace

std::string advice_for(const Finding& found, const Case& measured) {
  return std::visit(Adviser(measured), found);
}

}  // namespace psbench::results
