#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "psbench/base/fields.h"
#include "psbench/bench/patterns/scatter.h"
#include "psbench/bench/patterns/schedule/replay.h"
#include "psbench/kernels/test_values.h"

namespace psbench::bench {

enum class Op : std::uint8_t { Add, Assign };
/// Whether every round's payload is checked, or only the last one's and two words of each chunk.
enum class Verification : std::uint8_t { All, Last };
enum class Role : std::uint8_t { Server, Worker };

/// "ps" or "worker".
const char* role_name(Role role);

struct TaskId {
  Role role = Role::Server;
  std::uint32_t index = 0;
  PSBENCH_FIELDS(role, index)

  /// "ps:0" or "worker:3".
  [[nodiscard]] std::string name() const;
  auto operator<=>(const TaskId&) const = default;
};

/// Where a part begins if a whole is cut evenly. The larger parts come first.
inline std::uint64_t start_of_part(std::uint64_t whole, std::uint64_t parts, std::uint64_t index) {
  return whole / parts * index + std::min(index, whole % parts);
}

inline std::uint64_t size_of_part(std::uint64_t whole, std::uint64_t parts, std::uint64_t index) {
  return whole / parts + (index < whole % parts ? 1 : 0);
}

/// Adjacent chunks of one size.
struct ChunkRun {
  std::uint64_t begin = 0;
  std::uint64_t words = 0;  ///< The size of each.
  std::uint64_t count = 0;
  std::uint64_t pass =
      0;  ///< A scattered block has moved this often. For dense data it is the round.
};

/// One server's part of the vector, or one stream's part of that, which is called a stripe.
/// Without servers the vector is a single shard. Sizes are in words.
struct Shard {
  std::optional<std::uint32_t> server;
  std::uint64_t origin = 0;  ///< Its first word within the vector.
  std::uint64_t offset = 0;  ///< Its first word within the server's part.
  std::uint64_t words = 0;
  std::uint64_t chunk = 0;
  std::span<const std::uint64_t>
      bucket_ends;  ///< Counted as `offset` is. Empty for a single bucket.
  Scatter scatter;

  [[nodiscard]] std::uint64_t bytes() const { return words * kernels::kWordBytes; }
  [[nodiscard]] std::uint64_t chunks() const;
  /// Cuts the shard into even parts, and returns one as a shard of its own.
  [[nodiscard]] Shard part(std::uint64_t parts, std::uint64_t index) const;

  /// In a transfer of pages, each leaves from this many words after its destination, wrapping
  /// around at the end.
  [[nodiscard]] std::uint64_t page_shift() const {
    return scatter.blocks() / 2 * scatter.block_words();
  }

  /// For messages: "in shard 1 at offset 4096", which counts bytes from the start of the shard.
  [[nodiscard]] std::string place_of(std::uint64_t word) const;

  /// Calls visit(begin, end) for each tensor, or fused run of them. No chunk spans two.
  template <class Visit>
  void for_each_bucket(Visit visit) const {
    for_each_bucket(0, words, visit);
  }

  /// Visits the parts of buckets that lie within a range.
  template <class Visit>
  void for_each_bucket(std::uint64_t begin, std::uint64_t end, Visit visit) const {
    if (bucket_ends.empty()) return visit(begin, end);
    auto next = std::upper_bound(bucket_ends.begin(), bucket_ends.end(), offset + begin);
    for (; begin < end; ++next) {
      const std::uint64_t stop = std::min(*next - offset, end);
      visit(begin, stop);
      begin = stop;
    }
  }

  /// Calls visit(chunks) for the chunks of a range, which must begin where a chunk does. A sparse
  /// shard has those of the round's blocks instead.
  template <class Visit>
  void for_each_run(std::uint64_t begin, std::uint64_t end, std::uint64_t round,
                    Visit visit) const {
    if (scatter) {
      return scatter.for_each_run(round,
                                  [&](const Scatter::Run& run) { for_each_run(run, visit); });
    }
    for_each_bucket(begin, end, [&](std::uint64_t first, std::uint64_t stop) {
      cut_into_chunks(first, stop, round, visit);
    });
  }

  /// Calls visit(chunks) for the chunks of these blocks.
  template <class Visit>
  void for_each_run(const Scatter::Run& blocks, Visit& visit) const {
    const kernels::Range starts = scatter.column(blocks, 0);
    for (std::uint64_t number = 0; number < blocks.count; ++number) {
      cut_into_chunks(starts.at(number), starts.at(number) + scatter.block_words(), blocks.pass,
                      visit);
    }
  }

  template <class Visit>
  void cut_into_chunks(std::uint64_t first, std::uint64_t stop, std::uint64_t pass,
                       Visit& visit) const {
    while (first < stop) {
      const ChunkRun run{first, std::min(chunk, stop - first),
                         stop - first > chunk ? (stop - first) / chunk : 1, pass};
      visit(run);
      first += run.words * run.count;
    }
  }
};

/// A server's rows of a sparse tensor, of which each operation moves a share.
struct SparseShard {
  std::uint64_t block_words = 0;
  std::uint64_t blocks = 0;
  double share = 1;
  bool padded = false;  ///< Whether each block ends in half a word that is no payload.
  PSBENCH_FIELDS(block_words, blocks, share, padded)
};

struct Straggler {
  std::uint32_t worker = 0;
  double seconds = 0;  ///< The delay before each timed operation.
  PSBENCH_FIELDS(worker, seconds)
};

enum class Arrivals : std::uint8_t { Poisson, Even };

/// In an open loop, each worker's operations are due by a schedule.
struct Pacing {
  double operations_per_s = 0;
  Arrivals arrivals = Arrivals::Poisson;
  std::uint64_t seed = 0;
  /// If there are any, the operations are due at these times, and then at the same times again.
  std::vector<double> times;
  PSBENCH_FIELDS(operations_per_s, arrivals, seed, times)
};

/// A workload with these iterations ends only by its seconds, and one with these seconds only when
/// it is stopped.
constexpr std::uint64_t kEndlessIters = 1ULL << 52;
constexpr double kEndlessSeconds = 1e9;

/// Some of the timed operations, which count from 0.
struct StepRange {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  PSBENCH_FIELDS(first, count)

  [[nodiscard]] bool contains(std::uint64_t step) const { return step - first < count; }
};

/// What the tasks of one repetition are asked to do. A Pattern works out how.
struct Workload {
  std::string strategy = "push";
  Op op = Op::Add;
  kernels::DType dtype = kernels::DType::Int32;
  std::uint32_t servers = 1;  ///< 0 for a collective, whose ranks are the workers.
  std::uint32_t workers = 1;
  std::uint64_t words = 0;        ///< The size of the dense part.
  std::uint64_t chunk_words = 0;  ///< 0 sends each shard whole.
  std::uint64_t iters = 0;
  /// For a model, where the buckets of each server's shard end. Empty for a flat vector.
  std::vector<std::vector<std::uint64_t>> bucket_ends;
  std::vector<std::vector<SparseShard>> sparse;  ///< There is a list for each server, or none.
  std::uint64_t padding_bytes = 0;  ///< These fill the last words of odd bfloat16 tensors.
  std::string algorithm;            ///< It is set if a collective moves the dense part.
  std::uint32_t batch = 0;          ///< The most messages in one call; 0 is `auto`.
  std::uint32_t streams = 1;        ///< Each carries a stripe of every shard, on links of its own.
  std::uint32_t in_flight = 1;
  bool sync = false;
  std::optional<Straggler> straggler;
  StepRange traced;
  /// How often the tensors have been refilled. That changes the data, and spares the warm-up.
  std::uint64_t lap = 0;
  /// If not 0, the timed part ends after this long, and `iters` is only its most.
  double seconds = 0;
  std::uint32_t pinging_pairs = 0;  ///< This many last pairs only send an occasional ping.
  std::uint64_t duplex_bytes = 0;   ///< The transport's trait, but no more than the vector.
  /// If not 0, the timed part begins after a barrier of this many rounds over the links.
  std::uint32_t barrier_rounds = 0;
  Verification verification = Verification::All;
  std::uint32_t group_size = 0;  ///< A collective runs in groups of this size; 0 takes all it can.
  std::uint32_t group_stride = 1;
  /// The words from each row's rank to each column's, if they differ. `words` is then a mean row.
  std::vector<std::vector<std::uint64_t>> matrix;
  std::optional<Pacing> pacing;
  /// Between two ranks, the lower one connects to the higher, whichever way the data goes.
  bool higher_rank_accepts = false;
  std::optional<Replay> replay;  ///< With a schedule, `words` is its largest operation.
  PSBENCH_FIELDS(strategy, op, dtype, servers, workers, words, chunk_words, iters, bucket_ends,
                 sparse, padding_bytes, algorithm, batch, streams, in_flight, sync, straggler,
                 traced, lap, seconds, pinging_pairs, duplex_bytes, barrier_rounds, verification,
                 group_size, group_stride, matrix, pacing, higher_rank_accepts, replay)

  /// The servers come first.
  [[nodiscard]] std::vector<TaskId> tasks() const;
  /// The task's place in tasks().
  [[nodiscard]] std::size_t position_of(TaskId task) const {
    return task.index + (task.role == Role::Worker ? servers : 0);
  }
  [[nodiscard]] std::uint32_t ranks_in_group() const {
    return group_size > 0 ? group_size : std::max(workers / group_stride, 1U);
  }

  [[nodiscard]] bool serves_dense() const { return servers > 0 && algorithm.empty(); }
  /// The number of shards of the dense part.
  [[nodiscard]] std::uint32_t shards() const { return serves_dense() ? servers : 1; }
  /// A flat vector's shards differ by one word at most, and the larger come first.
  [[nodiscard]] Shard shard(std::uint32_t index) const;
  [[nodiscard]] Shard stripe(std::uint32_t index, std::uint32_t stream) const;
  /// All that a server holds of one stream: its dense stripe, if any, and then its sparse ones.
  [[nodiscard]] std::vector<Shard> stripes_on(std::uint32_t server, std::uint32_t stream) const;

  /// Untimed operations before the timed ones.
  [[nodiscard]] std::uint64_t warmup() const;
  [[nodiscard]] std::uint64_t rounds() const { return warmup() + iters; }
  [[nodiscard]] bool is_endless() const { return seconds >= kEndlessSeconds; }

  /// One worker's payload in one operation.
  [[nodiscard]] std::uint64_t bytes() const;
  /// The payloads differ among the workers only if there is a matrix or a schedule.
  [[nodiscard]] std::uint64_t bytes_of(std::uint32_t worker) const;
  [[nodiscard]] std::uint64_t bytes_of_all_workers() const;
  /// What travels with that payload to fill the last words of odd bfloat16 tensors and blocks.
  [[nodiscard]] std::uint64_t padding_moved() const;
  /// What one worker exchanges with one server.
  [[nodiscard]] std::uint64_t bytes_with(std::uint32_t server) const;
  /// The part of the vector that the task deals with.
  [[nodiscard]] std::uint64_t data_bytes(TaskId task) const;
};

}  // namespace psbench::bench
