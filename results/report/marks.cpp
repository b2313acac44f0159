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

void Remarks::add(const std::string& subject, const std::string& text, const std::string& kind,
                  const std::string& series) {
  if (text.empty()) return;
  const auto [place, is_new] = index_.emplace(kind.empty() ? text : kind, remarks_.size());
  Remark& remark =
      is_new ? remarks_.emplace_back(Remark{subject, text, series}) : remarks_[place->second];
  ++remark.count;
  remark.same_text = remark.same_text && text == remark.text;
  if (!remark.same_text || series != remark.series) remark.series.clear();
}

void Remarks::add(const std::string& subject, const std::vector<Warning>& warnings) {
  for (const std::string& kind : kinds_of(warnings)) {
    std::vector<Warning> alike = warnings;
    std::erase_if(alike, [&](const Warning& each) { return each.kind != kind; });
    add(subject, sentences_of(alike), kind);
  }
}

std::vector<std::string> Remarks::lines(std::size_t subjects) const {
  std::vector<std::string> lines;
  for (auto [subject, text, series, count, same_text] : remarks_) {
    if (count > 1 && !subject.empty()) subject += fmt::format(" (and {} more alike)", count - 1);
    if (count > 1 && !series.empty()) subject = fmt::format("{} ({} cases)", series, count);
    lines.push_back(headed(same_text && count == subjects ? "" : subject, text));
  }
  return lines;
}

}  // namespace psbench::results
