#include "psbench/bench/workload/workload.h"

#include <algorithm>

namespace psbench::bench {

namespace {

// The larger parts come first.
std::uint64_t start_of_part(std::uint64_t whole, std::uint32_t parts, std::uint32_t index) {
  return whole / parts * index + std::min<std::uint64_t>(index, whole % parts);
}

Shard with_chunk(Shard shard, std::uint64_t wanted) {
  shard.chunk = 0;
  shard.for_each_batch([&](std::uint64_t begin, std::uint64_t end) {
    shard.chunk = std::max(shard.chunk, end - begin);
  });
  if (wanted != 0) shard.chunk = std::min(shard.chunk, wanted);
  return shard;
}

}  // namespace

const char* role_name(Role role) { return role == Role::Server ? "ps" : "worker"; }

std::string TaskId::name() const {
  return std::string(role_name(role)) + ":" + std::to_string(index);
}

Shard Workload::shard(std::uint32_t index) const {
  Shard shard{.index = index};
  if (batch_ends.empty()) {
    shard.origin = start_of_part(elements, servers, index);
    shard.elements = start_of_part(elements, servers, index + 1) - shard.origin;
  } else {
    for (std::uint32_t before = 0; before < index; ++before)
      shard.origin += batch_ends[before].back();
    shard.batch_ends = batch_ends.at(index);
    shard.elements = shard.batch_ends.back();
  }
  return with_chunk(shard, chunk_elements);
}

Shard Workload::stripe(std::uint32_t server, std::uint32_t stream) const {
  Shard part = shard(server);
  part.offset = start_of_part(part.elements, streams, stream);
  part.origin += part.offset;
  part.elements = start_of_part(part.elements, streams, stream + 1) - part.offset;
  return with_chunk(part, chunk_elements);
}

std::uint64_t Workload::warmup() const {
  if (lap > 0) return 0;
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
