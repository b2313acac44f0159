// How warnings are shown: a mark in capitals beside the figure, and a sentence further down.
#pragma once

#include <string>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

/// Such as "DISTURBED, NIC BYPASSED". A warning that leaves the figure valid has no mark.
std::string marks_of(const std::vector<Warning>& warnings);

/// The text, then the separator and the marks if there are any.
std::string with_marks(const std::string& text, const std::vector<Warning>& warnings,
                       const std::string& separator = " ");

/// All sentences, as one paragraph.
std::string sentences_of(const std::vector<Warning>& warnings);

/// Each kind once, in the order of first appearance.
std::vector<std::string> kinds_of(const std::vector<Warning>& warnings);

/// Both functions put their format's warning prefix before each line.
std::string terminal_warnings(const std::vector<std::string>& lines);
std::string markdown_warnings(const std::vector<std::string>& lines);

/// Condenses the warnings of many cases into one line for each kind.
class WarningSummary {
 public:
  void add(const std::string& case_name, const std::vector<Warning>& warnings);

  /// Each names the first case of its kind and counts the others, then gives that case's sentences.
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
