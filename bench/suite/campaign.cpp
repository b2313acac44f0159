#include "psbench/bench/suite/campaign.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "psbench/bench/error.h"
#include "psbench/bench/suite/add_ceiling.h"
#include "psbench/bench/suite/make_job.h"
#include "psbench/bench/suite/parameters.h"
#include "psbench/bench/workload/contents.h"
#include "psbench/results/diagnosis.h"

namespace psbench::bench {
namespace {

namespace status = results::status;
using transport::Clock;

// A ceiling only needs to be roughly right.
constexpr std::size_t kCeilingSamples = 3;

bool is_open(const results::Case& each) { return each.status == status::kPlanned; }

double spread_of(const results::Estimate& rate) {
  return (rate.ci_high - rate.ci_low) / 2 / rate.median;
}

class Campaign {
 public:
  Campaign(const CampaignSettings& settings, Runner& runner,
           const std::function<void(const results::Case&)>& changed)
      : settings_(settings), runner_(runner), changed_(changed) {}

  void run(std::vector<results::Case>& cases) {
    for (std::uint64_t round = 1; std::any_of(cases.begin(), cases.end(), is_open); ++round) {
      std::vector<results::Case*> order;
      for (results::Case& each : cases) order.push_back(&each);
      std::seed_seq seed{settings_.seed, round};
      std::shuffle(order.begin(), order.end(), std::mt19937_64(seed));
      for (results::Case* next : order) {
        if (is_open(*next) && next->repetitions.size() < round) advance(*next);
      }
    }
  }

 private:
  [[nodiscard]] bool precise(const results::Case& measured) const {
    const auto& rate = measured.mb_per_s;
    return settings_.precision == 0 ||
           (rate && rate->confidence >= 0.95 && spread_of(*rate) <= settings_.precision);
  }

  [[nodiscard]] bool has_enough(const results::Case& measured) const {
    const bool out_of_time = seconds_since(start_) > settings_.budget_seconds;
    return measured.repetitions.size() >= settings_.repetitions &&
           (precise(measured) || out_of_time);
  }

  void advance(results::Case& next) {
    if (settings_.min_seconds > 0 && next.repetitions.empty()) {
      size_iterations(next, settings_.min_seconds,
                      [this](results::Case& trial) { runner_.measure(trial); });
    }
    if (is_open(next) && !has_enough(next)) runner_.measure(next);
    if (is_open(next)) {
      next.reason = fmt::format("unfinished, after {} repetitions", next.repetitions.size());
      if (wants_ceilings(next)) {
        changed_(next);  // The repetition is saved before anything else can go wrong.
        sample_ceilings(next);
      }
      if (has_enough(next)) conclude(next);
    }
    changed_(next);
  }

  [[nodiscard]] bool wants_ceilings(const results::Case& measured) const {
    return settings_.ceilings && measured.params.op == "add" &&
           measured.repetitions.size() <= kCeilingSamples;
  }

  void sample_ceilings(results::Case& measured) {
    // This process is not where a cluster's adds run.
    if (measured.params.memory == "host" && !runner_.settings().launcher)
      measured.ceilings.add_mb_per_s.push_back(measure_add_ceiling(measured));
    results::Case twin{.params = measured.params};
    twin.params.op = "assign";
    try {
      runner_.plan(twin);
    } catch (const UsageError&) {
      return;  // A copy of the shard for each worker does not fit.
    }
    runner_.measure(twin);
    if (twin.mb_per_s) measured.ceilings.assign_mb_per_s.push_back(twin.mb_per_s->median);
    if (twin.status == status::kFailed)
      measured.notes.push_back("with --op assign, it failed: " + twin.reason.value_or(""));
  }

  void conclude(results::Case& measured) const {
    mark_finished(measured);
    if (measured.mb_per_s && !precise(measured)) {
      measured.notes.push_back(measured.mb_per_s->confidence < 0.95
                                   ? "the budget ended with too few repetitions for an interval"
                                   : fmt::format("the budget ended at a precision of {:.1f}%",
                                                 100 * spread_of(*measured.mb_per_s)));
    }
  }

  const CampaignSettings& settings_;
  Runner& runner_;
  const std::function<void(const results::Case&)>& changed_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace

void run_campaign(const CampaignSettings& settings, Runner& runner, results::Document& document,
                  const std::function<void(const results::Case&)>& changed) {
  Campaign(settings, runner, changed).run(document.cases);
}

void mark_finished(results::Case& measured) {
  measured.status = status::kOk;
  measured.verified = true;
  measured.reason.reset();
  measured.limit = results::diagnose(measured);
}

void size_iterations(results::Case& sized, double seconds,
                     const std::function<void(results::Case&)>& measure) {
  constexpr double kMargin = 1.2;
  constexpr double kTrustedShare = 0.1;  // Of the time wanted: a shorter trial is mostly start-up.
  constexpr std::uint64_t kLongestWarmUp = 60;
  const auto most = static_cast<double>(
      std::min(kMaxIters, max_rounds(make_job(sized.params).workload) - kLongestWarmUp));
  for (sized.params.iters = 1;;) {
    results::Case trial = sized;
    measure(trial);
    if (!is_open(trial) || trial.repetitions.empty()) {
      sized = trial;
      return;
    }
    const double took = trial.repetitions.back().seconds;
    const auto tried = static_cast<double>(sized.params.iters);
    const bool trusted = took >= kTrustedShare * seconds || tried == most;
    const double aim = seconds * (trusted ? kMargin : 3 * kTrustedShare);
    sized.params.iters = static_cast<std::uint64_t>(std::min(most, std::ceil(tried * aim / took)));
    if (trusted) return;
  }
}

}  // namespace psbench::bench
