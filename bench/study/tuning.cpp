#include "psbench/bench/study/tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "psbench/base/errors.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/study/sampling.h"
#include "psbench/results/report/text.h"

namespace psbench::bench {
namespace {

// The searches for the server count and the chunk size end at these shares of the budget.
constexpr double kForCounts = 0.35;
constexpr double kForChunks = 0.65;
constexpr std::size_t kSamplesInSearch = 3;
constexpr std::size_t kFinalists = 3;
constexpr std::size_t kConfirmations = 6;
// A rate below this share of the best is slower by more than noise.
constexpr double kClearlySlower = 0.85;

double rate_of(const results::Case& tried) { return tried.mb_per_s ? tried.mb_per_s->median : 0; }

void sort_by_rate(std::vector<results::Case>& cases) {
  std::ranges::sort(cases, std::greater(), rate_of);
}

class Tuner {
 public:
  Tuner(results::Params base, const TuningSettings& settings)
      : base_(std::move(base)), settings_(settings) {}

  std::vector<results::Case> run() {
    search_counts();
    search_chunks();
    std::vector<results::Case> finalists = confirm();
    if (failure_) finalists.push_back(*failure_);
    if (finalists.empty()) throw UsageError("no count and chunk among these is possible here");
    return finalists;
  }

 private:
  [[nodiscard]] bool has_time(double share) const {
    return !failure_ && settings_.elapsed() + longest_launch_ <= share * settings_.budget_seconds;
  }

  bool launch(results::Case& trial) {
    const double before = settings_.elapsed();
    if (!settings_.measure(trial)) return false;
    longest_launch_ = std::max(longest_launch_, settings_.elapsed() - before);
    if (trial.status != results::status::kPlanned) failure_ = trial;
    return !failure_;
  }

  // Returns the measured rate, or 0 if the case cannot run.
  double rate_with(std::uint32_t count, const std::string& chunk, double share) {
    results::Case trial{.params = base_};
    trial.params.set("ps", std::uint64_t{count});
    trial.params.set("chunk", chunk);
    name_case(trial, trial.params);
    for (const results::Case& known : tried_) {
      if (known.name == trial.name) return rate_of(known);
    }
    do {
      if (failure_ || !launch(trial)) return 0;
    } while (trial.repetitions.size() < kSamplesInSearch && has_time(share));
    settings_.say(fmt::format("ps={} chunk={}: {}", count, chunk, results::rate_text(trial)));
    tried_.push_back(trial);
    sort_by_rate(tried_);
    return rate_of(trial);
  }

  // Goes on until a step is clearly slower than the best so far, or two in a row are no faster.
  template <class Step, class Rate>
  void walk(const std::vector<Step>& steps, double best, double share, Rate rate_at) {
    int misses = 0;
    for (const Step& step : steps) {
      if (!tried_.empty() && !has_time(share)) return;
      const double rate = rate_at(step);
      misses = rate > best ? 0 : misses + 1;
      best = std::max(best, rate);
      if (misses == 2 || rate < kClearlySlower * best) return;
    }
  }

  void search_counts() {
    std::map<std::uint32_t, double> seconds;
    walk(settings_.counts, 0, kForCounts, [&](std::uint32_t count) {
      const double rate = rate_with(count, settings_.first_chunk, kForCounts);
      if (rate > 0) seconds[count] = results::operation_mb(tried_.front()) * base_.workers() / rate;
      return rate;
    });
    const auto fit = ScalingFit::of(seconds);
    if (!fit) return;
    settings_.say(fmt::format("a step takes {:.3g} / n {:+.3g} (n - 1) {:+.3g} ms", 1000 * fit->b,
                              1000 * fit->a, 1000 * fit->c));
    if (has_time(kForChunks)) {
      const double within =
          std::clamp<double>(fit->best_count(), seconds.begin()->first, seconds.rbegin()->first);
      rate_with(static_cast<std::uint32_t>(std::lround(within)), settings_.first_chunk, kForChunks);
    }
  }

  void search_chunks() {
    if (tried_.empty()) return;
    const std::uint32_t count = tried_.front().params.ps();
    const double start = rate_of(tried_.front());
    const std::vector<std::string>& all = settings_.chunks;
    const auto first = std::find(all.begin(), all.end(), settings_.first_chunk);
    for (const std::vector<std::string>& outwards :
         {std::vector(std::make_reverse_iterator(first), all.rend()),
          std::vector(first + 1, all.end())}) {
      walk(outwards, start, kForChunks,
           [&](const std::string& chunk) { return rate_with(count, chunk, kForChunks); });
    }
  }

  std::vector<results::Case> confirm() {
    std::vector<results::Case> finalists;
    for (std::size_t i = 0; i < std::min(kFinalists, tried_.size()); ++i)
      finalists.push_back({.name = tried_[i].name, .params = tried_[i].params});
    for (std::size_t turn = 0; turn < kConfirmations * finalists.size() && !failure_; ++turn) {
      if (turn > 0 && !has_time(1)) break;
      launch(finalists[turn % finalists.size()]);
    }
    std::erase_if(finalists, [](const results::Case& each) { return !each.mb_per_s; });
    for (results::Case& each : finalists) mark_finished(each);
    sort_by_rate(finalists);
    return finalists;
  }

  results::Params base_;
  const TuningSettings& settings_;
  std::vector<results::Case> tried_;  // The fastest case comes first.
  std::optional<results::Case> failure_;
  double longest_launch_ = 0;
};

}  // namespace

std::optional<ScalingFit> ScalingFit::of(const std::map<std::uint32_t, double>& seconds) {
  if (seconds.size() < 3) return std::nullopt;
  // Centring 1 / n, n - 1 and the time leaves two normal equations.
  const auto terms = [](const auto& point) {
    return std::array{1.0 / point.first, point.first - 1.0, point.second};
  };
  std::array<double, 3> mean{};
  for (const auto& point : seconds) {
    for (std::size_t i = 0; i < 3; ++i)
      mean.at(i) += terms(point).at(i) / static_cast<double>(seconds.size());
  }
  const auto product = [&](std::size_t i, std::size_t j) {
    double sum = 0;
    for (const auto& point : seconds)
      sum += (terms(point).at(i) - mean.at(i)) * (terms(point).at(j) - mean.at(j));
    return sum;
  };
  const double determinant = product(0, 0) * product(1, 1) - product(0, 1) * product(0, 1);
  const double b = (product(0, 2) * product(1, 1) - product(1, 2) * product(0, 1)) / determinant;
  const double a = (product(1, 2) * product(0, 0) - product(0, 2) * product(0, 1)) / determinant;
  const double c = mean[2] - b * mean[0] - a * mean[1];
  if (a <= 0 || b <= 0 || c < 0) return std::nullopt;
  return ScalingFit{a, b, c};
}

double ScalingFit::best_count() const { return std::sqrt(b / a); }

std::vector<results::Case> tune(const results::Params& base, const TuningSettings& settings) {
  return Tuner(base, settings).run();
}

}  // namespace psbench::bench
