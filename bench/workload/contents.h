// What each tensor must hold, and when. docs/methodology.md explains the scheme.
#pragma once

#include <cstdint>

#include "psbench/bench/workload/workload.h"

namespace psbench::bench {

/// Each chunk begins with one stamp for each worker; the rest of it is the pattern.
struct Contents {
  std::uint32_t weight = 0;
  std::uint32_t own_stamp = 0;
  /// The other workers' stamps: a range, where they were read while their owners changed them.
  std::uint32_t others_low = 0;
  std::uint32_t others_high = 0;
};

/// The contents of one worker's tensors and of the parameters that it uses.
class Expected {
 public:
  /// The workload must outlive it.
  Expected(const Workload& workload, std::uint32_t worker);

  /// What the sender puts in its stamps in this round.
  static std::uint32_t stamp(std::uint64_t round);

  static Contents first_params();
  [[nodiscard]] Contents first_update() const;
  [[nodiscard]] Contents last_params() const;
  [[nodiscard]] Contents last_update() const;

  [[nodiscard]] Contents update_sent_in(std::uint64_t round) const;
  /// What the worker reads in this round. Only own_stamp is certain if other workers are adding.
  [[nodiscard]] Contents read_in(std::uint64_t round) const;

 private:
  [[nodiscard]] Contents params_after_adding(std::uint64_t rounds) const;

  const Workload& workload_;
  std::uint32_t weight_;
  std::uint64_t all_weights_;
};

/// The most rounds over which sums can be checked; float32 sums must stay below 2^24.
std::uint64_t max_rounds(const Workload& workload);

/// The pattern's shift: as small as exact sums allow, so that most of the mantissa is in use.
std::uint32_t pattern_shift(const Workload& workload);

}  // namespace psbench::bench
