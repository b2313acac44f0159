#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "psbench/kernels/pattern.h"
#include "psbench/results/fields.h"

namespace psbench::bench {

enum class Strategy : std::uint8_t { Push, Pull, Both };
enum class Op : std::uint8_t { Add, Assign };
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

/// One server's part of the vector, or one stream's part of that, in elements.
struct Shard {
  std::uint32_t index = 0;
  std::uint64_t origin = 0;  ///< Within the vector.
  std::uint64_t offset = 0;  ///< Within the server's part.
  std::uint64_t elements = 0;
  std::uint64_t chunk = 0;
  std::span<const std::uint64_t> batch_ends;  ///< Its Workload's. Empty for a single batch.

  [[nodiscard]] std::uint64_t bytes() const { return elements * kernels::kElementBytes; }

  /// Calls visit(begin, end) for each tensor, or fused run of them. No chunk spans two.
  template <class Visit>
  void for_each_batch(Visit visit) const {
    if (batch_ends.empty()) return visit(std::uint64_t{0}, elements);
    auto next = std::upper_bound(batch_ends.begin(), batch_ends.end(), offset);
    for (std::uint64_t begin = 0; begin < elements; ++next) {
      const std::uint64_t end = std::min(*next - offset, elements);
      visit(begin, end);
      begin = end;
    }
  }
};

struct Straggler {
  std::uint32_t worker = 0;
  double seconds = 0;  ///< Before each timed step.
  PSBENCH_FIELDS(worker, seconds)
};

/// Some of the timed steps, which count from 0.
struct StepRange {
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  PSBENCH_FIELDS(first, count)

  [[nodiscard]] bool contains(std::uint64_t step) const { return step - first < count; }
};

/// What every task of one repetition does.
struct Workload {
  Strategy strategy = Strategy::Push;
  Op op = Op::Add;
  kernels::DType dtype = kernels::DType::Int32;
  std::uint32_t servers = 1;
  std::uint32_t workers = 1;
  std::uint64_t elements = 0;
  std::uint64_t chunk_elements = 0;  ///< 0 sends each shard whole.
  std::uint64_t iters = 0;
  /// For a model, where the batches of each server's shard end. Empty for a flat vector.
  std::vector<std::vector<std::uint64_t>> batch_ends;
  std::uint32_t streams = 1;  ///< Links between a worker and a server, which share its shard.
  bool sync = false;
  std::optional<Straggler> straggler;
  StepRange traced;
  /// How often the tensors have been refilled. That changes the data, and spares the warm-up.
  std::uint64_t lap = 0;
  PSBENCH_FIELDS(strategy, op, dtype, servers, workers, elements, chunk_elements, iters, batch_ends,
                 streams, sync, straggler, traced, lap)

  /// A flat vector's shards differ by one element at most, and the larger come first.
  [[nodiscard]] Shard shard(std::uint32_t index) const;
  [[nodiscard]] Shard stripe(std::uint32_t server, std::uint32_t stream) const;

  /// Untimed operations before the timed ones.
  [[nodiscard]] std::uint64_t warmup() const;
  [[nodiscard]] std::uint64_t rounds() const { return warmup() + iters; }

  [[nodiscard]] bool pushes() const { return strategy != Strategy::Pull; }
  [[nodiscard]] bool reads() const { return strategy != Strategy::Push; }
  /// Workers that overwrote one tensor would hide each other's faults, so each gets its own.
  [[nodiscard]] bool replicated() const { return op == Op::Assign && pushes(); }

  /// Each link has a thread at both ends. A task's are in the order of its peers, then of streams.
  [[nodiscard]] std::uint32_t links_of(Role role) const {
    return streams * (role == Role::Server ? workers : servers);
  }
  [[nodiscard]] std::uint32_t link_to(std::uint32_t peer, std::uint32_t stream) const {
    return peer * streams + stream;
  }
  [[nodiscard]] std::uint32_t peer_of(std::uint32_t link) const { return link / streams; }
  [[nodiscard]] std::uint32_t stream_of(std::uint32_t link) const { return link % streams; }

  [[nodiscard]] std::uint64_t bytes() const { return elements * kernels::kElementBytes; }
  /// The part of the vector that the task deals with.
  [[nodiscard]] std::uint64_t data_bytes(TaskId task) const;
  /// All of the task's tensors.
  [[nodiscard]] std::uint64_t tensor_bytes(TaskId task) const;
};

}  // namespace psbench::bench
