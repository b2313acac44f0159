// How warnings are shown: a mark in capitals beside the figure, and a sentence further down.
#pragma once

#include "psbench/results/format/document.h"

namespace psbench::results {

/// Gives marks such as "DISTURBED, NIC BYPASSED". A warning that leaves the figure valid has no
/// mark.
std::string marks_of(const std::vector<Warning>& warnings);

/// Appends the separator and the marks to the text, if there are any marks.
std::string with_marks(const std::string& text, const std::vector<Warning>& warnings,
                       const std::string& separator = " ");

/// Joins all sentences into one paragraph.
std::string sentences_of(const std::vector<Warning>& warnings);

/// Lists each kind once, in the order of first appearance.
std::vector<std::string> kinds_of(const std::vector<Warning>& warnings);

/// Gives "subject: text", or whichever of the two is not empty.
std::string headed(const std::string& subject, const std::string& text);
/// Condenses what is said about many cases, so that each thing is said once.
class Remarks {
 public:
  /// Among texts of the same `kind`, the first stands for all.
  void add(const std::string& subject, const std::string& text, const std::string& kind = "",
           const std::string& series = "");
  void add(const std::string& subject, const std::vector<Warning>& warnings);

  /// A line names the first subject and counts the others. A text that holds word for word for a
  /// series names that instead, and one that holds for all of `subjects` names nothing.
  [[nodiscard]] std::vector<std::string> lines(std::size_t subjects = 0) const;

 private:
  struct Remark {
    std::string subject;
    std::string text;
    std::string series;
    std::size_t count = 0;
    bool same_text = true;
  };

  std::vector<Remark> remarks_;
  std::map<std::string, std::size_t> index_;
};

}  // namespace psbench::results
