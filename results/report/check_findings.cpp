#include "psbench/results/report/check_findings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>
#include <sstream>

#include "psbench/base/dates.h"
#include "psbench/results/analysis/fleet.h"

namespace psbench::results {
namespace {

class Wording {
 public:
  explicit Wording(const FleetFinding& finding) : finding_(finding) {}

  [[nodiscard]] std::string sentence() const {
    const std::string& kind = finding_.kind;
    if (kind == kind::kCongested)
      return (finding_.switch_part ? full_uplinks() : congested()) + credit_waits();
    if (kind == kind::kSlow)
      return (has("port_mb_per_s") ? below_ports() : slow()) + credit_waits();
    if (kind == kind::kLatency) return latency();
    if (kind == kind::kUnstable) return unstable();
    if (kind == kind::kLossy) {
      return fmt::format("{} loses {:.2g}% of {}, even under light traffic. {}", subject(),
                         100 * figure("loss"), traffic("the packets", "its packets"),
                         where_to_look());
    }
    if (kind == kind::kCorrupt) {
      return fmt::format("{} corrupts {}: {}. Keep jobs off it.", subject(),
                         traffic("the data", "data"), reason());
    }
    if (has("path_mtu")) return small_mtu();
    if (is_of_hosts()) return fmt::format("{} cannot be reached: {}.", subject(), reason());
    return fmt::format("{} carries no data: {}.", subject(), reason());
  }

  [[nodiscard]] std::string note() const {
    return fmt::format("the fabric is oversubscribed {}{}, which --oversubscription allows",
                       ratio(), finding_.switch_part ? " at " + switch_names() : "");
  }

 private:
  [[nodiscard]] bool is_of_ports() const { return finding_.switch_part == switch_part::kPorts; }
  // Whether the subject is one host, or each host of a switch.
  [[nodiscard]] bool is_of_hosts() const { return finding_.host_at_fault() || is_of_ports(); }

  [[nodiscard]] std::string switch_names() const {
    return finding_.switch_.value_or(
        some_names(finding_.switches.value_or(std::vector<std::string>{})));
  }

  [[nodiscard]] std::string ratio() const {
    return fmt::format("{:.1f}:1", figure("oversubscription"));
  }

  [[nodiscard]] bool has(const std::string& key) const { return finding_.evidence.contains(key); }
  [[nodiscard]] double figure(const std::string& key) const {
    return counter_or_zero(finding_.evidence, key);
  }

  [[nodiscard]] std::string on_rail() const {
    if (finding_.nic) return " on " + *finding_.nic;
    return finding_.rail ? " on " + *finding_.rail : "";
  }

  [[nodiscard]] std::string subject() const {
    const std::vector<std::string>& hosts = finding_.hosts;
    const bool both = finding_.direction == direction::kBoth;
    if (is_of_ports()) {
      return fmt::format("{} host of the switch {}{}",
                         has("other_hosts") ? "Nearly every" : "Every", switch_names(), on_rail());
    }
    if (finding_.switches)
      return fmt::format("The path between the switches {}{}", switch_names(), on_rail());
    if (finding_.switch_) {
      const char* way = finding_.direction == direction::kIn ? "into" : "out of";
      return fmt::format("The uplink {} the switch {}{}", both ? "of" : way, switch_names(),
                         on_rail());
    }
    if (hosts.size() == 2 && !has("port_mb_per_s")) {
      return fmt::format(
          fmt::runtime(both ? "The path between {} and {}{}" : "The path from {} to {}{}"),
          hosts[0], hosts[1], on_rail());
    }
    return (hosts.size() == 1 ? hosts[0] : "Every pair") + on_rail();
  }

  [[nodiscard]] std::string reason() const { return finding_.reason.value_or(""); }

  // Says what the host does in the faulty direction.
  [[nodiscard]] const char* verb() const {
    if (finding_.direction == direction::kBoth) return "sends and receives";
    return finding_.direction == direction::kIn ? "receives" : "sends";
  }

  [[nodiscard]] std::string traffic(const char* of_host, const char* of_path) const {
    return is_of_hosts() ? fmt::format("{} that it {}", of_host, verb()) : of_path;
  }

  [[nodiscard]] const char* where_to_look() const {
    if (is_of_ports()) return "Look at the switch and its ports' settings, and not at the hosts.";
    if (finding_.switches) return "Look at the links between them, and at the spines.";
    if (finding_.switch_) return "Look at its links to the spines, and not at its hosts.";
    if (has("rails")) return "Look at the PCIe links that its NICs share, and at its memory.";
    if (finding_.hosts.size() == 1) return "Look at its NIC, its cable and its switch port.";
    if (finding_.hosts.size() == 2) return "Look at the switches and the rules between the two.";
    return "Look at what all of them share.";
  }

  // Gives the figure that a pair was judged against, and says whose it is.
  [[nodiscard]] std::pair<double, std::string> basis(const std::string& unit) const {
    if (has("best_" + unit)) return {figure("best_" + unit), "the best pair"};
    if (has("healthy_" + unit)) return {figure("healthy_" + unit), "a healthy pair"};
    return {figure("median_" + unit), "the median pair"};
  }

  [[nodiscard]] std::string slow() const {
    const double rate = figure("mb_per_s");
    const auto [usual, whose] = basis("mb_per_s");
    const std::string against =
        has("min_mb_per_s") ? "below the --min-rate of " + format_bit_rate(figure("min_mb_per_s"))
                            : fmt::format("{:.2g}% of {}'s {}", std::min(99.0, 100 * rate / usual),
                                          whose, format_bit_rate(usual));
    return fmt::format("{} {}{}: {}{}, {}. {}", subject(),
                       is_of_hosts() ? fmt::format("{} slowly", verb()) : "is slow",
                       has("rails") ? " with all of its rails at once" : "",
                       finding_.hosts.size() > 2 ? "one has " : "", format_bit_rate(rate), against,
                       where_to_look());
  }

  [[nodiscard]] std::string below_ports() const {
    return fmt::format(
        "{} is far below its ports' {}: the best has {}, with its CPUs idle for {} of the time. "
        "Look at the PCIe links, the MTU and any rate limit, or give --min-rate if this rate is "
        "intended.",
        subject(), format_bit_rate(figure("port_mb_per_s")), format_bit_rate(figure("mb_per_s")),
        format_percent(1 - figure("busy_share")));
  }

  [[nodiscard]] std::string credit_waits() const {
    if (!has("xmit_wait")) return "";
    return fmt::format(
        " By port_xmit_wait, the sender waited for credits for about {} of the time, so "
        "the fabric or the receiver holds it back.",
        format_percent(figure("xmit_wait")));
  }

  [[nodiscard]] std::string full_uplinks() const {
    const std::string figures = fmt::format("carries {}, where one pair of healthy hosts has {}",
                                            format_bit_rate(figure("uplink_mb_per_s")),
                                            format_bit_rate(figure("healthy_mb_per_s")));
    if (has("thin")) {
      return fmt::format("{} is thinner than the others: it {}, and so is oversubscribed {}. {}",
                         subject(), figures, ratio(), where_to_look());
    }
    return fmt::format(
        "The fabric{} is oversubscribed {} at {}: an uplink {}. {}", on_rail(), ratio(),
        switch_names(), figures,
        has("max_oversubscription")
            ? fmt::format("--oversubscription allows {:g}:1.", figure("max_oversubscription"))
            : "If it is so by design, give --oversubscription.");
  }

  [[nodiscard]] std::string latency() const {
    const auto [usual, whose] = basis("latency_us");
    const std::string against =
        has("max_latency_us")
            ? "above the --max-latency of " + format_duration_us(figure("max_latency_us"))
            : fmt::format("where {} takes {}", whose, format_duration_us(usual));
    return fmt::format("{} has a high latency: a round trip takes {}, {}.", subject(),
                       format_duration_us(figure("latency_us")), against);
  }

  [[nodiscard]] std::string unstable() const {
    const double count = figure("count");
    const std::string times = count == 1 ? "once" : fmt::format("{:.0f} times", count);
    if (has("crashes")) {
      return fmt::format("{} is unstable: its tasks crashed {} ({}). Look at its kernel log.",
                         subject(), times, reason());
    }
    if (has("link_errors")) {
      return fmt::format(
          "{} has a marginal link: its port's {} rose by {:.0f} during the check. {}", subject(),
          reason(), count,
          is_of_ports() ? where_to_look() : "Reseat or replace its cable and transceivers.");
    }
    if (has("link_downs"))
      return fmt::format("{} is unstable: its link went down {}. {}", subject(), times,
                         where_to_look());
    return fmt::format("{} is unstable: transfers failed {} ({}), and others worked. {}", subject(),
                       times, reason(), where_to_look());
  }

  [[nodiscard]] std::string small_mtu() const {
    return fmt::format(
        "{} drops large packets: the path's MTU is about {:.0f} bytes{}. Give the switch ports and "
        "the interfaces the same MTU.",
        finding_.host_at_fault() ? "The path to " + subject() : subject(), figure("path_mtu"),
        has("interface_mtu")
            ? fmt::format(", and the interface's is {:.0f}", figure("interface_mtu"))
            : "");
  }

  [[nodiscard]] std::string congested() const {
    std::vector<std::string> groups;
    for (const auto& group : finding_.groups.value_or(std::vector<std::vector<std::string>>{}))
      groups.push_back("[" + some_names(group) + "]");
    const std::string who = groups.empty() ? "among " + some_names(finding_.hosts)
                                           : fmt::format("between {}", fmt::join(groups, " and "));
    return fmt::format(
        "Traffic {}{} is congested: a pair has {} alone, but {} when all hosts send at once, and a "
        "round trip goes from {} to {}. {}",
        who, on_rail(), format_bit_rate(figure("alone_mb_per_s")),
        format_bit_rate(figure("mb_per_s")), format_duration_us(figure("median_latency_us")),
        format_duration_us(figure("latency_us")),
        groups.empty()
            ? "The slow pairs form no groups, so look at the spine, and at whether a host can "
              "send and receive at full rate together."
            : "Look at the links between their switches.");
  }

  const FleetFinding& finding_;
};

std::string medians_of(const std::vector<PairFigures>& pairs) {
  const auto rate = quantile_of(pairs, &PairFigures::mb_per_s);
  const auto latency = quantile_of(pairs, &PairFigures::latency_us);
  if (!rate) return "";
  if (!latency) return format_rate(*rate);
  return fmt::format("{} and a round trip of {}", format_rate(*rate), format_duration_us(*latency));
}

std::string age_of_kept_pairs(const Rail& rail, const std::string& date) {
  std::size_t kept = 0;
  std::string oldest = date;
  for (const PairFigures& pair : rail.pairs) {
    if (!pair.date || *pair.date >= date) continue;
    ++kept;
    oldest = std::min(oldest, *pair.date);
  }
  if (kept == 0) return "";
  const std::int64_t age = parse_date(date).value_or(0) - parse_date(oldest).value_or(0);
  return fmt::format(
      " {} of the pairs {} kept from an earlier run. The oldest was measured at {}, and was {} "
      "old when this run began.",
      kept, kept == 1 ? "was" : "were", oldest,
      age < 120 ? fmt::format("{} s", age)
                : fmt::format("{} h {} min", age / 3600, age % 3600 / 60));
}

}  // namespace

std::string sentence_of(const FleetFinding& finding) { return Wording(finding).sentence(); }

std::string note_of(const FleetFinding& congestion) { return Wording(congestion).note(); }

std::string sentence_of(const Location& location) {
  std::vector<std::string> parts{location.host + (location.nic ? " " + *location.nic : "")};
  for (const auto& [title, value] : {std::pair("", location.address),
                                     {"MAC ", location.mac},
                                     {"GUID ", location.guid},
                                     {"PCI ", location.pci},
                                     {"switch ", location.switch_},
                                     {"port ", location.port},
                                     {"rack ", location.rack}}) {
    if (value) parts.push_back(title + *value);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string sentence_of(const Unchecked& unchecked) {
  return fmt::format("{}{}. {}", some_names(unchecked.hosts),
                     unchecked.rail ? " on " + *unchecked.rail : "", unchecked.sentence);
}

std::string sentence_of(const HostDifference& difference) {
  return fmt::format("{}: {} on {}, and otherwise mostly {}", difference.property, difference.value,
                     some_names(difference.hosts), difference.usual);
}

std::string check_headline(const Document& document, const Check& check) {
  const std::string what =
      fmt::format("{} hosts{}{}", document.context.hosts.size(),
                  check.transport.empty() ? "" : " over " + check.transport,
                  check.emulated ? " (EMULATED: " + *check.emulated + ")" : "");
  if (!document.findings) return fmt::format("The check of {} is unfinished.", what);
  const std::size_t count = document.findings->size();
  if (count == 0 && !check.unchecked.empty())
    return fmt::format("The check of {} is inconclusive: part of the fleet is unchecked.", what);
  if (count == 0) return fmt::format("Checked {}: no finding, and all data was verified.", what);
  return fmt::format("Checked {}: {} finding{}{}.", what, count, count == 1 ? "" : "s",
                     check.unchecked.empty() ? "" : ", and part of the fleet is unchecked");
}

std::string rail_summary(const Rail& rail, const std::string& date) {
  const std::string alone = medians_of(rail.pairs);
  const std::string loaded = medians_of(rail.loaded);
  if (alone.empty()) return rail.name + ": no pair has a rate.";
  const auto rated = std::ranges::count_if(
      rail.pairs, [](const PairFigures& pair) { return pair.mb_per_s.has_value(); });
  return fmt::format("{}: the median of {} pairs has {}.{}{}", rail.name, rated, alone,
                     loaded.empty() ? "" : " With all hosts at once, it has " + loaded + ".",
                     age_of_kept_pairs(rail, date));
}

BitUnit unit_for(const Rail& rail) {
  // A pair that carries next to nothing must not push all others into kbit/s.
  double slowest = kMbInAGbit;
  for (const PairFigures& pair : rail.pairs)
    slowest = std::min(slowest, pair.mb_per_s.value_or(slowest));
  return BitUnit::suiting(std::max(slowest, kMbInAGbit / 1000));
}

std::string some_names(const std::vector<std::string>& names, std::ptrdiff_t most) {
  if (std::ssize(names) <= most) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(names.begin(), names.begin() + most, ", "),
                     std::ssize(names) - most);
}

}  // namespace psbench::results
