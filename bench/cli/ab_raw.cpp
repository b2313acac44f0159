// Alternates any two commands, each launch of which gives a sample of every case that it prints.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "psbench/bench/cli/ab_test.h"
#include "psbench/bench/study/raw_command.h"
#include "psbench/results/report/report.h"

namespace psbench::bench {
namespace {

constexpr double kDefaultTimeoutSeconds = 600;
// One launch of another tool may use up the default budget. A verdict on each of a hundred sizes
// takes about ten pairs.
constexpr std::uint64_t kPairsWithoutBudget = 12;

// Users alternate settings too, such as iperf3's -P, and those are in a case's name. So a case
// without a namesake pairs with the only other such case that has its workload.
std::map<std::string, std::string> renamings(const results::Document& baseline,
                                             const results::Document& candidate) {
  std::map<std::string, std::array<std::vector<std::string>, 2>> strays;
  for (const std::size_t side : {0, 1}) {
    const auto others = results::index_cases(side == 0 ? candidate : baseline);
    for (const results::Case& each : (side == 0 ? baseline : candidate).cases) {
      if (!others.contains(each.name) && results::has_usable_figures(each))
        strays[results::describe_workload(each)].at(side).push_back(each.name);
    }
  }
  std::map<std::string, std::string> names;
  for (const auto& [workload, sides] : strays) {
    if (sides[0].size() == 1 && sides[1].size() == 1) names[sides[1].front()] = sides[0].front();
  }
  return names;
}

class RawAbTest : public AbTest {
 public:
  explicit RawAbTest(const Arguments& arguments)
      : AbTest(arguments),
        commands_{make_command(arguments, 0), make_command(arguments, 1)},
        pairs_without_time_limit_(arguments.has("budget") ? 0 : kPairsWithoutBudget) {}

  void run() override {
    for (std::uint64_t pairs = 1;; ++pairs) {
      for (const std::size_t side : sides_in_random_order()) {
        commands_.at(side).launch();
        for (const results::Case& each : commands_.at(side).results().cases) log_launch(side, each);
      }
      std::vector<results::CaseComparison> open = report().comparison.cases;
      std::erase_if(open, [&](const auto& verdict) { return is_settled(verdict, pairs); });
      show_progress(open.size());
      if (std::ranges::none_of(open, [&](const auto& verdict) {
            return pairs < pairs_without_time_limit_ || may_sample(verdict, pairs + 1);
          }))
        return;
    }
  }

  [[nodiscard]] results::ComparisonReport report() const override {
    std::array sides{commands_[0].results(), commands_[1].results()};
    const auto renamed = renamings(sides[0], sides[1]);
    for (results::Case& each : sides[1].cases) {
      if (renamed.contains(each.name)) each.name = renamed.at(each.name);
    }
    std::vector<std::string> names;
    std::set<std::string> known;
    for (const results::Document& side : sides) {
      for (const results::Case& each : side.cases) {
        if (known.insert(each.name).second) names.push_back(each.name);
      }
    }
    if (names.empty()) names.emplace_back("the command");
    for (const std::size_t side : {0, 1}) {
      const auto index = results::index_cases(sides.at(side));
      std::vector<results::Case> aligned;
      for (const std::string& name : names)
        aligned.push_back(index.contains(name) ? *index.at(name)
                                               : commands_.at(side).absent_case(name));
      sides.at(side).cases = std::move(aligned);
    }
    results::Comparison compared = results::compare_paired(sides[0], sides[1], criteria());
    if (!renamed.empty()) {
      compared.warnings.push_back(
          fmt::format("the sides ran with different settings: {} is compared with {}",
                      renamed.begin()->first, renamed.begin()->second));
    }
    return {compared, busbw_factors(sides[0]), busbw_factors(sides[1])};
  }

 private:
  static RawCommand make_command(const Arguments& arguments, std::size_t side) {
    return {command_of(arguments, kSides.at(side), "a command, such as 'iperf3 -c host -J'"),
            std::chrono::duration_cast<std::chrono::milliseconds>(
                duration_of(arguments.seconds("timeout", kDefaultTimeoutSeconds, 0.1)))};
  }

  std::array<RawCommand, 2> commands_;
  std::uint64_t pairs_without_time_limit_;
};

}  // namespace

std::unique_ptr<AbTest> make_raw_ab_test(const Arguments& arguments) {
  return std::make_unique<RawAbTest>(arguments);
}

}  // namespace psbench::bench
