#pragma once

#include <optional>

#include "psbench/results/format/document.h"

namespace psbench::results {

/// A rate that a case did not beat, and could not have.
struct Ceiling {
  enum class Kind : std::uint8_t { InProcessAdd, WithoutAdd, NicRate };

  Kind kind = Kind::InProcessAdd;
  double mb_per_s = 0;
  double share = 0;  ///< That the case reached.
};

/// Whether a case reads and pushes in turn on a lone link, and so uses one direction at a time.
bool takes_turns(const Case& measured);

/// The payload that the RDMA ports could carry, if they are real.
std::optional<Ceiling> nic_ceiling(const Case& measured, double mb_per_s);

/// Where the add reads the sender's memory itself, an overwrite is other work and no bound on it,
/// so `mostly_adding` leaves that ceiling out.
std::optional<Ceiling> lowest_ceiling(const Case& measured, double mb_per_s, bool mostly_adding);

}  // namespace psbench::results
