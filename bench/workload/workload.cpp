#include "psbench/bench/workload/workload.h"

#include <algorithm>

namespace psbench::bench {

const char* role_name(Role role) { return role == Role::Server ? "ps" : "worker"; }

std::string TaskId::name() const {
  return std::string(role_name(role)) + ":" + std::to_string(index);
}

Shard Workload::shard(std::uint32_t index) const {
  const std::uint64_t even = elements / servers;
  const std::uint64_t spare = elements % servers;
  const std::uint64_t size = even + (index < spare ? 1 : 0);
  return {.index = index,
          .origin = even * index + std::min<std::uint64_t>(index, spare),
          .elements = size,
          .chunk = chunk_elements == 0 ? size : std::min(size, chunk_elements)};
}

std::uint64_t Workload::warmup() const {
  // Enough to touch every page and, for small shards, to open a congestion window.
  constexpr std::uint64_t kWarmBytes = 8'000'000;
  const std::uint64_t least = std::clamp<std::uint64_t>(kWarmBytes / bytes(), 1, 50);
  // Over an even number of rounds, a top bit that is flipped every time would wrap to nothing.
  return least + (least + iters + 1) % 2;
}

std::uint64_t Workload::data_bytes(TaskId task) const {
  return task.role == Role::Server ? shard(task.index).bytes() : bytes();
}

std::uint64_t Workload::tensor_bytes(TaskId task) const {
  if (task.role == Role::Server) return data_bytes(task) * (replicated() ? workers : 1);
  return bytes() * (strategy == Strategy::Both ? 2 : 1);
}

}  // namespace psbench::bench
