// Alternates two psbench command lines, with one launch for each case.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "psbench/base/errors.h"
#include "psbench/bench/cli/ab_test.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/study/iterations.h"
#include "psbench/bench/study/other_psbench.h"
#include "psbench/results/format/released.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

namespace status = results::status;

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
class CaseAbTest : public AbTest {
 public:
  CaseAbTest(const Arguments& arguments, const CaseChoice& choice)
      : AbTest(arguments),
        wanted_(choice.cases),
        min_seconds_(arguments.seconds("min-time", 0, 0.001)),
        iters_given_(choice.given_keys.contains("iters")),
        sides_{make_side(arguments, "baseline", choice), make_side(arguments, "candidate", choice)},
        open_(wanted_.size()) {
    std::iota(open_.begin(), open_.end(), 0);
  }

  void run() override {
    for (std::uint64_t round = 1; !open_.empty(); ++round) {
      std::shuffle(open_.begin(), open_.end(), random());
      bool sampled = false;
      for (const std::size_t index : open_) {
        if (!may_sample(verdict_so_far(index), round)) continue;
        if (round == 1) {
          sample_first_pair(index);
        } else {
          sample_pair(index);
        }
        sampled = true;
      }
      if (!sampled) return;
      std::erase_if(open_,
                    [&](std::size_t index) { return is_settled(verdict_so_far(index), round); });
    }
  }

  [[nodiscard]] results::ComparisonReport report() const override {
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
    results::Comparison compared = results::compare_paired(baseline, candidate, criteria());
    results::append(compared.warnings, warnings);
    return {compared, busbw_factors(baseline), busbw_factors(candidate)};
  }

 private:
  static Side make_side(const Arguments& arguments, const std::string& flag,
                        const CaseChoice& choice) {
    const std::string command =
        command_of(arguments, flag, "a psbench command line, such as 'build/psbench'");
    std::vector<std::string> flags;
    if (arguments.has("timeout"))
      flags.push_back(fmt::format("--timeout={}", arguments.seconds("timeout", 0, 1)));
    Side side{{command, flags, choice.given_keys}, {}};
    for (const CaseSpec& spec : choice.cases) side.document.cases.push_back(case_of(spec));
    return side;
  }

  results::Case& side_case(std::size_t side, std::size_t index) {
    return sides_.at(side).document.cases[index];
  }

  results::CaseComparison verdict_so_far(std::size_t index) {
    return results::compare_pairs(side_case(0, index), side_case(1, index), criteria(),
                                  sides_[0].document.cases.size());
  }

  std::string timing_on(std::size_t side, std::size_t index) {
    return results::effective_timing(side_case(side, index), sides_.at(side).document.context);
  }

  void sample_first_pair(std::size_t index) {
    if (wanted_[index].sizes_itself() && criteria().metric.is_latency()) {
      throw UsageError(
          fmt::format("--metric {} needs operations of one size on both sides; give --size",
                      criteria().metric.name));
    }
    if (min_seconds_ > 0 && !wanted_[index].sizes_itself()) size_case(index);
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
    lengthen_for_metric(index);
  }

  // A far percentile needs more operations than a launch may have chosen.
  void lengthen_for_metric(std::size_t index) {
    const std::uint64_t least = criteria().metric.least_operations;
    const auto lacks_figure = [&](std::size_t side) {
      const results::Case& measured = side_case(side, index);
      return least > 0 && measured.status == status::kOk && measured.params.iters() < least &&
             criteria().metric.logs_of(measured).empty();
    };
    if (!lacks_figure(0) && !lacks_figure(1)) return;
    if (iters_given_) {
      throw UsageError(fmt::format("--metric {} needs {} operations in each launch; raise --iters",
                                   criteria().metric.name, least));
    }
    wanted_[index].iters = least;
    wanted_[index].iters_fixed = true;
    replace_first_pair(index);
  }

  void replace_first_pair(std::size_t index) {
    for (Side& side : sides_) {
      results::Case& measured = side.document.cases[index];
      measured = {.name = measured.name, .params = measured.params};
      side.launches_by_limit.erase(index);
    }
    sample_pair(index);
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
    // If the first pair's launches were of different lengths, another takes its place.
    if (one_took_ten && *chosen != CaseSpec().iters) replace_first_pair(index);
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
    for (const std::size_t side : sides_in_random_order()) {
      results::Case& measured = side_case(side, index);
      sides_.at(side).program.measure(wanted_[index], measured);
      sides_.at(side).document.context = sides_.at(side).program.context();
      if (measured.limit && !measured.counters.empty())
        ++sides_.at(side).launches_by_limit[index][measured.limit->cause];
      log_launch(side, measured);
    }
    show_progress(open_.size());
  }

  std::vector<CaseSpec> wanted_;
  double min_seconds_;
  bool iters_given_;
  std::array<Side, 2> sides_;
  std::vector<std::size_t> open_;
};

}  // namespace

std::unique_ptr<AbTest> make_ab_test(const Arguments& arguments, const CaseChoice& choice) {
  return std::make_unique<CaseAbTest>(arguments, choice);
}

}  // namespace psbench::bench
