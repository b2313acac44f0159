#include "psbench/results/report/findings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <array>
#include <cmath>
#include "psbench/results/analysis/network_rules.h"
#include "psbench/results/format/released.h"
#include "psbench/results/report/table.h"

namespace psbench::results {
namespace {

const char* ceiling_name(Ceiling::Kind kind) {
  switch (kind) {
    case Ceiling::Kind::InProcessAdd:
      return "the in-process add";
    case Ceiling::Kind::WithoutAdd:
      return "the same link without the add";
    case Ceiling::Kind::NicRate:
      break;
  }
  return "the NIC's rate";
}

struct CauseName {
  const char* key;
  const char* in_words;
};

// In the order of Cause.
constexpr std::array<CauseName, 10> kCauseNames{{{"wire", "the wire"},
                                                 {"loss", "packet loss"},
                                                 {"window", "the window"},
                                                 {"messages", "the cost of each message"},
                                                 {"copy", "copying"},
                                                 {"add", "the add"},
                                                 {"cores", "too few cores"},
                                                 {"quota", "a CPU quota"},
                                                 {"neighbour", "a busy neighbour"},
                                                 {"unknown", ""}}};

const CauseName& name_of(const Finding& found) {
  return kCauseNames.at(static_cast<std::size_t>(cause_of(found)));
}

// For each finding, its evidence and then the next thing to try.
class Explanation {
 public:
  explicit Explanation(const Case& measured) : measured_(measured) {}

  std::string operator()(const finding::Throttled& found) const {
    return fmt::format(
        "the cgroup{} was throttled for {} of the time. Raise its cpu.max, as with `docker run "
        "--cpus` or the pod's CPU limit.",
        on(found.host), format_percent(found.throttled_share));
  }

  std::string operator()(const finding::CpuTaken& found) const {
    const bool stolen = found.steal_seconds >= found.lost_seconds;
    return fmt::format(
        "{}{} took {} of a CPU that the tasks needed. {}",
        stolen ? "the hypervisor" : "other processes", on(found.host),
        format_percent(found.neighbour_share),
        stolen ? "Watch the steal time in `vmstat 1`, or use dedicated cores."
               : fmt::format("Find them with `top`, or avoid them with {}--worker-cpus.",
                             measured_.params.ps > 0 ? "--ps-cpus and " : ""));
  }

  std::string operator()(const finding::FullNic& found) const {
    return fmt::format(
        "{} {} of the link's rate. Only more links can add to that: spread the tasks over more "
        "--hosts.",
        found.nic.empty() ? "the payload takes" : found.nic + on(found.host) + " carries",
        format_percent(found.nic_load));
  }

  std::string operator()(const finding::StandingQueue& found) const {
    return fmt::format(
        "a standing queue raises the round trip from {} to {}, while the receiver waits for {} of "
        "its time. Look for shaping with `tc -s qdisc`, or choose a faster --interface.",
        format_duration_us(found.min_rtt_us), format_duration_us(found.rtt_us),
        format_percent(found.waiting_share));
  }

  std::string operator()(const finding::Backpressure& found) const {
    return fmt::format(
        "the path pushes back, with {} counts a second of {}{}. Look for a slower hop or other "
        "traffic, or choose another --interface.",
        format_count(found.signals_per_s), found.counter, on(found.host));
  }

  std::string operator()(const finding::Retransmissions& found) const {
    return fmt::format(
        "{:.2f}% of TCP's segments were lost, with no standing queue to explain it, and the "
        "receiver waits for {} of its time. "
        "Look for drops with `ip -s link` and `nft list ruleset`, and for a policer.",
        100 * found.lost_share, format_percent(found.waiting_share));
  }

  std::string operator()(const finding::RdmaRetries& found) const {
    return fmt::format(
        "{}{} counted {:.0f}. Watch `rdma statistic`, and check the cables and, on RoCE, that the "
        "traffic class is lossless.",
        found.counter, on(found.host), found.retries);
  }

  std::string operator()(const finding::ReceiveWindow& found) const {
    return fmt::format(
        "TCP's receive window was full for {} of the time, at a round trip of {}. Raise {}`sysctl "
        "net.ipv4.tcp_rmem`.",
        format_percent(found.limited_share), format_duration_us(found.rtt_us),
        given_window_options());
  }

  std::string operator()(const finding::SendBuffer& found) const {
    return fmt::format(
        "a send buffer of {} lets only {} out in each round trip of {}. Raise {}`sysctl "
        "net.ipv4.tcp_wmem`.",
        format_rough_size(found.buffer_bytes), format_rough_size(found.in_flight_bytes),
        format_duration_us(found.rtt_us), given_window_options());
  }

  std::string operator()(const finding::CreditWindow& found) const {
    std::string flags;
    for (const std::string& option : fact_keys_of(measured_).window)
      flags += "--set " + option + ", ";
    return fmt::format(
        "with {} in flight, senders run out of credit {} times a second, while the receiver waits "
        "for {} of its time. Raise {}{}--chunk.",
        format_rough_size(found.window_bytes), format_count(found.stalls_per_s),
        format_percent(found.waiting_share), flags, flags.empty() ? "" : "or ");
  }

  std::string operator()(const finding::RoundTrips& found) const {
    return fmt::format("each operation takes {}, of which {} is the bare round trip. {}",
                       format_duration_us(found.latency_us), format_duration_us(found.min_rtt_us),
                       more_at_once());
  }

  std::string operator()(const finding::SmallMessages& found) const {
    std::string remedy = more_at_once();
    if (!measured_.params.model.empty() && measured_.params.fuse == "off")
      remedy = "Join the small tensors with --fuse 4MiB.";
    if (measured_.blocks) {
      const char* flat =
          measured_.params.chunk == "auto" ? "Raise --block." : "Raise --block, and drop --chunk.";
      remedy =
          measured_.params.model.empty() ? flat : "Each row of a sparse tensor is one of them.";
    } else if (has_small_chunks()) {
      remedy = "Try --chunk 1MiB.";
    }
    return fmt::format("{} of them arrive in a second, with only {} in each. {}",
                       format_count(found.messages_per_s), format_rough_size(found.message_bytes),
                       remedy);
  }

  std::string operator()(const finding::Crowded& found) const {
    return fmt::format(
        "{:.0f} threads keep {:.0f} {} {} busy. Lower {}--workers, or spread the tasks over "
        "--hosts.",
        found.busy_threads, found.cpus, found.cpus == 1 ? "CPU" : "CPUs",
        format_percent(std::min(1.0, found.cpu_load)), only_servers() ? "--ps and " : "");
  }

  std::string operator()(const finding::Adding& found) const {
    return fmt::format("it takes {} of the receiver's time. {}", format_percent(found.adding_share),
                       only_servers()
                           ? "With idle cores, raise --ps; --op assign leaves the add out."
                           : "With idle cores, raise --workers.");
  }

  std::string operator()(const finding::Copying& found) const {
    std::string remedy =
        only_servers() ? "With idle cores, raise --ps." : "With idle cores, raise --workers.";
    if (has_small_chunks()) remedy = "Try --chunk 1MiB.";
    if (chunks_in_a_shard() <= 1 && measured_.chunk_bytes < kLargeChunk) remedy = more_at_once();
    return fmt::format(
        "the {} spend {} of their time moving data{}. {}",
        found.role == "ps" ? "servers" : "workers", format_percent(found.moving_share),
        found.adding_share >= 0.005 ? ", and " + format_percent(found.adding_share) + " adding"
                                    : "",
        remedy);
  }

  std::string operator()(const finding::GpuStaging& found) const {
    return fmt::format(
        "all data is staged through host memory, which keeps one end busy for {} of its time. "
        "`psbench info` lists the transports that reach GPU memory directly.",
        format_percent(found.busy_share));
  }

  std::string operator()(const finding::Nothing& found) const {
    return fmt::format(
        "the receiver moves data for {} of its time, adds for {} and waits for {}, and no counter "
        "says why. Record a timeline with `psbench run --trace trace.json`.",
        format_percent(found.moving_share), format_percent(found.adding_share),
        format_percent(found.waiting_share));
  }

 private:
  static constexpr std::uint64_t kLargeChunk = 256 << 10;

  // A hybrid step has servers too, but always adds, and mostly on the workers.
  [[nodiscard]] bool only_servers() const {
    return measured_.params.ps > 0 && measured_.params.strategy != "hybrid";
  }

  [[nodiscard]] double chunks_in_a_shard() const {
    const Params& params = measured_.params;
    const bool uncut = params.strategy == "broadcast" || measured_.algorithm == "doubling";
    const std::uint32_t segments = uncut ? 1 : params.workers;
    return std::round(operation_mb(measured_) * kBytesPerMb) /
           (only_servers() ? params.ps : segments) / static_cast<double>(measured_.chunk_bytes);
  }

  [[nodiscard]] bool has_small_chunks() const {
    return !measured_.blocks && measured_.params.chunk != "auto" &&
           measured_.chunk_bytes < kLargeChunk && chunks_in_a_shard() >= 2;
  }

  [[nodiscard]] std::string more_at_once() const {
    const Params& params = measured_.params;
    const bool can_overlap = (params.strategy == "push" || params.strategy == "pull") &&
                             !params.sync && !measured_.blocks;
    return can_overlap ? "Raise --size, or overlap operations by raising --in-flight."
                       : "Raise --size.";
  }

  [[nodiscard]] std::string on(const std::string& host) const {
    return measured_.counters.size() > 1 ? " on " + host : "";
  }

  // Left alone, they follow the kernel's settings.
  [[nodiscard]] std::string given_window_options() const {
    std::string flags;
    for (const std::string& option : fact_keys_of(measured_).window) {
      if (measured_.params.options.contains(option)) flags += "--set " + option + ", ";
    }
    return flags.empty() ? flags : flags + "or leave the buffers to ";
  }

  const Case& measured_;
};

}  // namespace

Limit limit_of(const Diagnosis& diagnosis, const Case& measured) {
  const CauseName& name = name_of(diagnosis.finding);
  Limit limit{.cause = name.key,
              .sentence = fmt::format("{}: {}",
                                      cause_of(diagnosis.finding) == Cause::Unknown
                                          ? "The limit is unknown"
                                          : std::string("Limited by ") + name.in_words,
                                      std::visit(Explanation(measured), diagnosis.finding))};
  const auto record = [&](const std::string& key, double value) { limit.evidence[key] = value; };
  std::visit([&](const auto& found) { for_each_field(found, record); }, diagnosis.finding);
  if (const auto& ceiling = diagnosis.ceiling) {
    limit.ceiling = ceiling_name(ceiling->kind);
    limit.ceiling_mb_per_s = ceiling->mb_per_s;
    limit.share = ceiling->share;
    limit.sentence += fmt::format(" It reaches {:.0f}% of {} ({} MB/s).", 100 * ceiling->share,
                                  ceiling_name(ceiling->kind), format_figure(ceiling->mb_per_s));
  }
  return limit;
}

std::string cause_in_words(const std::string& cause) {
  for (const CauseName& name : kCauseNames) {
    if (cause == name.key) return name.in_words;
  }
  return "";
}

std::string disturbance_text(const Case& measured) {
  const auto found = find_disturbance(measured);
  return found ? std::string("DISTURBED by ") + name_of(*found).in_words : "";
}

std::vector<std::string> warnings_about(const Case& measured) {
  std::vector<std::string> warnings;
  for (const Bypass& bypass : find_bypasses(measured)) {
    warnings.push_back(fmt::format(
        "THE DATA DID NOT CROSS {} on {}, which received {} while the tasks got {}. This rate is "
        "not that network's; check --interface and the transport's device options.",
        fmt::join(bypass.nics, " or "), bypass.host, format_rough_size(bypass.counted_bytes),
        format_rough_size(bypass.payload_bytes)));
  }
  const std::string cause = measured.limit.value_or(Limit{}).cause;
  if (const double lost = lost_share(Evidence(measured));
      lost > 0 && cause != "loss" && cause != "wire")
    warnings.push_back(
        fmt::format("{:.1f}% of TCP's segments were lost and sent again.", 100 * lost));
  if (const std::size_t count = count_disturbed(measured);
      count > 0 && !find_disturbance(measured)) {
    warnings.push_back(fmt::format(
        "In {} of {} launches the tasks were kept from their CPUs, which widens the interval.",
        count, measured.repetitions.size()));
  }
  return warnings;
}

std::string slow_sentence(const SlowPart& part) {
  const std::string rate = fmt::format("{} MB/s ({} Mbit/s)", format_figure(part.mb_per_s),
                                       format_figure(8 * part.mb_per_s));
  const std::string usual = format_figure(part.usual_mb_per_s);
  if (part.hosts.size() == 2) {
    return fmt::format(
        "The link between {} and {} is slow: it carries {}, and other pairs of hosts {} MB/s each.",
        part.hosts[0], part.hosts[1], rate, usual);
  }
  return fmt::format(
      "Host {} is slow: its {} links carry {} together, and those of the fastest such host {} "
      "MB/s.",
      fmt::join(part.hosts, ", "), part.links, rate, usual);
}

void add_sentences(Case& measured) {
  for (SlowPart& part : measured.slow) part.sentence = slow_sentence(part);
}

}  // namespace psbench::results
