#include "psbench/results/report/load_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "psbench/results/analysis/statistics.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

std::string duration_or_blank(std::optional<double> us) {
  return us ? format_duration_us(*us) : "";
}
std::string factor_text(double factor) { return format_figure(factor) + "x"; }

std::string retransmissions_in_words(std::uint64_t count) {
  return fmt::format("{} retransmission{}", count, count == 1 ? "" : "s");
}

template <class Figures>
std::string shares_of(const Figures& figures) {
  constexpr std::size_t kMostListed = 16;
  if (!figures.worker_shares || figures.worker_shares->empty() || !figures.fairness) return "";
  Lines shares;
  for (const double share : *figures.worker_shares)
    shares.push_back(fmt::format("{:.1f}%", 100 * share));
  const auto [least, most] = std::ranges::minmax(*figures.worker_shares);
  if (shares.size() > kMostListed)
    shares = {fmt::format("{:.2f}% to {:.2f}%", 100 * least, 100 * most)};
  return fmt::format("workers' shares while all ran: {}; Jain's index {:.3f}",
                     fmt::join(shares, ", "), *figures.fairness);
}

std::string background_rate(const Background& background) {
  return (background.busbw_mb_per_s ? "busbw " : "") +
         format_rate(background.busbw_mb_per_s.value_or(background.mb_per_s));
}

double offered_per_s(const Entry* entry) {
  return entry->result->open_loop.value_or(OpenLoop{}).offered_per_s;
}

double p99_of(const Entry* entry) {
  return entry->result->latency_us.value_or(Latency{}).p99.value_or(0);
}

bool is_overloaded(const Entry* entry) {
  return entry->result->open_loop.value_or(OpenLoop{}).overloaded;
}

std::string load_in_words(const Entry* entry) {
  return fmt::format("--rate {}, with a p99 of {} at {}", entry->result->params.text("rate"),
                     format_duration_us(p99_of(entry)), rate_text(*entry->result));
}

// Each case is judged by the bound of the file that it came from.
std::optional<double> max_latency_us(const Report& report, const Entry& entry) {
  for (const Source& source : report.sources()) {
    const Facts& method = source.document.context.sweep;
    const auto is_it = [&](const Case& each) { return &each == entry.result; };
    if (!method.contains(kMaxLatencyKey) || std::ranges::none_of(source.document.cases, is_it))
      continue;
    if (const auto seconds = parse_seconds(method.at(kMaxLatencyKey))) return *seconds * 1e6;
  }
  return std::nullopt;
}

std::string highest_rate_sentence(const Entries& points, std::optional<double> bound_us) {
  const auto passes = [&](const Entry* point) {
    return !is_overloaded(point) && p99_of(point) < bound_us.value_or(HUGE_VAL);
  };
  const std::string aim =
      bound_us ? "keeps p99 under " + format_duration_us(*bound_us) : "the path sustains";
  const auto best = std::find_if(points.rbegin(), points.rend(), passes);
  if (best == points.rend()) {
    return fmt::format("There is no rate here that {}. The lowest is {}{}.", aim,
                       load_in_words(points.front()),
                       is_overloaded(points.front()) ? ", and is overloaded" : "");
  }
  std::string text = fmt::format("The highest rate that {} is {}.", aim, load_in_words(*best));
  if (best == points.rbegin()) text += " No higher rate was tried.";
  if (const auto lower = std::find_if_not(best, points.rend(), passes); lower != points.rend())
    text += fmt::format(" But the lower --rate {} does not pass.",
                        (*lower)->result->params.text("rate"));
  return text;
}

}  // namespace

std::string interval_line(const Interval& interval) {
  std::string line =
      fmt::format("{:>13} s  {}{:>12}",
                  fmt::format("{:.2f}-{:.2f}", interval.start_seconds,
                              interval.start_seconds + interval.seconds),
                  interval.busbw_mb_per_s ? "busbw" : "",
                  format_bit_rate(interval.busbw_mb_per_s.value_or(interval.mb_per_s)));
  if (interval.retransmissions) {
    line += fmt::format("  {:>5} retransmission{}", *interval.retransmissions,
                        *interval.retransmissions == 1 ? " " : "s");
  }
  if (interval.rtt_us) line += "  RTT " + format_duration_us(*interval.rtt_us);
  return line;
}

std::string retransmissions_text(const Case& shown) {
  std::uint64_t retransmissions = 0;
  std::vector<double> rtts;
  for (const Repetition& launch : shown.repetitions) {
    for (const Interval& interval : launch.intervals.value_or(std::vector<Interval>{})) {
      retransmissions += interval.retransmissions.value_or(0);
      if (interval.rtt_us) rtts.push_back(*interval.rtt_us);
    }
  }
  if (rtts.empty()) return "";
  return fmt::format("TCP: {}, median RTT {}", retransmissions_in_words(retransmissions),
                     format_duration_us(median(rtts)));
}

std::string latency_text(const Latency& latency) {
  Lines parts;
  for (const auto& [name, value] : {std::pair("min", latency.min),
                                    {"mean", latency.mean},
                                    {"p50", latency.p50},
                                    {"p90", latency.p90},
                                    {"p99", latency.p99},
                                    {"p99.9", latency.p999},
                                    {"max", latency.max}}) {
    if (value) parts.push_back(fmt::format("{} {}", name, format_duration_us(*value)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string open_loop_text(const Case& shown) {
  if (!shown.open_loop) return "";
  const Latency& late = shown.open_loop->lateness_us;
  // All ranks of a job take part in each of its steps.
  const double ranks = shown.step ? shown.params.workers() : 1;
  return fmt::format("{} of {} {} a second; the generator ran late by {}",
                     format_count(shown.operations_per_s.value_or(0) / ranks),
                     format_count(shown.open_loop->offered_per_s / ranks),
                     shown.step ? "steps" : "operations",
                     latency_text({.p50 = late.p50, .p99 = late.p99, .max = late.max}));
}

std::string shares_text(const Case& shown) { return shares_of(shown); }

Parts background_parts(const Case& shown) {
  if (!shown.background || !shown.latency_us) return {};
  const Background& background = *shown.background;
  const Latency alone = background.alone.latency_us.value_or(Latency{});
  const LoadFactors factor = background.factor.value_or(LoadFactors{});
  Table table = Table::with_columns({"", rate_name(shown), "p50", "p99", "p99.9"});
  for (const auto& [title, rate, latency] :
       {std::tuple("alone", background.alone.mb_per_s, alone),
        {"under load", total_rate(shown).median, *shown.latency_us}}) {
    table.rows.push_back({title, format_bit_rate(rate * busbw_factor(shown)),
                          duration_or_blank(latency.p50), duration_or_blank(latency.p99),
                          duration_or_blank(latency.p999)});
  }
  const double p999_factor = shown.latency_us->p999.value_or(0) / alone.p999.value_or(HUGE_VAL);
  table.rows.push_back({"factor", factor_text(factor.mb_per_s), factor_text(factor.p50),
                        factor_text(factor.p99), p999_factor > 0 ? factor_text(p999_factor) : ""});
  Parts parts{table};
  append(parts,
         paragraphs(
             {fmt::format("background {}: {}, {}", with_readable_sizes(background.name),
                          background_rate(background),
                          background.verified ? "verified" : "NOT verified"),
              headed(shares_of(background).empty() ? "" : "background", shares_of(background))}));
  return parts;
}

Table background_table(const Entries& entries, const RowLabels& labels) {
  Table table = Table::with_columns({"case", "p50 alone", "p50", "factor", "p99 alone", "p99",
                                     "factor", "rate factor", "background", "its fairness"});
  for (const Entry* entry : entries) {
    const Case& shown = *entry->result;
    if (!shown.background || !shown.latency_us) continue;
    const Background& background = *shown.background;
    const Latency alone = background.alone.latency_us.value_or(Latency{});
    const LoadFactors factor = background.factor.value_or(LoadFactors{});
    table.rows.push_back({labels.phrase(*entry), duration_or_blank(alone.p50),
                          duration_or_blank(shown.latency_us->p50), factor_text(factor.p50),
                          duration_or_blank(alone.p99), duration_or_blank(shown.latency_us->p99),
                          factor_text(factor.p99), factor_text(factor.mb_per_s),
                          format_bit_rate(background.busbw_mb_per_s.value_or(background.mb_per_s)),
                          background.fairness ? fmt::format("{:.3f}", *background.fairness) : ""});
  }
  return table;
}

std::vector<Group> load_curves(const Report& report) {
  std::vector<Group> curves = group_by(report.rated(), [](const Entry& e) {
    return e.result->open_loop ? headed(e.series, describe_workload(*e.result, {"rate"})) : "";
  });
  for (Group& curve : curves) std::ranges::sort(curve.entries, {}, offered_per_s);
  return curves;
}

Lines load_conclusions(const Report& report, const RowLabels& labels) {
  constexpr std::size_t kMostBackgrounds = 8;
  Lines lines;
  for (const auto& [title, points] : load_curves(report)) {
    const std::optional<double> bound = max_latency_us(report, *points.front());
    if (points.size() == 1 && !bound && points.front()->result->background) continue;
    lines.push_back(
        headed(labels.phrase(*points.front(), {"rate"}), highest_rate_sentence(points, bound)));
  }
  Lines costs;
  for (const Entry* entry : report.rated()) {
    const auto& background = entry->result->background;
    if (!background || !background->factor) continue;
    costs.push_back(headed(
        labels.phrase(*entry),
        fmt::format("Beside {} of background traffic, the median latency is {} and the rate {} of "
                    "what they are alone.",
                    background_rate(*background), factor_text(background->factor->p50),
                    factor_text(background->factor->mb_per_s))));
  }
  if (costs.size() <= kMostBackgrounds) append(lines, costs);
  return lines;
}

}  // namespace psbench::results
