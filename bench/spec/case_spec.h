#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "psbench/base/units.h"
#include "psbench/bench/machine/pinning.h"
#include "psbench/bench/patterns/pattern.h"
#include "psbench/bench/spec/jobs/job_shape.h"
#include "psbench/bench/spec/models/placement.h"
#include "psbench/bench/traces/job_schedule.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {

constexpr std::uint32_t kMaxTasksPerRole = 1024;
constexpr std::uint64_t kMaxIters = 100'000'000;

/// The value of `chunk` that sends each shard as one message.
constexpr std::uint64_t kWholeShard = 0;

/// The value of --rate, for each worker.
struct OfferedRate {
  double per_second = 0;
  bool in_bits = false;  ///< Otherwise it counts operations.
};

/// One case, as the user asked for it, with the defaults. Each member above the options has a
/// row in parameters(), or describes one that has. An empty optional is "auto" or "none".
struct CaseSpec {
  std::string transport = transport::kDefaultTransport;
  std::string strategy = strategies().front().name;
  std::uint32_t servers = 1;
  std::uint32_t workers = 1;
  std::string model;
  std::uint64_t bytes = 128'000'000;
  bool size_given = false;  ///< Whether a size, a model, a matrix, blocks or a job were given.
  std::uint64_t iters = 10;
  bool iters_fixed = false;  ///< If false, `iters` grows until a repetition is long enough.
  std::optional<std::uint64_t> chunk;
  Op op = Op::Add;
  kernels::DType dtype = kernels::DType::Int32;
  PinPolicy pin = PinPolicy::Auto;
  std::vector<int> server_cpus;
  std::vector<int> worker_cpus;
  transport::MemoryKind memory = transport::MemoryKind::Host;
  std::vector<std::string> gpus;
  WaitPolicy wait = WaitPolicy::Auto;
  PlacementPolicy placement = PlacementPolicy::Partitioned;
  std::uint64_t fuse_bytes = 0;
  bool sync = false;
  std::optional<Straggler> straggler;
  std::uint32_t in_flight = 1;
  bool in_flight_given = false;
  std::optional<std::uint32_t> threads;
  bool colocate = false;
  std::string algorithm = "auto";
  std::string matrix;
  std::optional<std::uint32_t> group_size;
  std::uint32_t group_stride = 1;
  std::uint64_t block_bytes = 0;
  double touch_percent = 100;
  std::optional<std::uint32_t> batch;
  Verification verification = Verification::All;
  bool verification_varies = false;  ///< If set, the verification is part of the case's name.
  std::optional<OfferedRate> rate;
  Arrivals arrivals = Arrivals::Poisson;
  std::string background_flags;
  std::shared_ptr<const CaseSpec> background;  ///< The case that those flags give.
  std::string background_name;  ///< Its name, which stays when trials change its size.
  std::string replay;
  Parallelism parallelism;
  std::optional<std::uint32_t> tokens;
  std::optional<std::uint32_t> micro_batches;
  Skew skew;
  std::string requests;
  std::shared_ptr<const JobSchedule> job;  ///< The schedule that those six give.
  bool has_requests = false;               ///< Whether its steps are due at times of their own.
  double scale = 1;
  std::uint32_t job_ranks_per_host = 1;
  double link_mb_per_s = 100 * kMbInAGbit;
  std::optional<double> step_seconds;
  transport::OptionValues options;
  double seconds = 0;  ///< If not 0, a launch lasts this long, unless `iters` is fixed.

  [[nodiscard]] bool is_timed() const { return seconds > 0 && !iters_fixed; }
  /// Whether trial launches choose `bytes`, so that an operation takes a small part of `seconds`.
  [[nodiscard]] bool sizes_itself() const { return is_timed() && !size_given && !rate; }
  [[nodiscard]] bool has_servers() const { return find_strategy(strategy).has_servers(); }
  [[nodiscard]] bool has_collective() const { return !find_strategy(strategy).algorithms.empty(); }
  [[nodiscard]] ScheduleSource schedule_source() const { return find_strategy(strategy).source; }
  [[nodiscard]] bool has_schedule() const { return schedule_source() != ScheduleSource::None; }
  [[nodiscard]] Reduction reduction() const { return {scale, job_ranks_per_host}; }
  [[nodiscard]] std::uint64_t elements() const { return bytes / kernels::element_bytes(dtype); }
  [[nodiscard]] bool on_gpu() const { return memory != transport::MemoryKind::Host; }
};

}  // namespace psbench::bench
