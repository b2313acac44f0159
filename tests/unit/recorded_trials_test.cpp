// Replays the runs that tests/causes/test_random_limits.py recorded through today's rules. They are
// the sample in that folder, unless PSBENCH_REPLAY names another file.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>

#include "psbench/base/json.h"
#include "psbench/results/analysis/summary.h"
#include "psbench/results/report/findings.h"

namespace psbench::results {
namespace {

struct TrialGrades {
  double runs = 0;
  double right = 0;
  double wrong = 0;
};

bool lists_cause(const Json& causes, const std::string& cause) {
  return std::find(causes.begin(), causes.end(), cause) != causes.end();
}

TEST(RecordedTrials, NameTheCausesThatWerePresent) {
  const char* chosen = std::getenv("PSBENCH_REPLAY");
  std::ifstream file(chosen != nullptr ? chosen : PSBENCH_EVIDENCE "/../sample.jsonl");
  TrialGrades quiet;
  TrialGrades busy;
  for (std::string line; std::getline(file, line);) {
    const Json truth = Json::parse(line).at("truth");
    const Document run = parse_document(line, "a recorded trial");
    const Case& measured = run.cases.at(0);
    const Limit limit = limit_of(diagnose(measured).value_or(Diagnosis{}), measured);
    const auto disturbance = find_disturbance(measured);
    const bool falsely_disturbed =
        disturbance &&
        !lists_cause(truth.at("present"), limit_of({.finding = *disturbance}, measured).cause);
    const bool wrong = falsely_disturbed ||
                       (limit.cause != "unknown" && !lists_cause(truth.at("present"), limit.cause));
    const bool right = !wrong && lists_cause(truth.at("right"), limit.cause);
    TrialGrades& grades = truth.at("busy").get<bool>() ? busy : quiet;
    ++grades.runs;
    grades.right += right ? 1 : 0;
    grades.wrong += wrong ? 1 : 0;
    if (!right) {
      std::cout << (wrong ? "wrong: " : "not named: ") << run.context.label.value_or("") << "\n    "
                << limit.sentence << "\n";
    }
  }
  std::cout << "right: " << quiet.right << " of " << quiet.runs << " quiet runs and " << busy.right
            << " of " << busy.runs << " busy ones; wrong: " << quiet.wrong + busy.wrong << "\n";
  ASSERT_GT(quiet.runs + busy.runs, 0);
  EXPECT_LE(quiet.wrong + busy.wrong, 0.02 * (quiet.runs + busy.runs));
  EXPECT_GE(quiet.right, 0.9 * quiet.runs);
  EXPECT_GE(busy.right, 0.7 * busy.runs);
}

}  // namespace
}  // namespace psbench::results
