#include "psbench/results/report/check_findings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "psbench/results/analysis/fleet.h"
#include "psbench/results/report/figures.h"

namespace psbench::results {
namespace {

std::string rate_text(double mb_per_s) {
  return fmt::format("{} MB/s ({} Gbit/s)", format_figure(mb_per_s),
                     format_figure(mb_per_s / kMbInAGbit));
}

class Wording {
 public:
  explicit Wording(const FleetFinding& finding) : finding_(finding) {}

  [[nodiscard]] std::string sentence() const {
    const std::string& kind = finding_.kind;
    if (kind == kind::kCongested) return congested();
    if (kind == kind::kSlow) return slow();
    if (kind == kind::kLatency) return latency();
    if (kind == kind::kLossy) {
      return fmt::format("{} loses {:.2g}% of its packets, even under light traffic. {}", subject(),
                         100 * figure("loss"), where_to_look());
    }
    const std::string reason = finding_.reason.value_or("");
    if (kind == kind::kCorrupt)
      return fmt::format("{} spoils data: {}. Keep jobs off it.", subject(), reason);
    if (finding_.hosts.size() == 1)
      return fmt::format("{}{} cannot be reached: {}.", finding_.hosts[0], on_rail(), reason);
    return fmt::format("{} carries no data: {}.", subject(), reason);
  }

 private:
  [[nodiscard]] bool has(const std::string& key) const { return finding_.evidence.contains(key); }
  [[nodiscard]] double figure(const std::string& key) const {
    return find_counter(finding_.evidence, key).value_or(0);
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
    if (hosts.size() != 1) return "Every pair" + on_rail();
    if (both) return fmt::format("The way in and out of {}{}", hosts[0], on_rail());
    return fmt::format("The way {} {}{}", finding_.direction == direction::kIn ? "into" : "out of",
                       hosts[0], on_rail());
  }

  [[nodiscard]] const char* where_to_look() const {
    if (finding_.hosts.size() == 1) return "Look at its NIC, its cable and its switch port.";
    if (finding_.hosts.size() == 2) return "Look at the switches and the rules between the two.";
    return "Look at what all of them share.";
  }

  [[nodiscard]] std::string slow() const {
    const double rate = figure("mb_per_s");
    const bool by_median = has("median_mb_per_s");
    const double usual = figure(by_median ? "median_mb_per_s" : "best_mb_per_s");
    const std::string against =
        has("min_mb_per_s") ? "below the --min-rate of " + rate_text(figure("min_mb_per_s"))
                            : fmt::format("{:.0f}% of the {} pair's {} MB/s", 100 * rate / usual,
                                          by_median ? "median" : "best", format_figure(usual));
    return fmt::format("{} is slow: {}{}, {}. {}", subject(),
                       finding_.hosts.size() > 2 ? "one has " : "", rate_text(rate), against,
                       where_to_look());
  }

  [[nodiscard]] std::string latency() const {
    const bool by_median = has("median_latency_us");
    const std::string against =
        has("max_latency_us")
            ? "above the --max-latency of " + format_duration_us(figure("max_latency_us"))
            : fmt::format(
                  "where the {} pair takes {}", by_median ? "median" : "best",
                  format_duration_us(figure(by_median ? "median_latency_us" : "best_latency_us")));
    return fmt::format("{} is late: a round trip takes {}, {}.", subject(),
                       format_duration_us(figure("latency_us")), against);
  }

  [[nodiscard]] std::string congested() const {
    std::vector<std::string> groups;
    for (const auto& group : finding_.groups.value_or(std::vector<std::vector<std::string>>{}))
      groups.push_back("[" + some_names(group) + "]");
    const std::string who = groups.empty() ? "among " + some_names(finding_.hosts)
                                           : fmt::format("between {}", fmt::join(groups, " and "));
    return fmt::format(
        "Traffic {}{} is congested: a pair has {} alone, but {} MB/s when all hosts send at once, "
        "and a "
        "round trip goes from {} to {}. {}",
        who, on_rail(), rate_text(figure("alone_mb_per_s")), format_figure(figure("mb_per_s")),
        format_duration_us(figure("median_latency_us")), format_duration_us(figure("latency_us")),
        groups.empty() ? "No groups of hosts show, so look at the spine, and at whether a host can "
                         "send and receive at full rate together."
                       : "Look at the links between their switches.");
  }

  const FleetFinding& finding_;
};

std::string medians_of(const std::vector<PairFigures>& pairs) {
  const auto rate = quantile_of(pairs, &PairFigures::mb_per_s);
  const auto latency = quantile_of(pairs, &PairFigures::latency_us);
  if (!rate || !latency) return "";
  return fmt::format("{} and a round trip of {}", rate_text(*rate), format_duration_us(*latency));
}

}  // namespace

std::string sentence_of(const FleetFinding& finding) { return Wording(finding).sentence(); }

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
  if (count == 0) return fmt::format("Checked {}: no finding, and all data was verified.", what);
  return fmt::format("Checked {}: {} finding{}.", what, count, count == 1 ? "" : "s");
}

std::string rail_summary(const Rail& rail) {
  const std::string alone = medians_of(rail.pairs);
  const std::string loaded = medians_of(rail.loaded);
  if (alone.empty()) return rail.name + ": no pair has a rate.";
  return fmt::format("{}: the median of {} pairs has {}.{}", rail.name, rail.pairs.size(), alone,
                     loaded.empty() ? "" : " With all hosts at once, it has " + loaded + ".");
}

std::string some_names(const std::vector<std::string>& names) {
  constexpr std::ptrdiff_t kMostNames = 16;
  if (std::ssize(names) <= kMostNames) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(names.begin(), names.begin() + kMostNames, ", "),
                     std::ssize(names) - kMostNames);
}

}  // namespace psbench::results
