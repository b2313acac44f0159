#include "psbench/bench/workload/workload.h"

#include <algorithm>

namespace psbench::bench {

const char* role_name(Role role) { return role == Role::Server ? "ps" : "worker"; }

std::string TaskId::name() const {
  return std::string(role_name(role)) + ":" + std::to_string(index);
}

Shard Workload::shard(std::uint32_t index) const {
  Shard shard{.index = index};
  if (batch_ends.empty()) {
    const std::uint64_t spare = elements % servers;
    shard.origin = elements / servers * index + std::min<std::uint64_t>(index, spare);
    shard.elements = elements / servers + (index < spare ? 1 : 0);
  } else {
    for (std::uint32_t before = 0; before < index; ++before)
      shard.origin += batch_ends[before].back();
    shard.batch_ends = batch_ends.at(index);
    shard.elements = shard.batch_ends.back();
  }
  shard.for_each_batch([&](std::uint64_t begin, std::uint64_t end) {
    shard.chunk = std::max(shard.chunk, end - begin);
  });
  if (chunk_elements != 0) shard.chunk = std::min(shard.chunk, chunk_elements);
  return shard;
}

std::uint64_t Workload::warmup() const {
  if (warm) return 0;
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
