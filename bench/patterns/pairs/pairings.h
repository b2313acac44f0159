// Which hosts send to which, and when.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

namespace psbench::bench {

constexpr std::uint64_t kPingBytes = 64;

/// Hosts, by their positions.
struct Pair {
  std::uint32_t from = 0;
  std::uint32_t to = 0;

  [[nodiscard]] Pair reversed() const { return {to, from}; }
  auto operator<=>(const Pair&) const = default;
};

/// Pairs that run at the same time.
using Pairing = std::vector<Pair>;

/// Every ordered pair once, with no host twice in a round.
std::vector<Pairing> rounds_of_all_pairs(std::uint32_t hosts);

/// The same, but with three partners for each host, or four for a few.
std::vector<Pairing> quick_rounds(std::uint32_t hosts);

/// One of an endless series in which every host sends to one and receives from one. The first joins
/// the two halves of the list, the second joins neighbours, and the rest are random rings.
Pairing load_pairing(const std::vector<std::uint32_t>& hosts, std::uint32_t number);

}  // namespace psbench::bench
