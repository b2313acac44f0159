#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/schedule/schedule_builder.h"
#include "psbench/bench/spec/jobs/routing.h"

namespace psbench::bench {

// As in DeepEP, a token goes once to each rank that has one of its experts.
JobSchedule expert_layer(const GeneratedJob& job) {
  constexpr std::uint64_t kElementsInAScale = 128;
  if (job.degrees.expert == 1)
    throw UsageError("an expert group needs two ranks; add such as ep8 to --parallelism");
  const Routing routing(job);
  const std::uint64_t hidden = job.model.hidden;
  const std::uint64_t dispatched =
      hidden + sizeof(float) * ((hidden + kElementsInAScale - 1) / kElementsInAScale);
  const std::uint64_t combined = hidden * job.element_bytes;

  ScheduleBuilder builder(job.degrees.ranks());
  const std::uint32_t groups =
      builder.add_groups("ep", strided_groups(job.degrees.ranks(), job.degrees.expert, 1));
  for (const bool returns : {false, true}) {
    std::vector<std::uint64_t> bytes;
    for (const double reach : routing.reach) {
      // Rounding would distort a few tokens, so those are sent as their mean over many steps.
      constexpr double kLeastRounded = 50;
      const double expected = reach * static_cast<double>(job.tokens);
      const double tokens = expected < kLeastRounded ? expected : std::round(expected);
      bytes.push_back(std::llround(tokens * static_cast<double>(returns ? combined : dispatched)));
    }
    builder.add(all_to_all_of(bytes, groups, returns));
  }
  return {std::move(builder).finish(),
          {fmt::format("each of a rank's {} tokens goes to {:.3g} of {} ranks, in {} bytes of fp8 "
                       "and scales, and returns in {}; any limit on a token's hosts is ignored",
                       job.tokens, std::reduce(routing.reach.begin(), routing.reach.end()),
                       job.degrees.expert, dispatched, combined)}};
}

}  // namespace psbench::bench
