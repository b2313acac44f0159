#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <random>

#include "psbench/base/errors.h"
#include "psbench/base/interrupt.h"
#include "psbench/bench/cli/case_flags.h"
#include "psbench/bench/cli/progress.h"
#include "psbench/bench/cli/verdict.h"
#include "psbench/bench/launch/rank.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/study/iterations.h"
#include "psbench/bench/study/other_psbench.h"
#include "psbench/bench/system/time.h"
#include "psbench/results/analysis/warnings.h"
#include "psbench/results/format/released.h"
#include "psbench/results/report/text.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

namespace status = results::status;
using transport::Clock;

// A case that looks much worse, but is not settled, gets this many times the budget.
constexpr double kBudgetsForASuspect = 3;
// `--budget 0` only asks for a quick look, and a single pair can make any case a suspect.
constexpr double kSecondsForASuspectWithoutBudget = 30;

struct Side {
  OtherPsbench program;
  results::Document document;
  // For each case, this counts the launches that had each limit.
  std::map<std::size_t, std::map<std::string, std::uint64_t>> launches_by_limit;
};

// Gives each case the limit that most of its launches had, and warns where that was unsteady.
results::Document with_usual_limits(const Side& side, const char* title,
                                    std::vector<std::string>& warnings) {
  results::Document document = side.document;
  for (const auto& [index, launches] : side.launches_by_limit) {
    results::Case& measured = document.cases[index];
    std::vector<std::string> common;
    std::uint64_t most = 0;
    for (const auto& [cause, count] : launches) {
      if (count > most) measured.limit = results::Limit{.cause = cause};
      most = std::max(most, count);
      if (count > 1 && 4 * count >= measured.repetitions.size())
        common.push_back(fmt::format("{} in {} launches", cause, count));
    }
    if (common.size() > 1) {
      warnings.push_back(fmt::format("the {}'s limit changed during the test of {}: {}", title,
                                     measured.name, fmt::join(common, ", ")));
    }
  }
  return document;
}

// Samples the two sides in pairs, each in a random order, until every case has its verdict.
class AbTest {
 public:
  AbTest(const Arguments& arguments, const CaseChoice& choice)
      : wanted_(choice.cases),
        criteria_(read_criteria(arguments)),
        budget_(arguments.seconds("budget", 60, 0)),
        min_seconds_(arguments.seconds("min-time", 0, 0.001)),
        least_pairs_(arguments.count("repetitions", 1, 1, 100'000)),
        verbose_(arguments.has("verbose")),
        random_(arguments.count("seed", std::random_device()(), 0, UINT32_MAX)),
        sides_{make_side(arguments, "baseline", choice), make_side(arguments, "candidate", choice)},
        open_(wanted_.size()) {
    std::iota(open_.begin(), open_.end(), 0);
  }

  void run() {
    for (std::uint64_t round = 1; !open_.empty(); ++round) {
      std::shuffle(open_.begin(), open_.end(), random_);
      bool sampled = false;
      for (const std::size_t index : open_) {
        // Every case gets its first pairs, so that none fails unseen.
        if (round > least_pairs_ && elapsed() > seconds_allowed(index)) continue;
        if (round == 1) {
          sample_first_pair(index);
        } else {
          sample_pair(index);
        }
        sampled = true;
      }
      if (!sampled) return;
      std::erase_if(open_, [&](std::size_t index) { return is_settled(index, round); });
    }
  }

  [[nodiscard]] results::ComparisonReport report() const {
    std::vector<std::string> warnings;
    const results::Document baseline = with_usual_limits(sides_[0], "baseline", warnings);
    const results::Document candidate = with_usual_limits(sides_[1], "candidate", warnings);
    if (const auto hosts = results::hosts_with_same_libraries(baseline, candidate);
        !hosts.empty() &&
        sides_[0].program.library_settings() != sides_[1].program.library_settings()) {
      warnings.push_back(fmt::format(
          "the commands set different library paths, but on {} both sides' tasks loaded the same "
          "files; check that the new ones exist there",
          fmt::join(hosts, ", ")));
    }
    results::Comparison compared = results::compare_paired(baseline, candidate, criteria_);
    results::append(compared.warnings, warnings);
    return {compared, busbw_factors(baseline), busbw_factors(candidate)};
  }

 private:
  static Side make_side(const Arguments& arguments, const std::string& flag,
                        const CaseChoice& choice) {
    const std::string command = arguments.text(flag).value_or("");
    if (command.find_first_not_of(" \t\n") == std::string::npos) {
      throw UsageError(
          fmt::format("--{} needs a psbench command line, such as 'build/psbench'", flag));
    }
    std::vector<std::string> flags;
    if (arguments.has("timeout"))
      flags.push_back(fmt::format("--timeout={}", arguments.seconds("timeout", 0, 1)));
    Side side{{command, flags, choice.given_keys}, {}};
    for (const CaseSpec& spec : choice.cases) side.document.cases.push_back(case_of(spec));
    return side;
  }

  [[nodiscard]] double elapsed() const { return seconds_since(start_); }
  results::Case& side_case(std::size_t side, std::size_t index) {
    return sides_.at(side).document.cases[index];
  }

  results::CaseComparison verdict_so_far(std::size_t index) {
    return results::compare_pairs(side_case(0, index), side_case(1, index), criteria_,
                                  sides_[0].document.cases.size());
  }

  double seconds_allowed(std::size_t index) {
    if (!results::has_warning(verdict_so_far(index).warnings,
                              results::warning::kSuspectedRegression))
      return budget_;
    return budget_ > 0 ? kBudgetsForASuspect * budget_ : kSecondsForASuspectWithoutBudget;
  }

  std::string timing_on(std::size_t side, std::size_t index) {
    return results::effective_timing(side_case(side, index), sides_.at(side).document.context);
  }

  void sample_first_pair(std::size_t index) {
    if (min_seconds_ > 0) size_case(index);
    sample_pair(index);
    // The row is named for what the baseline really ran, which its own flags may have changed.
    results::Params ran = side_case(0, index).params;
    if (side_case(0, index).status != status::kOk) ran.set("iters", wanted_[index].iters);
    if (min_seconds_ > 0 || !timing_on(0, index).starts_with("iters"))
      ran.set("iters", CaseSpec().iters);
    ran.set("verify", params_of(wanted_[index]).text("verify"));
    for (const std::size_t side : {0, 1})
      name_case(side_case(side, index), ran, wanted_[index].verification_varies);
    if (!wanted_[index].iters_fixed) share_iterations(index);
  }

  // Left to itself, psbench chooses its iterations anew in every launch, and up to 0.3.0 took 10.
  // Where neither command says otherwise, both get the smaller choice from now on.
  void share_iterations(std::size_t index) {
    std::optional<std::uint64_t> chosen;
    bool one_took_ten = false;
    for (const std::size_t side : {0, 1}) {
      const results::Case& measured = side_case(side, index);
      if (measured.status != status::kOk) return;
      if (timing_on(side, index).starts_with("auto")) {
        chosen = std::min(chosen.value_or(UINT64_MAX), measured.params.iters());
      } else if (!measured.timing && timing_on(side, index) == "iters" &&
                 measured.params.iters() == CaseSpec().iters) {
        one_took_ten = true;
      } else {
        return;
      }
    }
    if (!chosen) return;
    wanted_[index].iters = *chosen;
    wanted_[index].iters_fixed = true;
    if (!one_took_ten || *chosen == CaseSpec().iters) return;
    // The first pair's launches were of different lengths, so another takes its place.
    for (Side& side : sides_) {
      results::Case& measured = side.document.cases[index];
      measured = {.name = measured.name, .params = measured.params};
      side.launches_by_limit.erase(index);
    }
    sample_pair(index);
  }

  // Chooses the iterations from the baseline's speed. Both sides then run that many.
  void size_case(std::size_t index) {
    results::Case sized = side_case(0, index);
    try {
      size_iterations(wanted_[index], sized, min_seconds_, [&](results::Case& trial) {
        sides_[0].program.measure(wanted_[index], trial);
        if (trial.status == status::kOk) trial.status = status::kPlanned;
      });
    } catch (const transport::Unavailable&) {
      return;  // The pair will say why.
    }
  }

  void sample_pair(std::size_t index) {
    const std::size_t first = random_() % 2;
    for (const std::size_t side : {first, 1 - first}) {
      results::Case& measured = side_case(side, index);
      sides_.at(side).program.measure(wanted_[index], measured);
      sides_.at(side).document.context = sides_.at(side).program.context();
      if (measured.limit && !measured.counters.empty())
        ++sides_.at(side).launches_by_limit[index][measured.limit->cause];
      if (verbose_ && measured.status == status::kOk) {
        progress_.say(fmt::format("{} {}: {}", side == 0 ? "baseline" : "candidate", measured.name,
                                  results::rate_text(measured.repetitions.back())));
      }
    }
    progress_.update(static_cast<std::uint64_t>(elapsed()), static_cast<std::uint64_t>(budget_),
                     fmt::format("{} undecided", open_.size()));
  }

  bool is_settled(std::size_t index, std::uint64_t pairs) {
    const results::CaseComparison verdict = verdict_so_far(index);
    return !verdict.change ||
           (pairs >= least_pairs_ && verdict.verdict != results::verdict::kInconclusive);
  }

  std::vector<CaseSpec> wanted_;
  results::Criteria criteria_;
  double budget_;
  double min_seconds_;
  std::uint64_t least_pairs_;
  bool verbose_;
  std::mt19937_64 random_;
  std::array<Side, 2> sides_;
  std::vector<std::size_t> open_;
  Clock::time_point start_ = Clock::now();
  Progress progress_;
};

int run_ab_test(Arguments arguments) {
  if (const auto rank = find_rank()) {
    throw UsageError(fmt::format(
        "under {0}, every process would run its own ab; put {0} in --baseline and --candidate",
        rank->launcher));
  }
  transport::accept_unknown_transports();  // Each side refuses those that it lacks.
  const CaseChoice choice = read_case_flags(arguments, true);
  Outputs outputs(arguments, results::format_names<results::ComparisonReport>(),
                  arguments.all("file"));
  results::ComparisonReport report;
  bool interrupted = false;
  {
    AbTest test(arguments, choice);
    catch_interrupts();
    try {
      test.run();
    } catch (const Interrupted&) {
      interrupted = true;
    }
    report = test.report();
  }
  if (interrupted) report.comparison.warnings.emplace_back("interrupted");
  const int exit_status = report_verdict(report, arguments, outputs);
  if (interrupted) return kExitInterrupted;
  bool named_but_skipped = false;
  for (std::size_t i = 0; i < choice.cases.size(); ++i) {
    named_but_skipped |= report.comparison.cases[i].verdict == results::verdict::kSkipped &&
                         !choice.optional_transports.contains(choice.cases[i].transport);
  }
  return named_but_skipped && exit_status != kExitRegression ? kExitUnavailable : exit_status;
}

}  // namespace

Command ab_command() {
  std::vector<Flag> flags{
      {"baseline", "CMD", "The psbench command line to compare against; a shell runs it"},
      {"candidate", "CMD", "The psbench command line to test"},
      {"budget", "SECONDS", "Time to decide the cases; a large drop gets three times as long (60)"},
      {"repetitions", "N", "The least number of pairs of launches for each case (1)"},
      {"min-time", "SECONDS", "Choose each case's --iters so that a launch takes this long"},
      {"seed", "N", "Seeds the order of the two sides in each pair (default: random)"},
      {"timeout", "SECONDS", "The --timeout that both sides get"},
      {"verbose", "", "Report every launch", Flag::Kind::Switch}};
  for (const auto& more : {verdict_flags(), case_flags(true)})
    flags.insert(flags.end(), more.begin(), more.end());
  return {"ab", "Alternate two psbench command lines, and say whether the second regressed", flags,
          run_ab_test};
}

}  // namespace psbench::bench
