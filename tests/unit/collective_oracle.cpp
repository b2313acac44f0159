#include "collective_oracle.h"

#include <algorithm>
#include <bit>

namespace psbench::bench {
namespace {

using ByRank = std::vector<PlanModel::Words>;

PlanModel::Words joined(const std::vector<PlanModel::Words>& tensors) {
  PlanModel::Words all;
  for (const PlanModel::Words& words : tensors) all.insert(all.end(), words.begin(), words.end());
  return all;
}

// The floats are added as doubles, so a sum that the ranks rounded does not match.
std::uint32_t sum_at(const ByRank& inputs, std::size_t index, kernels::DType dtype) {
  std::uint32_t integer = 0;
  double whole = 0;
  double high_half = 0;
  double low_half = 0;
  for (const PlanModel::Words& input : inputs) {
    integer += input[index];
    whole += std::bit_cast<float>(input[index]);
    high_half += std::bit_cast<float>(input[index] & 0xFFFF0000U);
    low_half += std::bit_cast<float>(input[index] << 16);
  }
  const auto bits = [](double sum) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(sum));
  };
  if (dtype == kernels::DType::Int32) return integer;
  return dtype == kernels::DType::Float32 ? bits(whole) : bits(high_half) | bits(low_half) >> 16;
}

// Each word must be right in some rank's source, and each rank must have about an even share.
template <class Matches>
bool is_shared_evenly(std::size_t ranks, std::size_t words, std::size_t slack, Matches matches) {
  std::vector<std::size_t> shares(ranks);
  for (std::size_t index = 0; index < words; ++index) {
    bool found = false;
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      if (!matches(rank, index)) continue;
      found = true;
      ++shares[rank];
    }
    if (!found) return false;
  }
  return std::ranges::min(shares) + slack >= words / ranks;
}

bool vector_is_right(const Workload& workload, const ByRank& inputs, const ByRank& results) {
  const std::size_t words = inputs.front().size();
  PlanModel::Words sum;
  for (std::size_t index = 0; index < words; ++index)
    sum.push_back(sum_at(inputs, index, workload.dtype));
  const auto all_hold = [&](const PlanModel::Words& due) {
    return std::ranges::count(results, due) == std::ssize(results);
  };
  // Each slice of each stream may leave a rank one word short.
  const std::size_t slack = workload.streams + words / 50'000;
  if (workload.strategy == "allreduce") return all_hold(sum);
  if (workload.strategy == "broadcast") return all_hold(inputs.front());
  if (workload.strategy == "reduce-scatter") {
    return is_shared_evenly(inputs.size(), words, slack, [&](std::size_t rank, std::size_t index) {
      return results[rank][index] == sum[index];
    });
  }
  return workload.strategy == "allgather" && all_hold(results.front()) &&
         is_shared_evenly(inputs.size(), words, slack, [&](std::size_t rank, std::size_t index) {
           return inputs[rank][index] == results.front()[index];
         });
}

std::uint64_t words_due(const Workload& workload, std::size_t from, std::size_t to) {
  const std::size_t ranks = workload.ranks_in_group();
  if (!workload.matrix.empty()) return workload.matrix[from][to];
  if (workload.strategy == "sendrecv") return to == (from + 1) % ranks ? workload.words : 0;
  std::uint64_t words = 0;
  for (std::uint32_t stream = 0; stream < workload.streams; ++stream) {
    const std::uint64_t stripe = workload.stripe(0, stream).words;
    words += stripe / ranks + (to < stripe % ranks ? 1 : 0);
  }
  return words;
}

// Every input must turn up as exactly one result, and each pair must have exchanged its due.
bool exchange_is_right(const Workload& workload, const PlanModel& model,
                       const std::vector<TaskId>& group) {
  std::multimap<PlanModel::Words, std::size_t> senders;
  for (std::size_t from = 0; from < group.size(); ++from) {
    for (const PlanModel::Words& input : model.tensors(group[from], "input")) {
      if (!input.empty()) senders.emplace(input, from);
    }
  }
  for (std::size_t to = 0; to < group.size(); ++to) {
    std::vector<std::uint64_t> received(group.size());
    for (const PlanModel::Words& result : model.tensors(group[to], "result")) {
      if (result.empty()) continue;
      const auto sent = senders.find(result);
      if (sent == senders.end()) return false;
      received[sent->second] += result.size();
      senders.erase(sent);
    }
    for (std::size_t from = 0; from < group.size(); ++from) {
      if (received[from] != words_due(workload, from, to)) return false;
    }
  }
  return senders.empty();
}

}  // namespace

std::string fault_in_result(const Workload& workload, const PlanModel& model) {
  // A block of ranks holds one group for each place in the stride.
  const std::uint32_t block = workload.ranks_in_group() * workload.group_stride;
  const auto group_of = [&](TaskId task) {
    return std::pair(task.index / block, task.index % workload.group_stride);
  };
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::vector<TaskId>> groups;
  for (const TaskId task : workload.tasks()) groups[group_of(task)].push_back(task);
  for (const auto& [tasks, bytes] : model.bytes_by_pair()) {
    if (group_of(tasks.first) != group_of(tasks.second)) return "data crossed between groups";
  }
  const bool exchanges =
      workload.strategy.starts_with("alltoall") || workload.strategy == "sendrecv";
  for (const auto& [key, group] : groups) {
    ByRank inputs;
    ByRank results;
    for (const TaskId task : group) {
      inputs.push_back(joined(model.tensors(task, "input")));
      results.push_back(joined(model.tensors(task, "result")));
    }
    if (!(exchanges ? exchange_is_right(workload, model, group)
                    : vector_is_right(workload, inputs, results)))
      return "the group of " + group.front().name() + " has a wrong result";
  }
  return "";
}

std::vector<std::vector<std::uint64_t>> random_matrix(std::uint32_t ranks, std::uint64_t most_words,
                                                      std::mt19937& random) {
  const std::uint32_t idle = ranks > 3 ? 2 + random() % ranks : ranks;
  std::vector<std::vector<std::uint64_t>> matrix(ranks);
  for (std::uint32_t from = 0; from < ranks; ++from) {
    for (std::uint32_t to = 0; to < ranks; ++to) {
      const bool sends = from != to && from != idle && to != idle && random() % 3 > 0;
      matrix[from].push_back(sends ? 1 + random() % most_words : 0);
    }
  }
  matrix[0][1] += 1;
  return matrix;
}

}  // namespace psbench::bench
