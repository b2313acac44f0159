#pragma once

#include <cstdint>
#include <functional>

#include "psbench/bench/suite/runner.h"

namespace psbench::bench {

struct CampaignSettings {
  std::uint64_t repetitions = 0;
};

/// Measures a document's planned cases in rounds, one repetition of each at a time, so that the
/// machine's drift favours none. The document is fit to save whenever `changed` is called, and
/// when Interrupted is thrown.
void run_campaign(const CampaignSettings& settings, Runner& runner, results::Document& document,
                  const std::function<void(const results::Case&)>& changed);

}  // namespace psbench::bench
