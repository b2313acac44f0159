#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "psbench/bench/spec/case_spec.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

/// Chooses the vector's size, the operations in flight and the chunk from a few short trials, so
/// that a timed launch keeps any link full and still ends on time. It leaves what the user has set.
class VectorSizes {
 public:
  /// Runs one launch. It must add a repetition to the case, or change its status.
  using Trial = std::function<void(const CaseSpec&, results::Case&)>;

  /// Gives a case and its background their sizes, which stay the same in later calls. If a trial is
  /// skipped or fails, it marks `measured` so, and returns nothing.
  std::optional<CaseSpec> choose(const CaseSpec& spec, results::Case& measured, const Trial& trial);

 private:
  std::optional<CaseSpec> choose_one(const CaseSpec& spec, results::Case& measured,
                                     const Trial& trial);

  /// The key is a case's name and its length in seconds.
  std::map<std::pair<std::string, double>, CaseSpec> chosen_;
};

}  // namespace psbench::bench
