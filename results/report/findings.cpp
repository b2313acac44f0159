#include "psbench/results/report/findings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <vector>

#include "psbench/results/report/advice.h"
#include "psbench/results/report/report.h"

namespace psbench::results {
namespace {

// These are in the order of Ceiling::Kind.
constexpr std::array kCeilingNames{"the in-process add", "the same link without the add",
                                   "the NIC's rate"};

struct CauseName {
  const char* key;
  const char* in_words;
};

// These are in the order of Cause.
constexpr std::array<CauseName, 12> kCauseNames{{{"wire", "the wire"},
                                                 {"loss", "packet loss"},
                                                 {"window", "the window"},
                                                 {"messages", "the cost of each message"},
                                                 {"copy", "copying"},
                                                 {"add", "the add"},
                                                 {"verification", "verification"},
                                                 {"cores", "too few cores"},
                                                 {"quota", "a CPU quota"},
                                                 {"neighbour", "a busy neighbour"},
                                                 {"shared_gpu", "a shared GPU"},
                                                 {"unknown", ""}}};

std::string share_text(double share) { return share < 0.005 ? "under 1%" : format_percent(share); }

// Says what was observed, for each kind of finding.
class Observation {
 public:
  explicit Observation(const Case& measured) : measured_(measured) {}

  std::string operator()(const finding::Throttled& found) const {
    return fmt::format("the cgroup{} was throttled for {} of the time.", on(found.host),
                       format_percent(found.throttled_share));
  }

  std::string operator()(const finding::CpuTaken& found) const {
    return fmt::format("{}{} took {} of a CPU that the tasks needed.",
                       found.by_hypervisor() ? "the hypervisor" : "other processes", on(found.host),
                       format_percent(found.neighbour_share));
  }

  std::string operator()(const finding::FullNic& found) const {
    return fmt::format(
        "{} {} of the link's rate.",
        found.nic.empty() ? "the payload takes" : found.nic + on(found.host) + " carries",
        format_percent(found.nic_load));
  }

  std::string operator()(const finding::StandingQueue& found) const {
    std::string queue = fmt::format(
        "a standing queue raises the RTT from {} to {}, while the receiver waits for {} of "
        "its time.",
        format_duration_us(found.min_rtt_us), format_duration_us(found.rtt_us),
        format_percent(found.waiting_share));
    if (!found.is_lossy()) return queue;
    return fmt::format(
        "{} Also, {} of TCP's segments were lost, so retransmissions may take up "
        "much of the link.",
        queue, format_percent(found.lost_share));
  }

  std::string operator()(const finding::Backpressure& found) const {
    return fmt::format("the path signals backpressure, with {} counts a second of {}{}.",
                       format_count(found.signals_per_s), found.counter, on(found.host));
  }

  std::string operator()(const finding::Retransmissions& found) const {
    return fmt::format(
        "{:.2f}% of TCP's segments were lost, at an RTT of {}, and the receiver waits for {} "
        "of its time.",
        100 * found.lost_share, format_duration_us(found.rtt_us),
        format_percent(found.waiting_share));
  }

  std::string operator()(const finding::RdmaRetries& found) const {
    return fmt::format("{}{} counted {:.0f}.", found.counter, on(found.host), found.retries);
  }

  std::string operator()(const finding::LinkErrors& found) const {
    return fmt::format("the link has physical errors, since {}{} counted {:.0f}.", found.counter,
                       on(found.host), found.link_errors);
  }

  std::string operator()(const finding::ReceiveWindow& found) const {
    return fmt::format("TCP's receive window was full for {} of the time, at an RTT of {}.",
                       format_percent(found.limited_share), format_duration_us(found.rtt_us));
  }

  std::string operator()(const finding::SendBuffer& found) const {
    return fmt::format("TCP's send buffer holds only {}, at an RTT of {}.",
                       format_rough_size(found.buffer_bytes), format_duration_us(found.rtt_us));
  }

  std::string operator()(const finding::CreditWindow& found) const {
    return fmt::format(
        "with {} in flight, senders run out of credit {} times a second, while the receiver waits "
        "for {} of its time.",
        format_rough_size(found.window_bytes), format_count(found.stalls_per_s),
        format_percent(found.waiting_share));
  }

  std::string operator()(const finding::RoundTrips& found) const {
    return fmt::format("each operation takes {}, of which {} is the base RTT.",
                       format_duration_us(found.latency_us), format_duration_us(found.min_rtt_us));
  }

  std::string operator()(const finding::SmallMessages& found) const {
    return fmt::format("{} of them arrive in a second, with only {} in each.",
                       format_count(found.messages_per_s), format_rough_size(found.message_bytes));
  }

  std::string operator()(const finding::Crowded& found) const {
    return fmt::format("{:.0f} {} {:.0f} {} {} busy.", found.busy_threads,
                       found.busy_threads == 1 ? "thread keeps" : "threads keep", found.cpus,
                       found.cpus == 1 ? "CPU" : "CPUs",
                       format_percent(std::min(1.0, found.cpu_load)));
  }

  std::string operator()(const finding::Adding& found) const {
    return fmt::format("it takes {} of the receiver's time.", format_percent(found.adding_share));
  }

  std::string operator()(const finding::Copying& found) const {
    return fmt::format(
        "the {} spend {} of their time moving data{}.", tasks_of(found.role),
        format_percent(found.moving_share),
        beside({{found.adding_share, "adding"}, {found.verifying_share, "verifying"}}));
  }

  std::string operator()(const finding::Verifying& found) const {
    return fmt::format("the {} spend {} of their time rewriting and checking the test data{}.",
                       tasks_of(found.role), format_percent(found.verifying_share),
                       beside({{found.moving_share, "moving it"}, {found.adding_share, "adding"}}));
  }

  std::string operator()(const finding::GpuStaging& found) const {
    return fmt::format(
        "all data is staged through host memory, which keeps one end busy for {} of its time.",
        format_percent(found.busy_share));
  }

  std::string operator()(const finding::GpuSwitching& found) const {
    return fmt::format(
        "it switches between the tasks' processes, so a message takes {}, and the payload uses {} "
        "of its memory bandwidth.",
        format_duration_us(found.message_us), share_text(found.memory_load));
  }

  std::string operator()(const finding::UnclearQueue& found) const {
    return fmt::format(
        "the receiver waits for {} of its time, and the RTT has risen from {} to {}, with a "
        "deviation of {}. A full link or delayed ACKs could each cause that.",
        format_percent(found.waiting_share), format_duration_us(found.min_rtt_us),
        format_duration_us(found.rtt_us), format_duration_us(found.rtt_deviation_us));
  }

  std::string operator()(const finding::UnseenPath& found) const {
    return fmt::format(
        "the tasks were short of CPU, but the receiver waits for {} of its time, and no counter "
        "shows whether the link is full.",
        format_percent(found.waiting_share));
  }

  std::string operator()(const finding::Nothing& found) const {
    return fmt::format("the receiver spends {} of its time waiting{}, and no counter says why.",
                       format_percent(found.waiting_share),
                       beside({{found.moving_share, "moving data"},
                               {found.adding_share, "adding"},
                               {found.verifying_share, "verifying"}}));
  }

 private:
  static const char* tasks_of(const std::string& role) {
    return role == "ps" ? "servers" : "workers";
  }

  // Gives ", 20% adding and 5% verifying", without the shares that round to nothing.
  static std::string beside(std::initializer_list<std::pair<double, const char*>> activities) {
    std::vector<std::string> parts;
    for (const auto& [share, activity] : activities) {
      if (share >= 0.005) parts.push_back(format_percent(share) + " " + activity);
    }
    std::string text;
    for (const std::string& part : parts) text += (&part == &parts.back() ? " and " : ", ") + part;
    return text;
  }

  [[nodiscard]] std::string on(const std::string& host) const {
    return measured_.counters.size() > 1 ? " on " + host : "";
  }

  const Case& measured_;
};

}  // namespace

Limit limit_of(const Diagnosis& diagnosis, const Case& measured) {
  const Cause cause = cause_of(diagnosis.finding);
  const CauseName& name = kCauseNames.at(static_cast<std::size_t>(cause));
  const std::string verdict = cause == Cause::Unknown ? "The limit is unknown"
                                                      : fmt::format("Limited by {}", name.in_words);
  Limit limit{name.key, verdict + ": " + std::visit(Observation(measured), diagnosis.finding)};
  if (const std::string advice = advice_for(diagnosis.finding, measured); !advice.empty())
    limit.sentence += " " + advice;
  const auto record = [&](std::string_view key, double value) {
    limit.evidence[std::string(key)] = value;
  };
  std::visit([&](const auto& found) { for_each_field(found, record); }, diagnosis.finding);
  if (const auto& ceiling = diagnosis.ceiling) {
    limit.ceiling = kCeilingNames.at(static_cast<std::size_t>(ceiling->kind));
    limit.ceiling_mb_per_s = ceiling->mb_per_s;
    limit.share = ceiling->share;
    limit.sentence += ceiling_sentence(limit, measured);
  }
  return limit;
}

std::string ceiling_sentence(const Limit& limit, const Case& measured) {
  if (!limit.share || *limit.share > 1 || !limit.ceiling || !limit.ceiling_mb_per_s) return "";
  return fmt::format(" It reaches {} of {} ({}{}).", share_text(*limit.share), *limit.ceiling,
                     measured.busbw_mb_per_s ? "busbw " : "",
                     format_byte_rate(*limit.ceiling_mb_per_s * busbw_factor(measured)));
}

std::string cause_in_words(const std::string& cause) {
  for (const CauseName& name : kCauseNames) {
    if (cause == name.key) return name.in_words;
  }
  return "";
}

std::string slow_sentence(const SlowPart& part) {
  const std::string rate = format_rate(part.mb_per_s);
  const std::string usual = format_rate(part.usual_mb_per_s);
  if (part.blocked_share) {
    const std::string verb = part.direction == direction::kIn ? "receives" : "sends";
    return fmt::format(
        "{}{}: {}. Data waited for the network there for at least {} of the run, and on a typical "
        "link for {}.",
        part.hosts.size() == 2 ? "The hop from " : "",
        fmt::format("{} {}{}", fmt::join(part.hosts, " to "),
                    part.direction ? verb + " slowly" : "is slow",
                    part.tasks ? fmt::format(" at {}", fmt::join(*part.tasks, ", ")) : ""),
        format_bit_rate(part.mb_per_s), format_percent(*part.blocked_share),
        format_percent(part.usual_blocked_share.value_or(0)));
  }
  if (part.hosts.size() == 2) {
    return fmt::format(
        "The link between {} and {} is slow: it carries {}, and other pairs of hosts {} each.",
        part.hosts[0], part.hosts[1], rate, usual);
  }
  return fmt::format(
      "Host {} is slow: its {} links carry {} together, and those of the fastest such host {}.",
      fmt::join(part.hosts, ", "), part.links, rate, usual);
}

void add_sentences(Case& measured) {
  for (SlowPart& part : measured.slow) part.sentence = slow_sentence(part);
}

}  // namespace psbench::results
