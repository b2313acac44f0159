#include <fmt/format.h>
#include <algorithm>
#include <bit>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/pattern.h"

namespace psbench::bench {

using MakePattern = std::unique_ptr<Pattern>(const Workload& workload);

// Each is defined in its pattern's file.
// NOLINTBEGIN(readability-redundant-declaration): only a unity build has seen them before.
MakePattern make_parameter_server, make_ring, make_direct, make_doubling, make_alltoall,
    make_hybrid, make_pairs;
// NOLINTEND(readability-redundant-declaration)

namespace {

std::unique_ptr<Pattern> by_algorithm(const Workload& workload) {
  if (workload.algorithm == algorithm::kDoubling) return make_doubling(workload);
  return workload.algorithm == algorithm::kDirect ? make_direct(workload) : make_ring(workload);
}

}  // namespace

const std::vector<Strategy>& strategies() {
  using namespace algorithm;
  static const std::vector<Strategy> all{
      {.name = "push", .make = make_parameter_server, .has_servers = true},
      {.name = "pull", .make = make_parameter_server, .has_servers = true},
      {.name = "both", .make = make_parameter_server, .has_servers = true},
      {.name = "allreduce", .make = by_algorithm, .algorithms = {kRing, kDoubling, kDirect}},
      {.name = "reduce-scatter", .make = by_algorithm, .algorithms = {kRing, kDirect}},
      {.name = "allgather", .make = by_algorithm, .algorithms = {kRing, kDirect}},
      {.name = "broadcast", .make = by_algorithm, .algorithms = {kRing, kDirect}},
      {.name = "alltoall", .make = make_alltoall, .algorithms = {kDirect}},
      {.name = "hybrid",
       .make = make_hybrid,
       .has_servers = true,
       .algorithms = {kRing, kDoubling, kDirect},
       .synchronous = true},
      {.name = "pairs", .make = make_pairs, .has_servers = true, .offered = false},
  };
  return all;
}

std::string choose_algorithm(const Workload& workload, bool one_host) {
  // Doubling sends the whole vector in each step, which for so little costs less than more steps.
  constexpr std::uint64_t kMostDoubledBytes = 64 << 10;
  // Each rank of the direct algorithm has four links with every other.
  constexpr std::uint32_t kMostDirectRanks = 8;
  const std::vector<std::string>& known = find_strategy(workload.strategy).algorithms;
  const std::uint64_t steps = std::bit_width(workload.workers - 1);
  if (std::count(known.begin(), known.end(), algorithm::kDoubling) > 0 &&
      steps * workload.words * kernels::kWordBytes <= kMostDoubledBytes)
    return algorithm::kDoubling;
  if (one_host && workload.workers > 2 && workload.workers <= kMostDirectRanks)
    return algorithm::kDirect;
  return known.front();
}

const Strategy& find_strategy(const std::string& name) {
  for (const Strategy& strategy : strategies()) {
    if (strategy.name == name) return strategy;
  }
  throw UsageError(fmt::format("unknown strategy '{}'", name));
}

std::unique_ptr<Pattern> make_pattern(const Workload& workload) {
  return find_strategy(workload.strategy).make(workload);
}

}  // namespace psbench::bench
