#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "psbench/base/errors.h"
#include "psbench/base/json.h"
#include "psbench/base/output_file.h"
#include "psbench/base/text.h"
#include "psbench/base/text_file.h"
#include "psbench/bench/cli/measuring.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/spec/value_types.h"
#include "psbench/bench/study/make_job.h"
#include "psbench/bench/study/sampling.h"
#include "psbench/bench/study/soak.h"
#include "psbench/results/report/tensorboard.h"
#include "psbench/results/report/text.h"

namespace psbench::bench {
namespace {

std::vector<TaskEvent> read_events(const Arguments& arguments, const std::string& flag,
                                   const Workload& workload, double duration) {
  std::vector<TaskEvent> events;
  for (const std::string& list : arguments.all(flag)) {
    for (const std::string& item : split_trimmed(list, ',')) {
      const auto refuse = [&](const std::string& why) {
        return UsageError(fmt::format("--{} cannot be '{}': {}", flag, item, why));
      };
      const auto parsed = parse_task_and_time(item, '@');
      if (!parsed) throw refuse("use a task and a time, such as ps:0@10s or worker:1@2m");
      const auto [task, seconds] = *parsed;
      if (task.index >= (task.role == Role::Server ? workload.servers : workload.workers))
        throw refuse("the run has no such task; they are numbered from 0");
      if (seconds >= duration) throw refuse("the run is over by then; raise --duration");
      events.push_back({task, seconds});
    }
  }
  std::ranges::sort(events, {}, [](auto& each) { return std::pair(each.at_seconds, each.task); });
  return events;
}

// The strategy must be able to run with each number of workers that the soak goes through.
void check_sizes_before_joins(const std::vector<TaskEvent>& joins, Workload workload) {
  for (std::size_t i = 0; i < joins.size(); ++i) {
    if (i > 0 && joins[i].at_seconds == joins[i - 1].at_seconds) continue;
    workload.workers = joins[i].task.index;
    try {
      make_pattern(workload);
    } catch (const UsageError& error) {
      const std::string_view message = error.what();
      throw UsageError(fmt::format("before {} joins, {}; change --join", joins[i].task.name(),
                                   message.substr(0, message.find(';'))));
    }
  }
}

SoakSettings read_soak_flags(const Arguments& arguments, const CaseSpec& spec) {
  SoakSettings settings{.duration_seconds = arguments.seconds("duration", 60, 0.1),
                        .interval_seconds = arguments.seconds("interval", 1, 0.05)};
  Workload workload;
  try {
    workload = make_job(spec).workload;
  } catch (const transport::Unavailable&) {
    return settings;  // The case will be skipped, with the reason.
  }
  if (spec.has_requests)
    throw UsageError(
        "a soak runs steps back to back, and this schedule has requests; use `psbench run "
        "--duration`");
  settings.kills = read_events(arguments, "kill", workload, settings.duration_seconds);
  settings.joins = read_events(arguments, "join", workload, settings.duration_seconds);
  for (std::size_t i = 0; i < settings.joins.size(); ++i) {
    const auto due = static_cast<std::uint32_t>(spec.workers - settings.joins.size() + i);
    if (due == 0 || settings.joins[i].task != TaskId{Role::Worker, due}) {
      throw UsageError(
          "--join takes the last workers, each once and in the order of their numbers; worker:0 is "
          "there from the start");
    }
    for (const TaskEvent& kill : settings.kills) {
      if (kill.task == settings.joins[i].task && kill.at_seconds < settings.joins[i].at_seconds)
        throw UsageError(fmt::format("--kill comes for {} before it joins", kill.task.name()));
    }
  }
  check_sizes_before_joins(settings.joins, workload);
  return settings;
}

// Shows each interval as it ends, and writes it wherever the user asked.
class LiveOutput {
 public:
  explicit LiveOutput(const Arguments& arguments) {
    if (const auto name = arguments.text("jsonl")) jsonl_.emplace(*name).claim();
    if (const auto folder = arguments.text("tensorboard")) events_.emplace(*folder);
  }

  void show(const results::Case& measured, const results::Soak& soak) {
    const std::vector<results::Warning>& warnings = measured.warnings;
    const results::SoakInterval& interval = soak.intervals.back();
    const results::Outage* outage = interval.outage ? &soak.outages.back() : nullptr;
    const double end = interval.start_seconds + interval.seconds;
    std::cerr << fmt::format("{:8.1f} s  {}\n", end,
                             outage != nullptr
                                 ? results::outage_text(*outage)
                                 : results::with_marks(results::rate_text(interval), warnings));
    if (jsonl_) {
      Json line = interval;
      if (outage != nullptr) {
        line["task"] = outage->task;
        line["recovery_seconds"] = outage->recovery_seconds;
      }
      line["warnings"] = warnings;
      jsonl_->append(dump(line) + '\n');
    }
    if (!events_) return;
    std::map<std::string, double> scalars{{"mb_per_s", interval.mb_per_s}};
    if (outage != nullptr) {
      scalars["recovery_seconds"] = outage->recovery_seconds;
    } else {
      scalars["workers"] = interval.workers;
      scalars["resident_mb"] = static_cast<double>(interval.resident_bytes) / kBytesPerMb;
    }
    // A scalar keeps its last value on the chart, so a warning that has lapsed goes back to 0.
    for (auto& [name, value] : warning_scalars_) value = 0;
    for (const results::Warning& each : warnings) warning_scalars_["warning/" + each.kind] = 1;
    scalars.insert(warning_scalars_.begin(), warning_scalars_.end());
    events_->add(soak.intervals.size() - 1, scalars);
  }

 private:
  std::optional<OutputFile> jsonl_;
  std::optional<results::TensorBoardLog> events_;
  std::map<std::string, double> warning_scalars_;
};

void conduct_soak(const Arguments& arguments, SoakSettings settings, Runner& runner,
                  const CaseSpec& spec, results::Case& measured,
                  const Measuring::Changed& changed) {
  if (measured.status != results::status::kPlanned) return;
  measured.name += "/soak";
  measured.reason = "unfinished";
  LiveOutput live(arguments);
  settings.recorded = [&](const results::Soak& soak) {
    changed(measured);
    live.show(measured, soak);
  };
  runner.deploy(spec, measured, [&](Coordinator& coordinator, const Deployment& deployment) {
    run_soak(settings, coordinator, deployment, measured);
    if (measured.repetitions.empty()) throw RunFailure("no timed part finished; raise --duration");
    mark_finished(measured);
  });
  if (measured.status == results::status::kFailed)
    std::cerr << "psbench: " << results::printable(measured.reason.value_or("")) << "\n";
}

Measuring prepare_soak(Arguments& arguments, const TaskCounts& counts) {
  const CaseChoice choice = read_one_case(arguments, counts);
  const SoakSettings settings = read_soak_flags(arguments, choice.cases.front());
  if (const auto folder = arguments.text("tensorboard")) results::TensorBoardLog::check(*folder);
  return {.choice = choice,
          .method = {{"soak_duration", fmt::format("{}", settings.duration_seconds)}},
          .conduct =
              [arguments, settings](Runner& runner, const auto& specs, results::Document& document,
                                    const auto& changed) {
                conduct_soak(arguments, settings, runner, specs.front(), document.cases.front(),
                             changed);
              },
          .page =
              [](const results::Report& only) {
                return details_page(*only.all()[0]->result, results::Verbosity::Full);
              }};
}

}  // namespace

Command soak_command() {
  std::vector<Flag> flags = case_flags(false);
  std::erase_if(flags, [](const Flag& flag) {
    return flag.name == "iters" || flag.group == help_group::kLoad;
  });
  flags.insert(
      flags.end(),
      {{"duration", "TIME", "How long to run, such as 1h (60 s)"},
       {"interval", "TIME", "How often to report a rate (1 s)"},
       {"kill", "TASK@TIME", "Kill a task then, such as ps:0@10s", Flag::Kind::Repeated},
       {"join", "TASK@TIME", "Start a worker only then, such as worker:1@5s", Flag::Kind::Repeated},
       {"jsonl", "FILE", "Write a line of JSON for each interval; - is standard output"},
       {"tensorboard", "FOLDER", "Write the intervals as TensorBoard's scalar events"}});
  return measuring_command("soak", "Run one case for a long time, restarting tasks that die", flags,
                           prepare_soak);
}

}  // namespace psbench::bench
