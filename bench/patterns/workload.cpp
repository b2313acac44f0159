#include "psbench/bench/patterns/workload.h"

#include <algorithm>
#include <numeric>

namespace psbench::bench {

namespace {

Shard with_chunk(Shard shard, std::uint64_t wanted) {
  shard.chunk = 0;
  shard.for_each_bucket([&](std::uint64_t begin, std::uint64_t end) {
    shard.chunk = std::max(shard.chunk, end - begin);
  });
  if (wanted != 0) shard.chunk = std::min(shard.chunk, wanted);
  return shard;
}

std::uint64_t words_in(const std::vector<SparseShard>& shards) {
  std::uint64_t words = 0;
  for (const SparseShard& rows : shards) words += rows.blocks * rows.block_words;
  return words;
}

std::uint64_t touched_bytes(const std::vector<SparseShard>& shards, std::uint32_t streams) {
  std::uint64_t bytes = 0;
  for (const SparseShard& rows : shards) {
    const std::uint64_t each = rows.block_words * kernels::kWordBytes - (rows.padded ? 2 : 0);
    const std::uint64_t fewest = rows.blocks / streams;
    const std::uint64_t longer = rows.blocks % streams;
    bytes += each * (longer * Scatter::touched_of(fewest + 1, rows.share) +
                     (streams - longer) * Scatter::touched_of(fewest, rows.share));
  }
  return bytes;
}

}  // namespace

const char* role_name(Role role) { return role == Role::Server ? "ps" : "worker"; }

std::string TaskId::name() const {
  return std::string(role_name(role)) + ":" + std::to_string(index);
}

std::string Shard::place_of(std::uint64_t word) const {
  return (server ? "in shard " + std::to_string(*server) + " " : "") + "at offset " +
         std::to_string((offset + word) * kernels::kWordBytes);
}

std::uint64_t Shard::chunks() const {
  if (scatter) return scatter.touched() * kernels::Range{0, scatter.block_words(), chunk}.count();
  std::uint64_t count = 0;
  for_each_bucket([&](std::uint64_t begin, std::uint64_t end) {
    count += kernels::Range{begin, end, chunk}.count();
  });
  return count;
}

Shard Shard::part(std::uint64_t parts, std::uint64_t index) const {
  const std::uint64_t start = start_of_part(words, parts, index);
  Shard piece = *this;
  piece.offset += start;
  piece.origin += start;
  piece.words = start_of_part(words, parts, index + 1) - start;
  return with_chunk(piece, chunk);
}

std::vector<TaskId> Workload::tasks() const {
  std::vector<TaskId> all;
  all.reserve(servers + workers);
  for (std::uint32_t i = 0; i < servers; ++i) all.push_back({Role::Server, i});
  for (std::uint32_t i = 0; i < workers; ++i) all.push_back({Role::Worker, i});
  return all;
}

Shard Workload::shard(std::uint32_t index) const {
  Shard shard;
  if (serves_dense()) shard.server = index;
  if (bucket_ends.empty()) {
    shard.origin = start_of_part(words, shards(), index);
    shard.words = start_of_part(words, shards(), index + 1) - shard.origin;
  } else {
    for (std::uint32_t before = 0; before < index; ++before)
      shard.origin += bucket_ends[before].empty() ? 0 : bucket_ends[before].back();
    shard.bucket_ends = bucket_ends.at(index);
    shard.words = shard.bucket_ends.empty() ? 0 : shard.bucket_ends.back();
  }
  return with_chunk(shard, chunk_words);
}

Shard Workload::stripe(std::uint32_t index, std::uint32_t stream) const {
  return shard(index).part(streams, stream);
}

std::vector<Shard> Workload::stripes_on(std::uint32_t server, std::uint32_t stream) const {
  std::vector<Shard> stripes;
  const Shard dense = serves_dense() ? shard(server) : Shard{};
  if (stream < dense.words) stripes.push_back(dense.part(streams, stream));
  if (sparse.empty()) return stripes;
  std::uint64_t origin = words;
  for (std::uint32_t before = 0; before < server; ++before) origin += words_in(sparse[before]);
  std::uint64_t offset = 0;
  for (const SparseShard& rows : sparse[server]) {
    const std::uint64_t first = start_of_part(rows.blocks, streams, stream);
    if (const std::uint64_t blocks = start_of_part(rows.blocks, streams, stream + 1) - first) {
      stripes.push_back(
          {.server = server,
           .origin = origin + offset + first * rows.block_words,
           .offset = dense.words + offset + first * rows.block_words,
           .words = blocks * rows.block_words,
           .chunk = chunk_words == 0 ? rows.block_words : std::min(chunk_words, rows.block_words),
           .scatter = {rows.block_words, blocks, rows.share}});
    }
    offset += rows.blocks * rows.block_words;
  }
  return stripes;
}

std::uint64_t Workload::bytes() const {
  if (replay) return std::max<std::uint64_t>(bytes_of_all_workers() / workers, 1);
  std::uint64_t sum = words * kernels::kWordBytes - padding_bytes;
  for (const std::vector<SparseShard>& on_server : sparse) sum += touched_bytes(on_server, streams);
  return sum;
}

std::uint64_t Workload::bytes_of(std::uint32_t worker) const {
  if (replay) return replay->sent_bytes.at(worker);
  if (matrix.empty()) return bytes();
  const std::vector<std::uint64_t>& row = matrix[worker / group_stride % matrix.size()];
  return std::reduce(row.begin(), row.end()) * kernels::kWordBytes;
}

std::uint64_t Workload::bytes_of_all_workers() const {
  if (matrix.empty() && !replay) return bytes() * workers;
  std::uint64_t sum = 0;
  for (std::uint32_t worker = 0; worker < workers; ++worker) sum += bytes_of(worker);
  return sum;
}

std::uint64_t Workload::padding_moved() const {
  std::uint64_t sum = padding_bytes;
  for (std::vector<SparseShard> on_server : sparse) {
    const std::uint64_t payload = touched_bytes(on_server, streams);
    for (SparseShard& rows : on_server) rows.padded = false;
    sum += touched_bytes(on_server, streams) - payload;
  }
  return sum;
}

std::uint64_t Workload::bytes_with(std::uint32_t server) const {
  // A flat vector's padding is in its last word.
  const bool padded = (bucket_ends.empty() || servers == 1) && server + 1 == servers;
  return (serves_dense() ? shard(server).bytes() - (padded ? padding_bytes : 0) : 0) +
         (sparse.empty() ? 0 : touched_bytes(sparse[server], streams));
}

std::uint64_t Workload::warmup() const {
  if (lap > 0) return 0;
  if (replay) return 1;  // A step is long, and uses each link many times.
  // Enough to fill the caches and, for small shards, to open a congestion window.
  constexpr std::uint64_t kWarmBytes = 8'000'000;
  std::uint64_t least = std::clamp<std::uint64_t>(kWarmBytes / bytes(), 1, 50);
  // Operations in flight take turns on copies of a tensor.
  if (in_flight > 1) least = std::max<std::uint64_t>(least, in_flight + 1);
  // The link may be very slow, but an open loop's rate says what it is expected to carry.
  if (pacing) {
    constexpr double kWarmSeconds = 0.05;
    least = static_cast<std::uint64_t>(
        std::clamp(kWarmSeconds * pacing->operations_per_s, 1.0,
                   static_cast<double>(std::min<std::uint64_t>(least, 50))));
  } else if (seconds > 0) {
    least = algorithm.empty() ? 2 : 1;
  }
  // Over an even number of rounds, a top bit that is flipped every time would wrap to nothing.
  return least + (least + iters + 1) % 2;
}

std::uint64_t Workload::data_bytes(TaskId task) const {
  if (!matrix.empty() || replay) return bytes_of(task.index);
  const bool serves = task.role == Role::Server;
  std::uint64_t held = words;
  if (serves) held = serves_dense() ? shard(task.index).words : 0;
  for (std::uint32_t server = 0; server < sparse.size(); ++server)
    held += !serves || server == task.index ? words_in(sparse[server]) : 0;
  return held * kernels::kWordBytes;
}

}  // namespace psbench::bench
