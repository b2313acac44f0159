// How warnings are shown: a mark in capitals beside the figure, and a sentence further down.
#pragma once

#include <string>
#include <vector>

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
/// Names the first of `count` things, as in "tcp (and 2 more alike)".
std::string and_more(const std::string& first, std::size_t count);

/// Condenses the warnings of many cases into one line for each kind.
class WarningSummary {
 public:
  void add(const std::string& case_name, const std::vector<Warning>& warnings);

  /// A line names the first case of its kind, counts the others, and gives that case's sentences.
  [[nodiscard]] std::vector<std::string> lines() const;

 private:
  struct Kind {
    std::string kind;
    std::string first_case;
    std::string sentences;
    std::size_t cases = 0;
  };

  std::vector<Kind> kinds_;
};

}  // namespace psbench::results
