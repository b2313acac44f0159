#include "psbench/bench/spec/jobs/routing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "psbench/base/errors.h"

namespace psbench::bench {
namespace {

std::uint64_t rank_of_expert(std::uint64_t expert, const GeneratedJob& job) {
  return expert * job.degrees.expert / job.model.experts;
}

void route_uniformly(const GeneratedJob& job, Routing& routing) {
  const auto experts = static_cast<double>(job.model.experts);
  std::vector<double> held(job.degrees.expert);
  for (std::uint64_t expert = 0; expert < job.model.experts; ++expert)
    ++held[rank_of_expert(expert, job)];
  for (std::size_t rank = 0; rank < held.size(); ++rank) {
    double missed = 1;
    for (std::uint64_t draw = 0; draw < job.model.experts_per_token; ++draw) {
      const double left = experts - static_cast<double>(draw);
      missed *= std::max(left - held[rank], 0.0) / left;
    }
    routing.reach[rank] = 1 - missed;
    routing.chosen_experts[rank] =
        static_cast<double>(job.model.experts_per_token) * held[rank] / experts;
  }
}

// A token draws its experts by weight, without replacement. That is a race of exponential clocks,
// of which the first k win. The seed is fixed, so that a command always gives the same traffic.
void route_by_weight(const GeneratedJob& job, Routing& routing) {
  const std::uint64_t experts = job.model.experts;
  const std::uint64_t tokens = 4'000'000 / experts;
  std::vector<double> weights;
  for (std::uint64_t expert = 0; expert < experts; ++expert) {
    const double hot = rank_of_expert(expert, job) == 0 ? job.skew.strength : 1;
    weights.push_back(job.skew.kind == Skew::Kind::Zipf
                          ? std::pow(static_cast<double>(expert + 1), -job.skew.strength)
                          : hot);
  }
  std::mt19937_64 random(experts);
  std::exponential_distribution<double> exponential;
  std::vector<std::pair<double, std::uint64_t>> race(experts);
  std::vector<std::uint64_t> last_token(job.degrees.expert);
  const auto winners = std::span(race).first(job.model.experts_per_token);
  for (std::uint64_t token = 1; token <= tokens; ++token) {
    for (std::uint64_t expert = 0; expert < experts; ++expert)
      race[expert] = {exponential(random) / weights[expert], expert};
    std::ranges::partial_sort(race, race.begin() + std::ssize(winners));
    for (const auto& [time, expert] : winners) {
      const std::uint64_t rank = rank_of_expert(expert, job);
      routing.chosen_experts[rank] += 1 / static_cast<double>(tokens);
      if (std::exchange(last_token[rank], token) != token)
        routing.reach[rank] += 1 / static_cast<double>(tokens);
    }
  }
}

}  // namespace

Routing::Routing(const GeneratedJob& job)
    : chosen_experts(job.degrees.expert), reach(job.degrees.expert) {
  if (job.model.experts == 0)
    throw UsageError(
        "the model has no experts; choose one that has, such as Mixtral's config.json");
  if (job.degrees.expert > job.model.experts) {
    throw UsageError(fmt::format("the model's {} experts are too few for {} ranks; lower ep",
                                 job.model.experts, job.degrees.expert));
  }
  job.skew.kind == Skew::Kind::Uniform ? route_uniformly(job, *this) : route_by_weight(job, *this);
}

ScheduledOperation all_to_all_of(const std::vector<std::uint64_t>& bytes, std::uint32_t groups,
                                 bool returns) {
  if (std::ranges::count(bytes, bytes[0]) == std::ssize(bytes))
    return {OperationKind::AllToAll, groups, bytes[0] * bytes.size()};
  ScheduledOperation uneven{OperationKind::UnevenAllToAll, groups};
  for (const std::uint64_t own : bytes)
    uneven.matrix.push_back(returns ? std::vector(bytes.size(), own) : bytes);
  return uneven;
}

}  // namespace psbench::bench
