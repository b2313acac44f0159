#include "psbench/bench/study/vector_size.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/study/background.h"
#include "psbench/bench/study/make_job.h"

namespace psbench::bench {
namespace {

// With 16 in flight, operations of this length fill a queue of 400 ms, as a plain TCP stream would.
constexpr double kShortOperationSeconds = 0.025;
constexpr double kMostInFlight = 16;
constexpr double kMostBytesInFlight = 256e6;
// The link idles between operations that cannot overlap, so those must be long.
constexpr double kLongOperationSeconds = 0.5;
constexpr double kLeastOperationsInALaunch = 20;
// Background traffic is started and stopped for every launch of the foreground.
constexpr double kBackgroundOperationSeconds = 0.1;

constexpr double kTrialSeconds = 0.15;
// TCP's slow start must take only a small part of a trial.
constexpr double kRoundTripsInATrial = 20;
constexpr double kLongestTrialSeconds = 5;
constexpr double kLeastShardBytes = 16 << 10;
constexpr double kMostSizeGrowth = 32;
// If a larger vector gains less than this, the link is the limit.
constexpr double kLeastGain = 1.5;

class VectorSizer {
 public:
  explicit VectorSizer(const CaseSpec& spec)
      : spec_(spec),
        pipelines_(can_pipeline(make_job(spec).workload) &&
                   (!spec.in_flight_given || spec.in_flight > 1)),
        least_bytes_(kLeastShardBytes * (spec.has_servers() ? spec.servers : spec.workers)) {}

  [[nodiscard]] std::optional<CaseSpec> run(results::Case& measured,
                                            const VectorSizes::Trial& measure) const {
    double bytes = least_bytes_;
    double round_trip = 0;
    double earlier_rate = 0;
    for (;;) {
      CaseSpec trial = with_size(bytes);
      trial.seconds =
          std::clamp(kRoundTripsInATrial * round_trip, kTrialSeconds, kLongestTrialSeconds);
      results::Case outcome = measured;
      measure(trial, outcome);
      if (outcome.status != results::status::kPlanned) {
        measured = outcome;
        return std::nullopt;
      }
      const results::Repetition& figures = outcome.repetitions.back();
      const double rate = std::ranges::min(figures.worker_mb_per_s) * kBytesPerMb;
      if (round_trip == 0) {
        // The shortest operation met no queue, so it took one round trip and its own bytes' time.
        const double shortest =
            figures.latency_us.value_or(results::Latency{}).min.value_or(0) / 1e6;
        round_trip = std::max(shortest - (pipelines_ ? bytes / rate : 0), 1e-9);
      }
      const double operation =
          std::max(kShortOperationSeconds, round_trip * (pipelines_ ? 0.25 : 4));
      const double wanted = std::min(rate * operation, most_bytes());
      const bool is_full = rate < kLeastGain * earlier_rate;
      if (is_full ||
          (wanted <= 2 * bytes && kRoundTripsInATrial * round_trip <= 2 * trial.seconds) ||
          bytes >= most_bytes())
        // A shaper's burst may have inflated either trial.
        return chosen_for(is_full ? std::min(rate, earlier_rate) : rate, operation);
      bytes = std::clamp(wanted, bytes, kMostSizeGrowth * bytes);
      earlier_rate = rate;
    }
  }

 private:
  [[nodiscard]] double most_bytes() const {
    return std::max(static_cast<double>(spec_.bytes), least_bytes_);
  }

  [[nodiscard]] CaseSpec with_size(double wanted) const {
    constexpr std::uint64_t kUnit = 4 << 10;
    CaseSpec sized = spec_;
    const double bytes = std::clamp(wanted, least_bytes_, most_bytes());
    sized.bytes = static_cast<std::uint64_t>(bytes) / kUnit * kUnit;
    if (pipelines_ && !spec_.in_flight_given)
      sized.in_flight =
          static_cast<std::uint32_t>(std::clamp(kMostBytesInFlight / bytes, 2.0, kMostInFlight));
    sized.background = nullptr;
    return sized;
  }

  [[nodiscard]] CaseSpec chosen_for(double rate, double short_operation) const {
    const double long_operation =
        spec_.seconds >= kEndlessSeconds
            ? kBackgroundOperationSeconds
            : std::min(kLongOperationSeconds, spec_.seconds / kLeastOperationsInALaunch);
    CaseSpec sized = with_size(rate * std::max(short_operation, pipelines_ ? 0 : long_operation));
    // Progress is counted in chunks, so a slow link needs small ones for a smooth rate.
    const std::uint64_t chunk = std::bit_floor(
        static_cast<std::uint64_t>(std::max(rate * kShortOperationSeconds, kLeastShardBytes)));
    if (!spec_.chunk && chunk < auto_chunk_for(spec_)) sized.chunk = chunk;
    sized.background = spec_.background;
    return sized;
  }

  const CaseSpec& spec_;
  bool pipelines_;
  double least_bytes_;
};

}  // namespace

std::optional<CaseSpec> VectorSizes::choose(const CaseSpec& spec, results::Case& measured,
                                            const Trial& trial) {
  std::optional<CaseSpec> sized = choose_one(spec, measured, trial);
  if (!sized || !spec.background) return sized;
  results::Case outcome = case_of(*spec.background);
  if (const auto background = choose_one(*spec.background, outcome, trial)) {
    sized->background = std::make_shared<const CaseSpec>(*background);
    return sized;
  }
  adopt_background_status(outcome, measured);
  return std::nullopt;
}

std::optional<CaseSpec> VectorSizes::choose_one(const CaseSpec& spec, results::Case& measured,
                                                const Trial& trial) {
  if (!spec.sizes_itself()) return spec;
  const std::pair key(case_of(spec).name, spec.seconds);
  if (chosen_.contains(key)) return chosen_.at(key);
  std::optional<CaseSpec> sized = VectorSizer(spec).run(measured, trial);
  if (sized) chosen_.emplace(key, *sized);
  return sized;
}

}  // namespace psbench::bench
