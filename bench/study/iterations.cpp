#include "psbench/bench/study/iterations.h"

#include <algorithm>
#include <cmath>

namespace psbench::bench {
namespace {

// Waking the threads and warming the caches then take about a hundredth of a repetition.
constexpr double kDefaultSeconds = 0.1;
constexpr double kMargin = 1.2;
// A trial that takes less than this share of the time wanted is mostly start-up.
constexpr double kTrustedShare = 0.1;
// A short trial may fit in a shaper's burst, and so look thousands of times faster than the link.
constexpr double kMostGrowth = 32;

struct Trial {
  double iterations = 0;
  double iteration_seconds = 0;
};

// A stall lengthens a trial, but leaves the median latency of its operations as it was.
bool had_no_stall(const results::Repetition& trial, double iterations) {
  return iterations > 2 && trial.latency_us &&
         kMargin * iterations * results::typical_us(trial.latency_us) / 1e6 >= trial.seconds;
}

// Keeps a long trial until a short trial with at least as many operations contradicts it.
void remember_if_long(Trial latest, bool is_long, Trial& kept) {
  if (latest.iterations >= kept.iterations) kept = {};
  if (is_long) kept = latest;
}

}  // namespace

void size_iterations(CaseSpec& spec, results::Case& sized, double seconds,
                     const std::function<void(results::Case&)>& measure) {
  // A job's step has many operations, and may take seconds.
  const auto least = static_cast<double>(seconds > 0 || spec.job ? 1 : CaseSpec().iters);
  const auto most = static_cast<double>(kMaxIters);
  if (seconds == 0) seconds = kDefaultSeconds;
  spec.iters_fixed = true;
  double iteration_before = 0;
  Trial long_before;  // Zero iterations mean that there was no long trial.
  for (double tried = least;;) {
    sized.params.set("iters", spec.iters = static_cast<std::uint64_t>(tried));
    results::Case trial = sized;
    measure(trial);
    if (trial.status != results::status::kPlanned || trial.repetitions.empty()) {
      sized = trial;
      return;
    }
    const double took = trial.repetitions.back().seconds;
    const bool is_long = took >= kTrustedShare * seconds;
    // A stall lengthens one trial, and a shaper's burst shortens small ones. So a trial is trusted
    // only if its latencies or the previous trial confirm it. Of two long trials, the faster is
    // used.
    const bool second_long = is_long && long_before.iterations > 0;
    const double iteration =
        second_long ? std::min(took / tried, long_before.iteration_seconds) : took / tried;
    const bool confirmed = second_long || had_no_stall(trial.repetitions.back(), tried) ||
                           iteration <= kMargin * iteration_before;
    const bool one_is_enough = tried == 1 && took >= seconds;
    const bool trusted = (is_long && confirmed) || one_is_enough || tried == most;
    const double aim = seconds * (trusted ? kMargin : 3 * kTrustedShare);
    const double wanted = std::clamp(std::ceil(aim / iteration), least, most);
    if (!trusted) {
      remember_if_long({tried, iteration}, is_long, long_before);
      tried = std::min(wanted, kMostGrowth * tried);
      iteration_before = iteration;
      continue;
    }
    if (tried <= wanted && tried * iteration >= seconds) {
      sized = trial;
    } else {
      sized.params.set("iters", spec.iters = static_cast<std::uint64_t>(wanted));
    }
    return;
  }
}

}  // namespace psbench::bench
