#include "psbench/results/report/check_findings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>
#include <iomanip>
#include <sstream>

#include "psbench/results/analysis/fleet.h"

namespace psbench::results {
namespace {

class Wording {
 public:
  explicit Wording(const FleetFinding& finding) : finding_(finding) {}

  [[nodiscard]] std::string sentence() const {
    const std::string& kind = finding_.kind;
    if (kind == kind::kCongested) return congested();
    if (kind == kind::kSlow) return slow();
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
    if (finding_.hosts.size() == 1)
      return fmt::format("{} cannot be reached: {}.", subject(), reason());
    return fmt::format("{} carries no data: {}.", subject(), reason());
  }

 private:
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
    if (hosts.size() == 2) {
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
    return finding_.hosts.size() == 1 ? fmt::format("{} that it {}", of_host, verb()) : of_path;
  }

  [[nodiscard]] const char* where_to_look() const {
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
    const std::size_t hosts = finding_.hosts.size();
    return fmt::format(
        "{} {}: {}{}, {}. {}", subject(), hosts == 1 ? fmt::format("{} slowly", verb()) : "is slow",
        hosts > 2 ? "one has " : "", format_bit_rate(rate), against, where_to_look());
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
        finding_.hosts.size() == 1 ? "The path to " + subject() : subject(), figure("path_mtu"),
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
  if (!rate || !latency) return "";
  return fmt::format("{} and a round trip of {}", format_rate(*rate), format_duration_us(*latency));
}

std::time_t seconds_at(const std::string& date) {
  std::tm parts{};
  std::istringstream(date) >> std::get_time(&parts, "%Y-%m-%dT%H:%M:%S");
  return ::timegm(&parts);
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
  const std::time_t age = seconds_at(date) - seconds_at(oldest);
  return fmt::format(
      " {} of the pairs were kept from an earlier run. The oldest was measured at {}, and was {} "
      "old when this run began.",
      kept, oldest,
      age < 120 ? fmt::format("{} s", age)
                : fmt::format("{} h {} min", age / 3600, age % 3600 / 60));
}

}  // namespace

std::string sentence_of(const FleetFinding& finding) { return Wording(finding).sentence(); }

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
