#include "psbench/results/analysis/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include "psbench/results/analysis/statistics.h"
#include "psbench/results/analysis/warnings.h"

namespace psbench::results {
namespace {

constexpr double kMostSamples = 100'000;
// Drift on a shared virtual machine stays below this, so the rule adds hardly any false alarms.
constexpr double kBeyondDrift = 1.9;
// An inconclusive case that looks this many times worse must not pass. Paired runs cancel drift,
// and `ab` can add pairs before it gives up. Stored runs can do neither, and so need a larger
// factor.
constexpr double kSuspectFactorInPairs = 1 / 0.7;
constexpr double kSuspectFactorInRuns = 3;
// Single samples, which is what most other tools' logs have, can never settle a case. A drop of
// more than half must not pass for all that.
constexpr double kSuspectFactorInSingleSamples = 2 + 1e-9;

// Gives the half-width of the confidence interval if each side had this many samples.
using Radius = std::function<std::optional<double>(double samples)>;

std::string judge(double change, std::optional<double> radius, const Criteria& criteria) {
  if (!radius) return verdict::kInconclusive;
  if (std::abs(change) > *radius && criteria.matters(change)) {
    return (change > 0) == criteria.metric.higher_is_better ? verdict::kImproved
                                                            : verdict::kRegressed;
  }
  const bool bounded = !criteria.matters(change - *radius) && !criteria.matters(change + *radius);
  return bounded ? verdict::kUnchanged : verdict::kInconclusive;
}

CaseComparison assess(const std::string& name, const Moments& base, const Moments& next,
                      const Radius& radius, const Criteria& criteria) {
  const double change = next.mean - base.mean;
  const double samples = std::min(base.count, next.count);
  const std::optional<double> now = radius(samples);
  CaseComparison result{.name = name,
                        .verdict = judge(change, now, criteria),
                        .metric = criteria.metric.name,
                        .baseline = std::exp(base.mean),
                        .candidate = std::exp(next.mean),
                        .change = std::expm1(change),
                        .samples = static_cast<std::uint64_t>(samples)};
  // An interval that wide says nothing, and its end would overflow.
  if (now && *now < 100) {
    result.change_low = std::expm1(change - *now);
    result.change_high = std::expm1(change + *now);
  }
  if (result.verdict != verdict::kInconclusive || (!now && samples < 2)) return result;
  for (auto more = result.samples + 1; static_cast<double>(more) < kMostSamples;
       more += 1 + more / 10) {
    if (judge(change, radius(static_cast<double>(more)), criteria) != verdict::kInconclusive) {
      result.more_samples = more - result.samples;
      break;
    }
  }
  return result;
}

std::string why_no_result(const Case* measured, const Metric& metric) {
  if (measured == nullptr) return "absent";
  if (has_usable_figures(*measured) && metric.is_latency() && measured->auto_size)
    return "it chose its own size, so its latency cannot be compared; give --size";
  if (has_usable_figures(*measured)) return fmt::format("no {} was recorded", metric.name);
  if (measured->status == status::kOk) return "not verified";
  if (measured->status == status::kPlanned && measured->reason) return *measured->reason;
  return fmt::format("{}: {}", measured->status, measured->reason.value_or(""));
}

// The verdict for a case that lacks figures on either side; nothing if it has them.
std::optional<CaseComparison> incomparable(const std::string& name, const Case* baseline,
                                           const Case* candidate, const Metric& metric) {
  const bool has_old = baseline != nullptr && !metric.logs_of(*baseline).empty();
  const bool has_new = candidate != nullptr && !metric.logs_of(*candidate).empty();

  if (has_old && has_new) return std::nullopt;
  if (has_new)
    return CaseComparison{name, verdict::kInconclusive,
                          "baseline: " + why_no_result(baseline, metric), metric.name};

  const auto was_skipped = [](const Case* measured) {
    return measured == nullptr || measured->status == status::kSkipped;
  };
  const char* outcome =
      was_skipped(baseline) && was_skipped(candidate) ? verdict::kSkipped : verdict::kMissing;
  if (candidate != nullptr &&
      (candidate->status == status::kFailed ||
       (candidate->status == status::kOk && !has_usable_figures(*candidate))))
    outcome = verdict::kFailed;
  return CaseComparison{name, outcome, "new side: " + why_no_result(candidate, metric),
                        metric.name};
}

Comparison begin_comparison(const Document& baseline, const Document& candidate,
                            const Criteria& criteria) {
  return {.metric = criteria.metric.name,
          .unit = criteria.metric.unit,
          .threshold = criteria.threshold,
          .confidence = 1 - criteria.error_rate,
          .warnings = differences_between(baseline, candidate)};
}

void note_limits(const Case& baseline, const Case& candidate, CaseComparison& result) {
  if (!limits_differ(baseline, candidate)) return;
  result.baseline_limit = baseline.limit.value_or(Limit{}).cause;
  result.candidate_limit = candidate.limit.value_or(Limit{}).cause;
}

void warn_if_suspect(double factor, const Criteria& criteria, CaseComparison& result) {
  if (result.verdict != verdict::kInconclusive || !result.change) return;
  const double change = std::log1p(*result.change);
  if ((criteria.metric.higher_is_better ? -change : change) < std::log(factor) ||
      !criteria.matters(change))
    return;
  result.warnings.push_back({warning::kSuspectedRegression,
                             "The samples do not settle it, but the new side looks so much worse "
                             "that it does not pass."});
}

void add_warnings_of_sides(const CaseInRun& baseline, const CaseInRun& candidate,
                           CaseComparison& result) {
  if (!result.change) return;
  add_new_kinds(result.warnings, method_differences(baseline, candidate));
  const auto has_the_same = [](const CaseInRun& side, const Warning& wanted) {
    return std::ranges::count(side.measured->warnings, wanted.sentence, &Warning::sentence) > 0;
  };
  for (const Warning& each : baseline.measured->warnings) {
    result.warnings.push_back(
        {each.kind,
         (has_the_same(candidate, each) ? "Both sides: " : "Baseline: ") + each.sentence});
  }
  for (const Warning& each : candidate.measured->warnings) {
    if (!has_the_same(baseline, each))
      result.warnings.push_back({each.kind, "New side: " + each.sentence});
  }
}

// Noisy repetitions can make the confidence interval too wide to show even a collapse. Two samples
// that do not overlap show it without any assumption about the distribution of the noise.
void judge_by_separation(const std::vector<double>& before, const std::vector<double>& after,
                         const std::optional<RunNoise>& noise, const Criteria& criteria,
                         CaseComparison& result) {
  const auto [least_before, most_before] = std::minmax_element(before.begin(), before.end());
  const auto [least_after, most_after] = std::minmax_element(after.begin(), after.end());
  const double low = *least_after - *most_before;
  const double high = *most_after - *least_before;
  double chance = 2;  // The probability that two samples of one distribution do not overlap.
  for (std::size_t i = 1; i <= before.size(); ++i)
    chance *= static_cast<double>(i) / static_cast<double>(after.size() + i);
  const double change = mean(after) - mean(before);
  const double swing = noise ? 3 * std::sqrt(2 * noise->variance) : 0;
  if ((low <= 0 && high >= 0) || chance > criteria.error_rate || !criteria.matters(change) ||
      std::abs(change) < std::max(std::log(kBeyondDrift), swing)) {
    return;
  }
  result.verdict = judge(change, 0, criteria);
  result.change_low = std::expm1(low);
  result.change_high = std::expm1(high);
  result.more_samples.reset();
  result.detail = "the two sides' repetitions do not overlap";
}

CaseComparison compare_runs(const Case& baseline, const Case& candidate,
                            const std::optional<RunNoise>& noise, const Criteria& criteria,
                            std::size_t suite_size) {
  const Moments base = Moments::of(criteria.metric.logs_of(baseline));
  const Moments next = Moments::of(criteria.metric.logs_of(candidate));
  const auto radius = [&](double samples) {
    const auto grown = [&](Moments side) {
      side.count = std::max(side.count, samples);
      return side;
    };
    return two_run_radius(grown(base), grown(next), noise,
                          criteria.error_rate / static_cast<double>(suite_size));
  };
  CaseComparison result = assess(baseline.name, base, next, radius, criteria);
  note_limits(baseline, candidate, result);
  if (result.verdict == verdict::kInconclusive) {
    judge_by_separation(criteria.metric.logs_of(baseline), criteria.metric.logs_of(candidate),
                        noise, criteria, result);
  }
  if (result.more_samples) {
    result.detail =
        fmt::format("about {} more repetitions on each side would settle it", *result.more_samples);
  } else if (result.verdict == verdict::kInconclusive) {
    result.detail = result.change_low
                        ? "no number of repetitions outweighs drift between runs; use `psbench ab`"
                        : "one repetition shows no noise; run 6 or more on each side";
  }
  const bool single = result.samples < 2 && (candidate.source || base.count == next.count);
  warn_if_suspect(single ? kSuspectFactorInSingleSamples : kSuspectFactorInRuns, criteria, result);
  return result;
}

std::optional<RunNoise> noise_among(const std::vector<const Case*>& runs, const Metric& metric) {
  std::vector<double> means;
  for (const Case* run : runs) {
    if (const std::vector<double> logs = metric.logs_of(*run); !logs.empty())
      means.push_back(mean(logs));
  }
  return RunNoise::of(means);
}

}  // namespace

std::size_t Comparison::count(const std::string& verdict) const {
  return std::ranges::count(cases, verdict, &CaseComparison::verdict);
}

bool fails_as_regression(const CaseComparison& compared, bool strict) {
  return compared.verdict == verdict::kRegressed ||
         (strict && compared.verdict == verdict::kInconclusive) ||
         has_warning(compared.warnings, warning::kSuspectedRegression);
}

bool limits_differ(const Case& baseline, const Case& candidate) {
  return !baseline.counters.empty() && !candidate.counters.empty() && baseline.limit &&
         candidate.limit && baseline.limit->cause != candidate.limit->cause;
}

std::map<std::string, const Case*> index_cases(const Document& document) {
  std::map<std::string, const Case*> index;
  for (const Case& each : document.cases) index[each.name] = &each;
  return index;
}

CaseComparison compare_pairs(const Case& baseline, const Case& candidate, const Criteria& asked,
                             std::size_t suite_size) {
  const Criteria criteria = asked.suited_to({&baseline, &candidate});
  if (auto lacking = incomparable(baseline.name, &baseline, &candidate, criteria.metric))
    return *lacking;
  std::vector<double> before = criteria.metric.logs_of(baseline);
  std::vector<double> after = criteria.metric.logs_of(candidate);
  std::vector<double> differences(std::min(before.size(), after.size()));
  before.resize(differences.size());
  after.resize(differences.size());
  std::transform(after.begin(), after.end(), before.begin(), differences.begin(), std::minus());
  const auto radius = [&, paired = Moments::of(differences)](double pairs) {
    return sequential_radius({pairs, paired.mean, paired.variance},
                             criteria.error_rate / static_cast<double>(suite_size));
  };
  CaseComparison result =
      assess(baseline.name, Moments::of(before), Moments::of(after), radius, criteria);
  note_limits(baseline, candidate, result);
  if (result.more_samples) {
    result.detail = fmt::format("about {} more pairs would settle it", *result.more_samples);
  } else if (result.verdict == verdict::kInconclusive) {
    result.detail = result.samples < 2 ? "one pair shows no noise; raise --budget"
                                       : "too noisy, or too near the threshold, to settle";
  }
  warn_if_suspect(kSuspectFactorInPairs, criteria, result);
  return result;
}

Comparison compare_paired(const Document& baseline, const Document& candidate,
                          const Criteria& criteria) {
  Comparison comparison = begin_comparison(baseline, candidate, criteria);
  for (std::size_t i = 0; i < baseline.cases.size(); ++i) {
    comparison.cases.push_back(
        compare_pairs(baseline.cases[i], candidate.cases.at(i), criteria, baseline.cases.size()));
    add_warnings_of_sides({&baseline.cases[i], &baseline.context},
                          {&candidate.cases.at(i), &candidate.context}, comparison.cases.back());
  }
  return comparison;
}

Comparison compare_interleaved(const Document& baseline, const Document& candidate,
                               const Criteria& criteria) {
  Comparison comparison = begin_comparison(baseline, candidate, criteria);
  for (std::size_t i = 0; i < baseline.cases.size(); ++i) {
    const Case& first = baseline.cases[i];
    const Case& second = candidate.cases.at(i);
    const Criteria suited = criteria.suited_to({&first, &second});
    const auto lacking = incomparable(first.name, &first, &second, suited.metric);
    const bool shows_noise = first.repetitions.size() + second.repetitions.size() > 2;
    comparison.cases.push_back(
        lacking
            ? *lacking
            : compare_runs(first, second, shows_noise ? std::optional(RunNoise{}) : std::nullopt,
                           suited, baseline.cases.size()));
    add_warnings_of_sides({&first, &baseline.context}, {&second, &candidate.context},
                          comparison.cases.back());
  }
  return comparison;
}

Comparison compare_stored(const Document& baseline, const Document& candidate,
                          const Criteria& criteria, const std::vector<Document>& history) {
  std::map<std::string, std::vector<const Case*>> earlier_runs;
  for (const Document& run : history) {
    for (const Case& each : run.cases) earlier_runs[each.name].push_back(&each);
  }
  auto old_cases = index_cases(baseline);
  auto new_cases = index_cases(candidate);
  std::vector<std::string> names;
  for (const Case& each : baseline.cases) names.push_back(each.name);
  for (const Case& each : candidate.cases) {
    if (!old_cases.contains(each.name)) names.push_back(each.name);
  }

  Comparison comparison = begin_comparison(baseline, candidate, criteria);
  std::size_t without_history = 0;
  for (const std::string& name : names) {
    const Criteria suited = criteria.suited_to({old_cases[name], new_cases[name]});
    if (auto lacking = incomparable(name, old_cases[name], new_cases[name], suited.metric)) {
      comparison.cases.push_back(*lacking);
      continue;
    }
    const std::optional<RunNoise> noise = noise_among(earlier_runs[name], suited.metric);
    if (!noise) ++without_history;
    comparison.cases.push_back(
        compare_runs(*old_cases[name], *new_cases[name], noise, suited, names.size()));
    add_warnings_of_sides({old_cases[name], &baseline.context},
                          {new_cases[name], &candidate.context}, comparison.cases.back());
  }
  if (!history.empty() && without_history > 0) {
    comparison.warnings.push_back(
        fmt::format("the history has fewer than 5 runs of {} case(s), so their drift is assumed",
                    without_history));
  }
  return comparison;
}

}  // namespace psbench::results
