#include "psbench/results/analysis/summary.h"

#include <algorithm>

#include "psbench/base/text_file.h"
#include "psbench/results/analysis/slow_links.h"
#include "psbench/results/analysis/statistics.h"
#include "psbench/results/analysis/warnings.h"
#include "psbench/results/format/file.h"

namespace psbench::results {
namespace {

template <class Item, class Value>
std::vector<double> column(const std::vector<Item>& items, Value Item::* member) {
  std::vector<double> values;
  values.reserve(items.size());
  for (const Item& item : items) values.push_back(static_cast<double>(item.*member));
  return values;
}

template <class Item, class Value>
Value largest(const std::vector<Item>& items, Value Item::* member) {
  Value most{};
  for (const Item& item : items) most = std::max(most, item.*member);
  return most;
}

// A short row contributes nothing to the columns beyond its end.
std::vector<double> medians_of_columns(const std::vector<std::vector<double>>& rows) {
  std::vector<std::vector<double>> columns;
  for (const std::vector<double>& row : rows) {
    columns.resize(std::max(columns.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) columns[i].push_back(row[i]);
  }
  std::vector<double> medians;
  for (const std::vector<double>& values : columns) medians.push_back(median(values));
  return medians;
}

template <class Item>
std::vector<double> stated(const std::vector<Item>& items, std::optional<double> Item::* member) {
  std::vector<double> values;
  for (const Item& item : items) {
    if (const std::optional<double>& value = item.*member) values.push_back(*value);
  }
  return values;
}

template <class Item>
std::optional<double> median_if_any(const std::vector<Item>& items,
                                    std::optional<double> Item::* member) {
  const std::vector<double> values = stated(items, member);
  return values.empty() ? std::nullopt : std::optional(median(values));
}

Latency typical_latency(const std::vector<Latency>& latencies) {
  const std::vector<double> minima = stated(latencies, &Latency::min);
  return {.p50 = median_if_any(latencies, &Latency::p50),
          .p99 = median_if_any(latencies, &Latency::p99),
          .max = largest(latencies, &Latency::max),
          .min = minima.empty() ? std::nullopt : std::optional(std::ranges::min(minima)),
          .mean = median_if_any(latencies, &Latency::mean),
          .p999 = median_if_any(latencies, &Latency::p999),
          .p90 = median_if_any(latencies, &Latency::p90)};
}

// p50 and p99 are medians over the launches. The other statistics come from all samples together.
template <class Launch>
std::optional<Latency> latency_of(const std::vector<Launch>& launches) {
  std::vector<Latency> latencies;
  for (const Launch& each : launches) {
    if (each.latency_us) latencies.push_back(*each.latency_us);
  }
  if (latencies.empty()) return std::nullopt;
  Latency latency = typical_latency(latencies);
  if (const Histogram all = merged_histogram(launches); all.count() > 0) {
    const Latency pooled = all.latency_us();
    latency.mean = pooled.mean;
    latency.p90 = pooled.p90;
    latency.p999 = pooled.p999;
  }
  return latency;
}

template <class Launch>
void summarise_shares(const std::vector<Launch>& launches, auto& summary) {
  std::vector<std::vector<double>> shares;
  for (const Launch& each : launches) {
    if (each.worker_shares) shares.push_back(*each.worker_shares);
  }
  if (!shares.empty()) summary.worker_shares = medians_of_columns(shares);
  summary.fairness = median_if_any(launches, &Launch::fairness);
}

// One launch that a stall kept from catching up does not show that the rate is too high.
std::optional<OpenLoop> open_loop_of(const std::vector<Repetition>& repetitions) {
  std::vector<Latency> lateness;
  std::size_t overloaded = 0;
  std::optional<OpenLoop> summary;
  for (const Repetition& each : repetitions) {
    if (!each.open_loop) continue;
    summary = each.open_loop;
    lateness.push_back(each.open_loop->lateness_us);
    overloaded += each.open_loop->overloaded ? 1 : 0;
  }
  if (!summary) return std::nullopt;
  return OpenLoop{summary->offered_per_s, typical_latency(lateness),
                  2 * overloaded >= lateness.size()};
}

std::optional<Background> background_of(const Case& measured) {
  std::vector<Background> launches;
  for (const Repetition& each : measured.repetitions) {
    if (each.background) launches.push_back(*each.background);
  }
  if (launches.empty()) return std::nullopt;
  const std::vector<Alone> alone = launches_alone(measured);
  Background summary{.name = launches.front().name,
                     .verified = std::ranges::all_of(launches, &Background::verified),
                     .mb_per_s = median(column(launches, &Background::mb_per_s)),
                     .busbw_mb_per_s = median_if_any(launches, &Background::busbw_mb_per_s),
                     .alone = {median(column(alone, &Alone::mb_per_s)), latency_of(alone)}};
  summarise_shares(launches, summary);
  const auto factor = [](std::optional<double> loaded, std::optional<double> unloaded) {
    return unloaded > 0 ? loaded.value_or(0) / unloaded.value_or(1) : 0;
  };
  const Latency with = measured.latency_us.value_or(Latency{});
  const Latency without = summary.alone.latency_us.value_or(Latency{});
  summary.factor = {factor(measured.mb_per_s.value_or(Estimate{}).median, summary.alone.mb_per_s),
                    factor(with.p50, without.p50), factor(with.p99, without.p99)};
  return summary;
}

RateMatrix typical_matrix(const std::vector<Repetition>& repetitions) {
  std::vector<RateMatrix> rows_of_worker;
  for (const Repetition& repetition : repetitions) {
    const RateMatrix& matrix = repetition.link_mb_per_s;
    rows_of_worker.resize(std::max(rows_of_worker.size(), matrix.size()));
    for (std::size_t i = 0; i < matrix.size(); ++i) rows_of_worker[i].push_back(matrix[i]);
  }
  RateMatrix typical;
  for (const RateMatrix& rows : rows_of_worker) typical.push_back(medians_of_columns(rows));
  return typical;
}

void summarise_links(Case& measured) {
  std::vector<std::vector<double>> rates;
  std::vector<std::vector<double>> blocked;
  for (const Repetition& repetition : measured.repetitions) {
    if (!repetition.describes(measured.links)) continue;
    rates.push_back(repetition.link_rates);
    blocked.push_back(repetition.link_blocked_shares);
  }
  const std::vector<double> typical_rates = medians_of_columns(rates);
  const std::vector<double> typical_blocked = medians_of_columns(blocked);
  for (std::size_t i = 0; i < typical_rates.size(); ++i) {
    measured.links[i].mb_per_s = typical_rates[i];
    measured.links[i].blocked_share = typical_blocked[i];
  }
}

void summarise_nics(std::vector<NicTraffic>& nics, const std::vector<Repetition>& repetitions) {
  std::vector<std::vector<double>> rates;
  for (const Repetition& each : repetitions) {
    if (each.nic_rates && each.nic_rates->size() == nics.size()) rates.push_back(*each.nic_rates);
  }
  for (std::size_t i = 0; const double rate : medians_of_columns(rates)) nics[i++].mb_per_s = rate;
}

void name_slowest_rank(const std::vector<double>& blocked, JobStep& step) {
  std::vector<double> busy = blocked;
  std::erase(busy, 0);
  if (busy.empty()) return;
  const auto slowest = std::ranges::max_element(blocked);
  step.slowest_rank = "worker:" + std::to_string(slowest - blocked.begin());
  step.slowest_factor = *slowest / median(busy);
}

void summarise_step(const std::vector<Repetition>& repetitions, JobStep& step,
                    std::vector<ScheduleRow>& rows) {
  std::vector<StepTimes> launches;
  std::vector<std::vector<double>> row_seconds;
  std::vector<std::vector<double>> blocked;
  for (const Repetition& each : repetitions) {
    if (!each.step || each.step->row_seconds.size() != rows.size()) continue;
    launches.push_back(*each.step);
    row_seconds.push_back(each.step->row_seconds);
    blocked.push_back(each.step->blocked_seconds);
  }
  if (launches.empty()) return;
  const double communication = median(column(launches, &StepTimes::communication_seconds));
  step.seconds = median(column(launches, &StepTimes::seconds));
  step.communication_seconds = communication;
  step.waiting_seconds = median(column(launches, &StepTimes::waiting_seconds));
  if (const double real = step.real_seconds.value_or(0) * step.job_steps * step.scale; real > 0)
    step.share_of_real = communication / real;
  for (std::size_t i = 0; const double seconds : medians_of_columns(row_seconds))
    rows[i++].seconds = seconds;
  name_slowest_rank(medians_of_columns(blocked), step);
}

// Outages are reported separately, and a very short interval is mostly noise.
std::optional<SoakInterval> worst_interval(const Soak& soak) {
  const auto rank = [&](const SoakInterval& each) {
    return std::pair(each.seconds < soak.interval_seconds / 2, each.mb_per_s);
  };
  std::optional<SoakInterval> worst;
  for (const SoakInterval& each : soak.intervals) {
    if (!each.outage && (!worst || rank(each) < rank(*worst))) worst = each;
  }
  return worst;
}

// Up to 0.3.0, only the whole soak had a busbw. Its ratio to the rate holds unless a rank joined.
void add_busbw_to_intervals(Case& measured) {
  if (!measured.soak || measured.soak->intervals.empty() || measured.repetitions.empty()) return;
  std::vector<SoakInterval>& intervals = measured.soak->intervals;
  const Repetition& whole = measured.repetitions.front();
  if (!whole.busbw_mb_per_s || intervals.front().workers != intervals.back().workers) return;
  for (SoakInterval& each : intervals) {
    if (!each.outage && !each.busbw_mb_per_s)
      each.busbw_mb_per_s = each.mb_per_s * *whole.busbw_mb_per_s / whole.mb_per_s;
  }
}

RoleCost typical_cost(const std::vector<RoleCost>& costs) {
  std::vector<double> verifying;
  for (const RoleCost& cost : costs) {
    if (cost.verifying_share) verifying.push_back(*cost.verifying_share);
  }
  // Means, unlike medians, keep the shares summing to one.
  return {.cpu_seconds_per_gb = median(column(costs, &RoleCost::cpu_seconds_per_gb)),
          .moving_share = mean(column(costs, &RoleCost::moving_share)),
          .adding_share = mean(column(costs, &RoleCost::adding_share)),
          .verifying_share = verifying.empty() ? std::nullopt : std::optional(mean(verifying)),
          .waiting_share = mean(column(costs, &RoleCost::waiting_share)),
          .peak_memory_bytes = largest(costs, &RoleCost::peak_memory_bytes),
          .peak_rss_bytes = largest(costs, &RoleCost::peak_rss_bytes)};
}

}  // namespace

std::vector<Alone> launches_alone(const Case& measured) {
  std::vector<Alone> launches;
  for (const Repetition& each : measured.repetitions) {
    if (each.background) launches.push_back(each.background->alone);
  }
  return launches;
}

void summarise(Case& measured) {
  if (measured.repetitions.empty()) return;
  std::vector<double> rates = column(measured.repetitions, &Repetition::mb_per_s);
  if (measured.source) std::erase(rates, 0);
  if (!rates.empty()) measured.mb_per_s = estimate_median(rates);
  measured.algbw_mb_per_s = median_if_any(measured.repetitions, &Repetition::algbw_mb_per_s);
  measured.busbw_mb_per_s = median_if_any(measured.repetitions, &Repetition::busbw_mb_per_s);
  if (measured.soak) {
    measured.soak->worst = worst_interval(*measured.soak);
  } else if (measured.mb_per_s && !measured.source) {
    const double operations_per_s = measured.mb_per_s->median / operation_mb(measured);
    measured.operations_per_s = operations_per_s;
    measured.steps_per_s = operations_per_s / measured.params.workers();
  }

  std::vector<std::vector<double>> worker_rates;
  std::vector<double> message_rates = stated(measured.repetitions, &Repetition::messages_per_s);
  std::map<std::string, std::vector<RoleCost>> costs;
  for (const Repetition& repetition : measured.repetitions) {
    worker_rates.push_back(repetition.worker_mb_per_s);
    if (repetition.messages && repetition.seconds > 0)
      message_rates.push_back(static_cast<double>(*repetition.messages) / repetition.seconds);
    for (const auto& [role, cost] : repetition.roles) costs[role].push_back(cost);
  }

  if (!message_rates.empty()) measured.messages_per_s = median(message_rates);
  measured.worker_mb_per_s = medians_of_columns(worker_rates);
  measured.link_mb_per_s = typical_matrix(measured.repetitions);
  summarise_links(measured);
  if (measured.nics) summarise_nics(*measured.nics, measured.repetitions);
  if (measured.step && measured.schedule)
    summarise_step(measured.repetitions, *measured.step, *measured.schedule);
  if (const auto latency = latency_of(measured.repetitions)) measured.latency_us = latency;
  summarise_shares(measured.repetitions, measured);
  measured.open_loop = open_loop_of(measured.repetitions);
  measured.background = background_of(measured);
  measured.slow = find_slow_parts(measured);
  for (const auto& [role, each] : costs) measured.roles[role] = typical_cost(each);
}

Document parse_document(const std::string& text, const std::string& name) {
  Document document = from_json_text(text, name);
  for (Case& each : document.cases) {
    add_busbw_to_intervals(each);
    if (each.status != status::kFailed) summarise(each);
    add_warnings(each, document.context);
  }
  return document;
}

Document read_document(const std::string& file) {
  return parse_document(read_text_file(file, kResultFile), file);
}

}  // namespace psbench::results
