#include "psbench/bench/cli/sampling_flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "psbench/base/errors.h"
#include "psbench/base/output_file.h"
#include "psbench/bench/cli/help.h"
#include "psbench/bench/cli/progress.h"
#include "psbench/bench/study/sampling.h"
#include "psbench/results/report/load_text.h"
#include "psbench/results/report/text.h"

namespace psbench::bench {
namespace {

// Six is the fewest repetitions whose range is a 95% confidence interval for the median.
constexpr std::uint64_t kDefaultRepetitions = 6;

struct Display {
  bool verbose = false;
  double interval_seconds = 0;   ///< If not 0, each interval gets a line.
  bool output_is_taken = false;  ///< Whether standard output is for the result file.
};

SamplingSettings sampling_of(const Arguments& arguments, bool ceilings) {
  if (arguments.has("budget") && !arguments.has("precision")) {
    throw UsageError("--budget limits the repetitions that --precision adds; give both or neither");
  }
  // A ceiling only needs to be roughly right, and a curve has the next size to check it against.
  const std::size_t ceiling_samples = arguments.has("size") ? 1 : 3;
  return {.repetitions = arguments.count(
              "repetitions", arguments.has("duration") ? 1 : kDefaultRepetitions, 1, 100'000),
          .seed = arguments.count("seed", 0, 0, UINT32_MAX),
          .min_seconds = arguments.seconds("min-time", 0, 0.001),
          .precision = arguments.share("precision", 0),
          .budget_seconds = arguments.seconds("budget", 600, 0),
          .ceiling_samples = ceilings ? ceiling_samples : 0};
}

// --min-time also sets the length of a case that runs by the clock anyway.
void set_durations(const Arguments& arguments, std::vector<CaseSpec>& cases) {
  constexpr double kShortestDuration = 0.05;
  const bool given = arguments.has("duration");
  for (CaseSpec& spec : cases) {
    if (given && (spec.iters_fixed || arguments.has("min-time"))) {
      throw UsageError(fmt::format("--duration and --{} both say how long to run; drop one",
                                   spec.iters_fixed ? "iters" : "min-time"));
    }
    if (spec.has_requests && arguments.has("min-time"))
      throw UsageError("a launch runs each request once; drop --min-time, or use --duration");
    if (given || spec.seconds > 0)
      spec.seconds =
          arguments.seconds(given ? "duration" : "min-time", spec.seconds, kShortestDuration);
  }
}

void show_progress(Progress& progress, const results::Document& document, std::uint64_t repetitions,
                   const std::string& activity) {
  std::uint64_t done = 0;
  std::uint64_t left = 0;
  for (const results::Case& each : document.cases) {
    done += each.repetitions.size();
    if (each.status == results::status::kPlanned)
      left += std::max<std::uint64_t>(repetitions, each.repetitions.size() + 1) -
              each.repetitions.size();
  }
  progress.update(done, done + left, activity);
}

void run_with_progress(const SamplingSettings& sampling, Runner& runner,
                       const std::vector<CaseSpec>& specs, results::Document& document,
                       const Display& display, const Measuring::Changed& changed) {
  const bool verbose = display.verbose;
  Progress progress;
  // The intervals' lines show progress well enough.
  const auto update = [&](const std::string& activity) {
    if (display.interval_seconds == 0)
      show_progress(progress, document, sampling.repetitions, activity);
  };
  if (display.interval_seconds > 0) {
    runner.report_intervals(display.interval_seconds, [display](const results::Interval& interval) {
      const std::string line = results::interval_line(interval) + "\n";
      if (display.output_is_taken) {
        std::cerr << line;
      } else {
        print(line);
      }
    });
  } else if (document.context.sweep.contains("duration")) {
    // A sweep prints no intervals, but the diagnosis needs their RTTs.
    runner.report_intervals(1, [](const results::Interval&) {});
  }
  update("");
  std::string last_line;
  sample_cases(sampling, runner, specs, document, [&](const results::Case& measured) {
    changed(measured);
    std::string line;
    if (measured.status == results::status::kFailed) {
      line = fmt::format("psbench: {} failed: {}", measured.name, measured.reason.value_or(""));
    } else if (verbose && !measured.repetitions.empty()) {
      line = fmt::format("{} #{}: {}", measured.name, measured.repetitions.size(),
                         results::rate_text(measured.repetitions.back()));
    }
    if (!line.empty() && line != last_line) progress.say(last_line = line);
    update(measured.name);
  });
}

}  // namespace

std::vector<Flag> with_sampling_flags(std::vector<Flag> flags) {
  const std::vector<Flag> sampling = in_group(
      help_group::kSampling,
      {{"duration", "TIME",
        "Run each case once for this long, with a size that suits the link unless you give one"},
       {"repetitions", "N", "How many times to launch each case, in fresh processes (6)"},
       {"min-time", "SECONDS",
        "Choose each case's --iters so that a repetition takes this long (0.1 s)"},
       {"precision", "PERCENT",
        "Repeat until half the 95% interval is within this share of the median, such as 3%"},
       {"budget", "SECONDS", "Stop repeating for --precision after this long (600)"},
       {"seed", "N", "Seeds the order in which the cases take turns (0)"},
       {"resume", "", "Finish the interrupted sweep in --out", Flag::Kind::Switch},
       {"verbose", "", "Report every repetition, and all details of a single case",
        Flag::Kind::Switch}});
  flags.insert(flags.end(), sampling.begin(), sampling.end());
  return flags;
}

Measuring read_sampling_flags(const Arguments& arguments, CaseChoice choice, bool ceilings) {
  const SamplingSettings sampling = sampling_of(arguments, ceilings);
  set_durations(arguments, choice.cases);
  Measuring measuring{.choice = std::move(choice),
                      .method = {{"repetitions", std::to_string(sampling.repetitions)},
                                 {"seed", std::to_string(sampling.seed)},
                                 {"min_time", fmt::format("{}", sampling.min_seconds)},
                                 {"precision", fmt::format("{}", sampling.precision)}}};
  if (arguments.has("duration"))
    measuring.method["duration"] = fmt::format("{}", measuring.choice.cases.at(0).seconds);
  const Display display{arguments.has("verbose"), arguments.seconds("interval", 0, 0.05),
                        arguments.text("out") == "-"};
  measuring.conduct = [sampling, display](Runner& runner, const auto& specs,
                                          results::Document& document, const auto& changed) {
    run_with_progress(sampling, runner, specs, document, display, changed);
  };
  return measuring;
}

}  // namespace psbench::bench
