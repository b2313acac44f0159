#include "psbench/bench/study/soak.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "psbench/bench/spec/case_spec.h"
#include "psbench/bench/study/repetition.h"
#include "psbench/bench/system/pauses.h"
#include "psbench/results/analysis/summary.h"

namespace psbench::bench {
namespace {

// A task that dies this often without a lap in between will not get better.
constexpr int kMostDeathsInARow = 3;
constexpr double kUntimedSlack = 0.25;
// Less than this share of an interval is not worth a lap of its own.
constexpr double kShortestLap = 0.2;

class SoakRun {
 public:
  SoakRun(const SoakSettings& settings, Coordinator& coordinator, Deployment deployment,
          results::Case& measured)
      : settings_(settings),
        coordinator_(coordinator),
        deployment_(std::move(deployment)),
        workload_(deployment_.job.workload),
        measured_(measured),
        soak_(measured.soak.emplace()) {
    workload_.workers -= settings.joins.size();
    soak_.interval_seconds = settings.interval_seconds;
  }

  void run() {
    start_tasks();
    clock_ = {};
    while (has_time_for_a_lap() || has_events_left()) {
      try {
        if (!staged_ && join_is_due()) admit_workers();
        run_lap();
      } catch (const RunFailure& failure) {
        recover(failure);
      }
    }
    close_interval();
    coordinator_.finish();
  }

 private:
  [[nodiscard]] double now() const { return clock_.seconds(); }

  // A sliver would be mostly start-up, and look like a collapse.
  [[nodiscard]] bool has_time_for_a_lap() const {
    const double usual = std::min(settings_.interval_seconds, settings_.duration_seconds);
    return settings_.duration_seconds - now() > kShortestLap * usual;
  }

  [[nodiscard]] bool has_events_left() const {
    // Tasks that have just been started still have to verify a lap.
    return fresh_ || staged_ || killed_ < settings_.kills.size() ||
           joined_ < settings_.joins.size();
  }

  [[nodiscard]] bool join_is_due() const {
    return joined_ < settings_.joins.size() && settings_.joins[joined_].at_seconds <= now();
  }

  void start_tasks() {
    workload_.lap = 0;
    workload_.iters = 1;
    coordinator_.start(deployment_);
    fresh_ = true;
  }

  void admit_workers() {
    close_interval();
    for (; join_is_due(); ++joined_) ++workload_.workers;
    coordinator_.close_links();
    start_tasks();
  }

  [[nodiscard]] double seconds_left_in_interval() const {
    double end =
        std::min(open_.start_seconds + settings_.interval_seconds, settings_.duration_seconds);
    if (joined_ < settings_.joins.size()) end = std::min(end, settings_.joins[joined_].at_seconds);
    return end - now();
  }

  // Odd, for the reason given in Workload::warmup().
  [[nodiscard]] std::uint64_t iterations_that_fit() const {
    // A short lap says little about a long one.
    const auto most = static_cast<double>(std::min(kMaxIters - 1, 8 * workload_.iters));
    const double least =
        kShortestLap * std::min(settings_.interval_seconds, settings_.duration_seconds);
    const double seconds = std::max(seconds_left_in_interval() - checking_seconds_, least / 2);
    const double wanted = seconds_per_step_ > 0 ? seconds / seconds_per_step_ : 1;
    return static_cast<std::uint64_t>(std::clamp(wanted, 1.0, most)) | 1U;
  }

  void stage_kill() {
    if (staged_ || killed_ == settings_.kills.size()) return;
    const TaskEvent& next = settings_.kills[killed_];
    const bool present = next.task.role == Role::Server || next.task.index < workload_.workers;
    if (next.at_seconds > now() || !present) return;
    ++killed_;
    staged_ = {next.task, now()};
    coordinator_.kill(deployment_.layout.location_of(next.task).agent, next.task);
  }

  void run_lap() {
    const double began = now();
    if (!std::exchange(fresh_, false)) {
      ++workload_.lap;
      workload_.iters = iterations_that_fit();
      coordinator_.rewind(workload_.iters);
    }
    stage_kill();
    const Timing timing = coordinator_.time_and_verify([this] { stage_kill(); });
    const double lap_seconds = now() - began;
    if (pauses_.was_paused())
      return add_note(measured_, "a lap was thrown away, because the whole run was paused");
    // One task's pause is a finding, and counts.
    if (std::ranges::any_of(timing.reports, &protocol::Report::paused))
      add_note(measured_, "a task was paused, which lowers an interval's rate");
    results::Repetition lap = record_timing(workload_, timing, measured_);
    seconds_per_step_ = lap.seconds / static_cast<double>(workload_.iters);
    // A stall between two timed parts must show in the rate too.
    const double untimed = lap_seconds - lap.seconds;
    const double stall =
        checking_seconds_ > 0 ? untimed - 3 * checking_seconds_ - kUntimedSlack : 0;
    if (lap.algbw_mb_per_s && lap.busbw_mb_per_s) {
      algorithm_mb_ += *lap.algbw_mb_per_s * lap.seconds;
      bus_mb_ += *lap.busbw_mb_per_s * lap.seconds;
      busbw_factor_ = *lap.busbw_mb_per_s / lap.mb_per_s;
    }
    lap.seconds += std::max(stall, 0.0);
    checking_seconds_ = untimed;
    deaths_in_a_row_ = 0;
    note_restarts(timing.reports);
    count(lap, timing.reports);
    if (seconds_left_in_interval() < kShortestLap * settings_.interval_seconds &&
        now() - open_.start_seconds > settings_.interval_seconds / 2) {
      close_interval();
    }
  }

  // The links' figures are means over time. They begin again when a worker joins.
  void count_links(const results::Repetition& lap) {
    if (total_.link_rates.size() != lap.link_rates.size()) link_seconds_ = 0;
    link_seconds_ += lap.seconds;
    for (const auto figure :
         {&results::Repetition::link_rates, &results::Repetition::link_blocked_shares}) {
      std::vector<double>& means = total_.*figure;
      means.resize((lap.*figure).size());
      for (std::size_t i = 0; i < means.size(); ++i)
        means[i] = std::lerp(means[i], (lap.*figure)[i], lap.seconds / link_seconds_);
    }
  }

  // A job's times are means over its steps.
  void count_step(const results::StepTimes& lap) {
    const double weight =
        static_cast<double>(workload_.iters) / static_cast<double>(steps_ += workload_.iters);
    results::StepTimes& means = total_.step.emplace(total_.step.value_or(lap));
    means.seconds = std::lerp(means.seconds, lap.seconds, weight);
    means.communication_seconds =
        std::lerp(means.communication_seconds, lap.communication_seconds, weight);
    for (const auto figure :
         {&results::StepTimes::row_seconds, &results::StepTimes::blocked_seconds}) {
      for (std::size_t i = 0; double& mean : means.*figure)
        mean = std::lerp(mean, (lap.*figure)[i++], weight);
    }
  }

  void count(const results::Repetition& lap, const std::vector<protocol::Report>& reports) {
    count_links(lap);
    if (lap.step) count_step(*lap.step);
    total_.messages = total_.messages.value_or(0) + lap.messages.value_or(0);
    open_.seconds = now() - open_.start_seconds;
    open_.timed_seconds += lap.seconds;
    open_.payload_bytes += lap.payload_bytes;
    total_.wire_bytes += lap.wire_bytes;
    open_.workers = workload_.workers;
    open_.resident_bytes = open_.descriptors = 0;
    for (const protocol::Report& report : reports) {
      open_.resident_bytes += report.memory.rss;
      open_.descriptors += report.descriptors;
    }
  }

  // A library may take a task down with its peer, so they are told by their process ids.
  void note_restarts(const std::vector<protocol::Report>& reports) {
    for (const protocol::Report& report : reports) {
      const int before = std::exchange(pids_[report.task], report.pid);
      if (before != 0 && before != report.pid && !soak_.outages.empty())
        soak_.outages.back().restarted.push_back(report.task.name());
    }
  }

  void close_interval() {
    if (open_.payload_bytes == 0 && !open_.outage) return;
    if (!open_.outage) {
      open_.mb_per_s = static_cast<double>(open_.payload_bytes) / kBytesPerMb / open_.timed_seconds;
      total_.seconds += open_.timed_seconds;
      total_.payload_bytes += open_.payload_bytes;
      total_.mb_per_s = static_cast<double>(total_.payload_bytes) / kBytesPerMb / total_.seconds;
      if (algorithm_mb_ > 0) {
        open_.busbw_mb_per_s = busbw_factor_ * open_.mb_per_s;
        total_.algbw_mb_per_s = algorithm_mb_ / total_.seconds;
        total_.busbw_mb_per_s = bus_mb_ / total_.seconds;
      }
      total_.disturbance = disturbance_of(measured_.counters, total_.seconds);
      measured_.repetitions = {total_};
    }
    soak_.intervals.push_back(open_);
    results::summarise(measured_);
    open_ = {.start_seconds = open_.start_seconds + open_.seconds};
    settings_.recorded(soak_);
  }

  void recover(const RunFailure& failure) {
    if (!staged_ || failure.corrupt) require_curable(failure);
    const TaskEvent death = staged_.value_or(TaskEvent{failure.died.value_or(TaskId{}), now()});
    const bool staged =
        std::exchange(staged_, std::nullopt) && failure.died.value_or(death.task) == death.task;
    close_interval();
    for (bool running = false; !running;) {
      try {
        coordinator_.close_links();
        start_tasks();
        running = true;
      } catch (const RunFailure& another) {
        require_curable(another);
      }
    }
    const double recovered = now();
    soak_.outages.push_back({.task = death.task.name(),
                             .reason = staged ? "killed by --kill" : failure.what(),
                             .at_seconds = death.at_seconds,
                             .seconds = recovered - open_.start_seconds,
                             .recovery_seconds = recovered - death.at_seconds});
    open_.seconds = soak_.outages.back().seconds;
    open_.outage = true;
    close_interval();
  }

  // Spoilt data, a stall or a lost host is a finding, and must not be restarted away.
  void require_curable(const RunFailure& failure) {
    if (failure.died && ++deaths_in_a_row_ < kMostDeathsInARow) return;
    close_interval();
    throw RunFailure(failure);
  }

  const SoakSettings& settings_;
  Coordinator& coordinator_;
  Deployment deployment_;
  Workload& workload_;
  results::Case& measured_;
  results::Soak& soak_;
  mutable Stopwatch clock_;
  results::SoakInterval open_;
  results::Repetition total_;
  // Summed lap by lap, since the number of ranks may change.
  double algorithm_mb_ = 0;
  double bus_mb_ = 0;
  double busbw_factor_ = 0;  ///< It holds for the open interval, since a join ends one.
  double seconds_per_step_ = 0;
  double checking_seconds_ = 0;
  double link_seconds_ = 0;
  std::uint64_t steps_ = 0;
  PauseWatch pauses_;
  bool fresh_ = false;
  std::size_t joined_ = 0;
  std::size_t killed_ = 0;
  std::optional<TaskEvent> staged_;
  int deaths_in_a_row_ = 0;
  std::map<TaskId, int> pids_;
};

}  // namespace

void run_soak(const SoakSettings& settings, Coordinator& coordinator, Deployment deployment,
              results::Case& measured) {
  SoakRun(settings, coordinator, std::move(deployment), measured).run();
}

}  // namespace psbench::bench
