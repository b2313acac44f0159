#include "psbench/bench/cli/campaign_flags.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/bench/cli/progress.h"
#include "psbench/bench/error.h"
#include "psbench/bench/suite/campaign.h"
#include "psbench/results/report/table.h"

namespace psbench::bench {
namespace {

// The fewest whose range is a 95% interval for the median.
constexpr std::uint64_t kDefaultRepetitions = 6;

CampaignSettings campaign_of(const Arguments& arguments, bool ceilings) {
  if (arguments.has("budget") && !arguments.has("precision")) {
    throw UsageError("--budget limits the repetitions that --precision adds; give both or neither");
  }
  return {.repetitions = arguments.count("repetitions", kDefaultRepetitions, 1, 100'000),
          .seed = arguments.count("seed", 0, 0, UINT32_MAX),
          .min_seconds = arguments.seconds("min-time", 0, 0.001),
          .precision = arguments.share("precision", 0),
          .budget_seconds = arguments.seconds("budget", 600, 0),
          .ceilings = ceilings};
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

void run_with_progress(const CampaignSettings& campaign, Runner& runner,
                       results::Document& document, bool verbose,
                       const std::function<void()>& save) {
  Progress progress;
  show_progress(progress, document, campaign.repetitions, "");
  std::string last_line;
  run_campaign(campaign, runner, document, [&](const results::Case& measured) {
    save();
    std::string line;
    if (measured.status == results::status::kFailed) {
      line = fmt::format("psbench: {} failed: {}", measured.name, measured.reason.value_or(""));
    } else if (verbose && !measured.repetitions.empty()) {
      line = fmt::format("{} #{}: {} MB/s", measured.name, measured.repetitions.size(),
                         results::format_figure(measured.repetitions.back().mb_per_s));
    }
    if (!line.empty() && line != last_line) progress.say(last_line = line);
    show_progress(progress, document, campaign.repetitions, measured.name);
  });
}

}  // namespace

std::vector<Flag> with_campaign_flags(std::vector<Flag> flags) {
  flags.insert(
      flags.end(),
      {{"repetitions", "N", "Launches of fresh processes for each case (6)"},
       {"min-time", "SECONDS", "Choose each case's --iters so that a repetition takes this long"},
       {"precision", "PERCENT",
        "Repeat until the interval is this close to the median, such as 3%"},
       {"budget", "SECONDS", "Stop repeating for --precision after this long (600)"},
       {"seed", "N", "Of the order in which the cases take turns (0)"},
       {"resume", "", "Finish the interrupted sweep in --out", Flag::Kind::Switch},
       {"verbose", "", "Report every repetition", Flag::Kind::Switch}});
  return flags;
}

Measuring read_campaign_flags(const Arguments& arguments, CaseChoice choice, bool ceilings) {
  const CampaignSettings campaign = campaign_of(arguments, ceilings);
  return {.choice = std::move(choice),
          .method = {{"repetitions", std::to_string(campaign.repetitions)},
                     {"seed", std::to_string(campaign.seed)},
                     {"min_time", fmt::format("{}", campaign.min_seconds)},
                     {"precision", fmt::format("{}", campaign.precision)}},
          .conduct = [campaign, verbose = arguments.has("verbose")](
                         Runner& runner, results::Document& document, const auto& save) {
            run_with_progress(campaign, runner, document, verbose, save);
          }};
}

}  // namespace psbench::bench
