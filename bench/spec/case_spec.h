#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/machine/pinning.h"
#include "psbench/bench/patterns/pattern.h"
#include "psbench/bench/spec/models/placement.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {

constexpr std::uint32_t kMaxTasksPerRole = 1024;
constexpr std::uint64_t kMaxIters = 100'000'000;

/// The value of `chunk` that sends each shard as one message.
constexpr std::uint64_t kWholeShard = 0;

/// One case, as the user asked for it, with the defaults. Each member but the options has a row in
/// parameters(). An empty optional is "auto" or "none".
struct CaseSpec {
  std::string transport = transport::kDefaultTransport;
  std::string strategy = strategies().front().name;
  std::uint32_t servers = 1;
  std::uint32_t workers = 1;
  std::string model;
  std::uint64_t bytes = 128'000'000;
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
  transport::OptionValues options;

  [[nodiscard]] bool has_servers() const { return find_strategy(strategy).has_servers(); }
  [[nodiscard]] bool has_collective() const { return !find_strategy(strategy).algorithms.empty(); }
  [[nodiscard]] std::uint64_t elements() const { return bytes / kernels::element_bytes(dtype); }
  [[nodiscard]] bool on_gpu() const { return memory != transport::MemoryKind::Host; }
};

}  // namespace psbench::bench
