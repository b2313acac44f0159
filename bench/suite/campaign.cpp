#include "psbench/bench/suite/campaign.h"

#include <fmt/format.h>

namespace psbench::bench {

void run_campaign(const CampaignSettings& settings, Runner& runner, results::Document& document,
                  const std::function<void(const results::Case&)>& changed) {
  for (std::uint64_t round = 1; round <= settings.repetitions; ++round) {
    for (results::Case& next : document.cases) {
      if (next.status != results::status::kPlanned) continue;
      runner.measure(next);
      if (next.status == results::status::kPlanned) {
        next.reason = fmt::format("{} of {} repetitions done", round, settings.repetitions);
        if (round == settings.repetitions) {
          next.status = results::status::kOk;
          next.verified = true;
          next.reason.reset();
        }
      }
      changed(next);
    }
  }
}

}  // namespace psbench::bench
