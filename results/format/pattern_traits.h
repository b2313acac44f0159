#pragma once

#include <cstdint>

#include "psbench/base/fields.h"

namespace psbench::results {

/// What a pattern of traffic states about itself, so that no other code needs to know its name.
struct PatternTraits {
  bool pushes = false;        ///< Workers send the vector to servers.
  bool reads = false;         ///< Workers read the vector from servers.
  bool reduces = false;       ///< A collective sums the ranks' vectors.
  bool rooted = false;        ///< A collective's data all comes from rank 0.
  bool whole_vector = false;  ///< A collective works on whole vectors, not on a part for each rank.
  std::uint32_t segments = 1;  ///< A collective sends the vector in this many separate parts.
  PSBENCH_FIELDS(pushes, reads, reduces, rooted, whole_vector, segments)

  [[nodiscard]] bool only_servers() const { return (pushes || reads) && !reduces; }
  [[nodiscard]] bool one_way() const { return pushes != reads; }
  /// Whether one operation gives every worker the sum of all updates, as a training step does.
  [[nodiscard]] bool is_training_step() const {
    return (pushes && reads) || (reduces && whole_vector);
  }
};

}  // namespace psbench::results
