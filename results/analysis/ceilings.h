#pragma once

#include <optional>

#include "psbench/results/format/document.h"

namespace psbench::results {

/// A rate that a case did not beat, and could not have.
struct Ceiling {
  enum class Kind : std::uint8_t { InProcessAdd, WithoutAdd, NicRate };

  Kind kind = Kind::InProcessAdd;
  double mb_per_s = 0;
  double share = 0;  ///< The case's rate over the ceiling.
};

/// Whether a case reads and pushes in turn on a lone link, and so uses one direction at a time.
bool takes_turns(const Case& measured);

/// The rate at which the busiest RDMA port would be full, if the ports are real.
std::optional<Ceiling> nic_ceiling(const Case& measured, double mb_per_s);

/// Returns the lowest ceiling that the case did not beat. If the add reads the sender's memory
/// directly, the `--op assign` rate is no bound on it, so `mostly_adding` leaves that ceiling out.
std::optional<Ceiling> lowest_ceiling(const Case& measured, double mb_per_s, bool mostly_adding);

}  // namespace psbench::results
