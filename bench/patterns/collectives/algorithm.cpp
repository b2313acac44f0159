#include "psbench/bench/patterns/collectives/algorithm.h"

#include <fmt/format.h>

#include <bit>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/pattern.h"

namespace psbench::bench {

const Algorithm& find_algorithm(const std::string& name) {
  for (const Algorithm* algorithm : algorithms()) {
    if (algorithm->name == name) return *algorithm;
  }
  throw UsageError(fmt::format("unknown algorithm '{}'", name));
}

std::string choose_algorithm(const Workload& workload, bool one_host) {
  // Doubling sends the whole vector in each step, which for so little costs less than more steps.
  constexpr std::uint64_t kMostDoubledBytes = 64 << 10;
  // Each rank of the direct algorithm has four links with every other.
  constexpr std::uint32_t kMostDirectRanks = 8;
  const std::vector<std::string>& known = find_strategy(workload.strategy).algorithms;
  const std::uint32_t ranks = workload.ranks_in_group();
  const std::uint64_t steps = std::bit_width(ranks - 1);
  if (std::ranges::count(known, kDoubling.name) > 0 &&
      steps * workload.words * kernels::kWordBytes <= kMostDoubledBytes)
    return kDoubling.name;
  return one_host && ranks > 2 && ranks <= kMostDirectRanks ? kDirect.name : known.front();
}

std::optional<std::string> leaner_algorithm(const Workload& workload) {
  const std::vector<std::string>& known = find_strategy(workload.strategy).algorithms;
  if (workload.algorithm != kDirect.name || known.size() == 1) return std::nullopt;
  return known.front();
}

}  // namespace psbench::bench
