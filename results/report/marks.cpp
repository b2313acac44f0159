#include "psbench/results/report/marks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "psbench/results/analysis/warnings.h"

namespace psbench::results {

std::string marks_of(const std::vector<Warning>& warnings) {
  std::vector<std::string> marks;
  for (const std::string& kind : kinds_of(warnings)) {
    if (kind == warning::kPartlyDisturbed || kind == warning::kRetransmissions) continue;
    marks.push_back(kind == warning::kBypassed
                        ? "NIC BYPASSED"
                        : boost::to_upper_copy(boost::replace_all_copy(kind, "_", " ")));
  }
  return fmt::format("{}", fmt::join(marks, ", "));
}

std::string with_marks(const std::string& text, const std::vector<Warning>& warnings,
                       const std::string& separator) {
  const std::string marks = marks_of(warnings);
  return marks.empty() || text.empty() ? text + marks : text + separator + marks;
}

std::string sentences_of(const std::vector<Warning>& warnings) {
  std::vector<std::string> sentences;
  for (const Warning& each : warnings) sentences.push_back(each.sentence);
  return fmt::format("{}", fmt::join(sentences, " "));
}

std::vector<std::string> kinds_of(const std::vector<Warning>& warnings) {
  std::vector<std::string> kinds;
  for (const Warning& each : warnings) {
    if (std::find(kinds.begin(), kinds.end(), each.kind) == kinds.end()) kinds.push_back(each.kind);
  }
  return kinds;
}

std::string headed(const std::string& subject, const std::string& text) {
  return subject + (subject.empty() || text.empty() ? "" : ": ") + text;
}

std::string and_more(const std::string& first, std::size_t count) {
  return count > 1 ? fmt::format("{} (and {} more alike)", first, count - 1) : first;
}

void WarningSummary::add(const std::string& case_name, const std::vector<Warning>& warnings) {
  for (const std::string& kind : kinds_of(warnings)) {
    const auto known = std::find_if(kinds_.begin(), kinds_.end(),
                                    [&](const Kind& each) { return each.kind == kind; });
    if (known != kinds_.end()) {
      ++known->cases;
      continue;
    }
    std::vector<Warning> alike = warnings;
    std::erase_if(alike, [&](const Warning& each) { return each.kind != kind; });
    kinds_.push_back({kind, case_name, sentences_of(alike), 1});
  }
}

std::vector<std::string> WarningSummary::lines() const {
  std::vector<std::string> lines;
  for (const Kind& each : kinds_)
    lines.push_back(headed(and_more(each.first_case, each.cases), each.sentences));
  return lines;
}

}  // namespace psbench::results
