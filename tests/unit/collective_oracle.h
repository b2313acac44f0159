// Works out each collective's result again from the ranks' inputs, by its textbook definition. It
// uses nothing that the patterns say about their tensors' contents.
#pragma once

#include <random>
#include <string>

#include "plan_model.h"

namespace psbench::bench {

/// Says what is wrong with the result of a model that has run, or returns an empty string.
std::string fault_in_result(const Workload& workload, const PlanModel& model);

/// A third of its sizes are zero, and with more than three ranks one rank may be idle.
std::vector<std::vector<std::uint64_t>> random_matrix(std::uint32_t ranks, std::uint64_t most_words,
                                                      std::mt19937& random);

}  // namespace psbench::bench
