#include "psbench/bench/study/sampling.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "psbench/base/errors.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/study/add_ceiling.h"
#include "psbench/bench/study/make_job.h"
#include "psbench/bench/study/repetition.h"
#include "psbench/bench/system/pauses.h"
#include "psbench/results/analysis/summary.h"
#include "psbench/results/report/findings.h"

namespace psbench::bench {
namespace {

namespace status = results::status;
using transport::Clock;

bool is_open(const results::Case& each) { return each.status == status::kPlanned; }

double spread_of(const results::Estimate& rate) {
  return (rate.ci_high - rate.ci_low) / 2 / rate.median;
}

bool has_even_shards(const results::Case& measured) {
  constexpr double kTolerance = 0.02;
  const auto first = static_cast<double>(measured.tasks.at(0).bytes);
  return std::ranges::all_of(measured.tasks, [&](const results::TaskRecord& task) {
    return task.role != role_name(Role::Server) ||
           std::abs(static_cast<double>(task.bytes) - first) <= kTolerance * first;
  });
}

class Sampler {
 public:
  Sampler(const SamplingSettings& settings, Runner& runner,
          const std::function<void(const results::Case&)>& changed)
      : settings_(settings), runner_(runner), changed_(changed) {}

  void run(const std::vector<CaseSpec>& specs, std::vector<results::Case>& cases) {
    for (std::uint64_t round = 1; std::any_of(cases.begin(), cases.end(), is_open); ++round) {
      std::vector<std::size_t> order(cases.size());
      std::iota(order.begin(), order.end(), 0);
      std::seed_seq seed{settings_.seed, round};
      std::shuffle(order.begin(), order.end(), std::mt19937_64(seed));
      for (const std::size_t next : order) {
        if (is_open(cases[next]) && cases[next].repetitions.size() < round)
          advance(specs.at(next), cases[next]);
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

  void advance(CaseSpec spec, results::Case& next) {
    if (!has_enough(next)) runner_.measure(spec, next, settings_.min_seconds);
    // Side runs repeat a closed loop of fixed length, and so suit no other case.
    const bool has_side_runs = !spec.is_timed() && !spec.rate && !spec.background;
    spec.iters = next.params.iters();  // The ceilings are measured with the same number.
    spec.iters_fixed = true;
    if (is_open(next)) {
      next.reason = fmt::format("unfinished, after {} repetitions", next.repetitions.size());
      if (has_side_runs && wants_ceilings(spec, next)) {
        changed_(next);  // The repetition is saved before anything else can go wrong.
        sample_ceilings(spec, next);
      }
      if (has_enough(next)) {
        if (has_side_runs && wants_reverse_order(spec, next)) run_reversed(spec, next);
        conclude(next);
      }
    }
    changed_(next);
  }

  [[nodiscard]] bool wants_ceilings(const CaseSpec& spec, const results::Case& measured) const {
    return spec.op == Op::Add && measured.repetitions.size() <= settings_.ceiling_samples &&
           make_pattern(make_job(spec).workload)->accounting().adds_per_payload_byte;
  }

  // A failure in a side run takes nothing from the case, and becomes a note.
  void side_run(const CaseSpec& spec, results::Case& measured, const std::string& what,
                const std::function<void(Coordinator&, const Deployment&)>& run) {
    results::Case trial = measured;
    runner_.deploy(spec, trial, run);
    if (trial.status == status::kFailed)
      add_note(measured, what + " failed: " + trial.reason.value_or(""));
  }

  void sample_ceilings(CaseSpec spec, results::Case& measured) {
    const auto time_the_add = [&](Coordinator& coordinator, const Deployment& deployment) {
      PauseWatch pauses;
      const double rate = measure_add_ceiling(coordinator, deployment, measured);
      if (!pauses.was_paused()) measured.ceilings.add_mb_per_s.push_back(rate);
    };
    if (!spec.on_gpu()) side_run(spec, measured, "timing the add alone", time_the_add);
    spec.op = Op::Assign;
    results::Case twin = case_of(spec);
    try {
      runner_.plan(spec, twin);
    } catch (const UsageError&) {
      return;  // The pattern always adds, or a copy of the shard for each worker does not fit.
    }
    runner_.measure(spec, twin);
    if (twin.mb_per_s) measured.ceilings.assign_mb_per_s.push_back(twin.mb_per_s->median);
    if (twin.status == status::kFailed)
      add_note(measured, "with --op assign, it failed: " + twin.reason.value_or(""));
  }

  // With a matrix, a schedule or uneven shards, the hosts would get other loads, and might lack the
  // memory.
  static bool wants_reverse_order(const CaseSpec& spec, const results::Case& measured) {
    return spec.matrix.empty() && !spec.job && has_even_shards(measured) &&
           measured.host_count > 2 &&
           std::ranges::any_of(measured.slow, [](const results::SlowPart& part) {
             return part.hosts.size() == 2 || part.blocked_share;
           });
  }

  // results::ReverseOrder says what this launch shows.
  void run_reversed(const CaseSpec& spec, results::Case& measured) {
    side_run(spec, measured, "the reverse order", [&](auto& coordinator, Deployment deployment) {
      std::ranges::reverse(deployment.layout.servers);
      std::ranges::reverse(deployment.layout.workers);
      const Timing timing = coordinator.run(deployment);
      if (std::ranges::any_of(timing.reports, &protocol::Report::paused)) return;
      results::Case reversed = case_of(spec);
      const Workload& workload = deployment.job.workload;
      add_repetition(workload, record_timing(workload, timing, reversed), reversed);
      measured.slow_when_reversed = reversed.slow;
      results::summarise(measured);
    });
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

  const SamplingSettings& settings_;
  Runner& runner_;
  const std::function<void(const results::Case&)>& changed_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace

void sample_cases(const SamplingSettings& settings, Runner& runner,
                  const std::vector<CaseSpec>& specs, results::Document& document,
                  const std::function<void(const results::Case&)>& changed) {
  Sampler(settings, runner, changed).run(specs, document.cases);
}

void mark_finished(results::Case& measured) {
  measured.status = status::kOk;
  measured.verified = true;
  measured.reason.reset();
  if (const auto diagnosis = results::diagnose(measured))
    measured.limit = results::limit_of(*diagnosis, measured);
}

}  // namespace psbench::bench
